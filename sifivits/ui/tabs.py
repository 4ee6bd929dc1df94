"""The Speak, Sing, Convert and Compare tabs."""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sifivits.audio.decoding import UnusableAudioError, sample_rate_of
from sifivits.singing.formats import SUFFIXES
from sifivits.ui.events import Controls, Values, gr, message_box, number, on, options_of
from sifivits.ui.plot import render_speech
from sifivits.ui.registry import VoiceRegistry
from sifivits.ui.takes import Take
from sifivits.utils.errors import UserError

log = logging.getLogger(__name__)

NEAREST = ("The nearest in pitch", "")  # a choice's label and value
LISTED_CHARACTERS = 45  # of a sentence; more would run under the arrow of its list


class VoiceControls(NamedTuple):
    checkpoint: gr.Dropdown
    speaker: gr.Dropdown
    style: gr.Dropdown
    style_strength: gr.Slider

    def style_options(self, values: Values) -> dict[str, Any]:
        controls = {"style": self.style, "style_strength": self.style_strength}
        return options_of(values, controls) if values[self.style] else {}


class Result(NamedTuple):
    audio: gr.Audio
    plot: gr.Image

    def showing(self, take: Take) -> Values:
        # Pass a file, because Gradio would normalise the level of an array.
        path = Path(tempfile.mkdtemp(dir=os.environ["GRADIO_TEMP_DIR"]), take.file_name)
        take.speech.save(path)
        return {
            self.audio: gr.update(value=str(path), label=take.label),
            self.plot: render_speech(take.speech),
        }


def speak_tab(registry: VoiceRegistry, voice: VoiceControls) -> None:
    with gr.Row():
        with gr.Column(scale=1):
            text, controls = _speech_controls()
            button = gr.Button("Speak", variant="primary")
        with gr.Column(scale=2):
            messages, result = message_box("speak-messages"), _result_panel("Speech")
            with gr.Row(equal_height=True):
                sentence = gr.Dropdown([], label="Sentence", scale=3)
                retake_button, undo_button = gr.Button("Retake"), gr.Button("Previous take")
    retakes = gr.Textbox(visible="hidden")  # the browser keeps it, so each tab has its own

    def speak(values: Values, *, step: int = 0) -> Values:
        """`step` moves the chosen sentence to its next or its previous take."""
        name, chosen = values[voice.checkpoint], values[sentence]
        texts = registry.voice(name).sentences(values[text] or "")
        takes = Counter(x for x in map(int, (values[retakes] or "").split()) if x <= len(texts))
        if values[controls["seed"]] is None:
            if step:
                raise UserError("A retake needs a seed. Enter the seed that the label shows.")
            takes.clear()
        chosen = chosen if chosen in range(1, len(texts) + 1) else 1
        takes[chosen] += step
        numbers = list(takes.elements())
        options = options_of(values, controls) | {"retake": sorted(numbers)}
        take = _speak(registry, name, values[text], values, voice, options)
        choices = [(f"{at}. {_shortened(line)}", at) for at, line in enumerate(texts, 1)]
        listed = gr.update(choices=choices, value=chosen)
        return result.showing(take) | {sentence: listed, retakes: " ".join(map(str, numbers))}

    def speak_again(values: Values) -> Values:
        return speak(values) if (values[text] or "").strip() else {}

    inputs = [*voice, text, *controls.values(), sentence, retakes]
    outputs = [*result, sentence, retakes]
    releases = [control.release for control in inputs if isinstance(control, gr.Slider)]
    for events, handler in [
        ([button.click], speak),
        (releases, speak_again),
        ([retake_button.click], lambda values: speak(values, step=1)),
        ([undo_button.click], lambda values: speak(values, step=-1)),
    ]:
        on(events, handler, inputs=inputs, outputs=outputs, messages=messages, progress_on=result)


def sing_tab(registry: VoiceRegistry, voice: VoiceControls) -> None:
    with gr.Row():
        with gr.Column(scale=1):
            score = gr.File(label=f"Score ({', '.join(SUFFIXES)})", height=150, elem_id="score")
            lyrics = gr.Textbox(label="Lyrics", lines=2, placeholder="Those of the score")
            with gr.Row():  # Gradio's box for a number cannot start empty, so these take text
                part = gr.Textbox(label="Part", placeholder="The first with lyrics", min_width=80)
                verse = gr.Textbox(label="Verse", placeholder="By the repeats", min_width=80)
                tempo = gr.Textbox(label="Tempo", placeholder="As written", min_width=80)
            controls: Controls = {"part": part, "verse": verse, "tempo": tempo}
            controls["transpose"] = gr.Slider(-24, 24, 0, step=1, label="Transpose, in semitones")
            controls["vibrato"] = gr.Slider(0, 4, 1, step=0.1, label="Vibrato")
            controls["seed"], button = _seed_box(), gr.Button("Sing", variant="primary")
        with gr.Column(scale=2):
            messages, result = message_box("sing-messages"), _result_panel("Song")

    def sing(values: Values) -> Values:
        if not values[score]:
            raise UserError("There is no score. Upload one.")
        path, name = Path(values[score]["path"]), values[voice.checkpoint]
        options, speaker = options_of(values, controls), values[voice.speaker]
        for key, kind in {"verse": int, "tempo": float}.items():
            try:
                options[key] = options[key] and kind(options[key])
            except ValueError as error:
                message = f'The box "{controls[key].label}" holds {options[key]!r}. Give a number.'
                raise UserError(message) from error
        options |= voice.style_options(values)
        words = (values[lyrics] or "").strip() or None
        with without_upload_folder(path):
            song = registry.voice(name).sing(path, lyrics=words, speaker=speaker, **options)
        return result.showing(Take(song, registry.label(name), speaker, options, path.stem))

    inputs = [*voice, score, lyrics, *controls.values()]
    on([button.click], sing, inputs=inputs, outputs=result, messages=messages)


def convert_tab(
    registry: VoiceRegistry, voice: VoiceControls, speakers: Sequence[str]
) -> gr.Dropdown:
    """Return the list of source speakers."""
    with gr.Row():
        with gr.Column(scale=1):
            # Gradio's audio upload refuses what a browser calls video, such as any `.webm`.
            # This upload takes every file, so that the package's decoder decides.
            upload = gr.File(label="Audio or video file", height=150, elem_id="upload")
            recording = gr.Audio(
                sources=["microphone"], label="Recording", buttons=[], elem_id="recording"
            )
            source = gr.Dropdown([NEAREST, *speakers], label="Source speaker")
            match_pitch = gr.Checkbox(True, label="Match the target speaker's pitch")
            shift = gr.Slider(-24, 24, 0, step=0.5, label="Shift, in semitones", visible=False)
            formant, button = _formant_slider(), gr.Button("Convert", variant="primary")
        with gr.Column(scale=2):
            messages, result = message_box("convert-messages"), _result_panel("Converted")

    def take_upload(values: Values) -> Values:
        path = Path(values[upload]["path"])
        try:
            sample_rate_of(path)
        except UnusableAudioError as error:
            log.error("%s %s.", path.name, error)
            return {upload: None, recording: None}
        log.info("%s is ready. Press Convert.", path.name)
        return {upload: None, recording: str(path)}

    def convert(values: Values) -> Values:
        if not values[recording]:
            raise UserError("There is no recording. Upload or record one.")
        path, name = Path(values[recording]["path"]), values[voice.checkpoint]
        speaker, target = values[source] or None, values[voice.speaker]
        pitch = None if values[match_pitch] else number(values, shift)
        options = options_of(values, {"formant": formant})
        with without_upload_folder(path):
            speech = registry.voice(name).convert(
                path, source=speaker, target=target, pitch=pitch, **options
            )
        speakers = f"{speaker} to {target}" if speaker else target
        return result.showing(Take(speech, registry.label(name), speakers, options, path.stem))

    match_pitch.change(lambda match: gr.update(visible=not match), match_pitch, shift)
    outputs = [upload, recording]
    on([upload.upload], take_upload, inputs=[upload], outputs=outputs, messages=messages)
    inputs = [voice.checkpoint, voice.speaker, recording, source, match_pitch, shift, formant]
    on([button.click], convert, inputs=inputs, outputs=result, messages=messages)
    return source


def compare_tab(registry: VoiceRegistry, voice: VoiceControls) -> gr.Dropdown:
    """Return the list of checkpoints to compare against."""
    names, results = registry.names(), []
    against = gr.Dropdown(names, value=names[1 % len(names)], label="Against")
    with gr.Row(equal_height=True):
        text, controls = _speech_controls()
        button = gr.Button("Compare", variant="primary")
    messages = message_box("compare-messages")
    with gr.Row():
        for title in ("Checkpoint", "Against"):
            with gr.Column():
                results.append(_result_panel(title))
    left, right = results

    def compare(values: Values) -> Values:
        options = options_of(values, controls)
        first, second = (
            _speak(registry, values[checkpoint], values[text], values, voice, options)
            for checkpoint in (voice.checkpoint, against)
        )
        return left.showing(first) | right.showing(second)

    inputs = [*voice, against, text, *controls.values()]
    on([button.click], compare, inputs=inputs, outputs=[*left, *right], messages=messages)
    return against


@contextmanager
def without_upload_folder(upload: Path) -> Iterator[None]:
    """A user knows an upload by its name, and not by the temporary folder that holds it."""
    try:
        yield
    except UserError as error:
        raise UserError(str(error).replace(str(upload), upload.name)) from error


def _speech_controls() -> tuple[gr.Textbox, Controls]:
    return gr.Textbox(label="Text", lines=3, placeholder="Plain text, or SSML"), {
        "pitch": gr.Slider(-12, 12, 0, step=0.5, label="Pitch, in semitones"),
        "formant": _formant_slider(),
        "intonation": gr.Slider(0, 2, 1, step=0.05, label="Intonation"),
        "speed": gr.Slider(0.5, 2, 1, step=0.05, label="Speed"),
        "seed": _seed_box(),
    }


def _shortened(sentence: str) -> str:
    start = sentence[:LISTED_CHARACTERS]
    return f"{start}…" if len(sentence.strip()) > LISTED_CHARACTERS else start


def _seed_box() -> gr.Number:
    return gr.Number(0, label="Seed", precision=0, placeholder="Random")


def _formant_slider() -> gr.Slider:
    return gr.Slider(-6, 6, 0, step=0.5, label="Formants, in semitones")


def _result_panel(title: str) -> Result:
    return Result(
        gr.Audio(label=title, interactive=False, buttons=["download"]),
        gr.Image(show_label=False, interactive=False, format="png", buttons=["fullscreen"]),
    )


def _speak(
    registry: VoiceRegistry,
    name: str,
    text: str | None,
    values: Values,
    chosen: VoiceControls,
    options: dict[str, Any],
) -> Take:
    """The speaker and the style were chosen for one checkpoint, so another may lack them."""
    voice, speaker, style = registry.voice(name), values[chosen.speaker], values[chosen.style]
    if speaker not in voice.speakers:
        log.warning("%s has no speaker %s, so it speaks as %s.", name, speaker, voice.speakers[0])
        speaker = voice.speakers[0]
    if style in voice.styles:
        options = options | chosen.style_options(values)
    elif style:
        log.warning("%s has no style %s, so it speaks without it.", name, style)
    speech = voice.say(text or "", speaker=speaker, **options)
    return Take(speech, registry.label(name), speaker, options)
