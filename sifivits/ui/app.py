"""The Gradio page with its Speak, Convert and Compare tabs, and the voices that it offers."""

import functools
import html
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sifivits.checkpoint.builtin import shown_path, voice_path
from sifivits.checkpoint.files import FILE_NAME, checkpoint_path, saved_steps
from sifivits.export.card import describe, facts_of
from sifivits.inference.backends import load_voice_metadata
from sifivits.inference.speech import Speech
from sifivits.inference.voice import Voice
from sifivits.ui.plot import render_speech
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.extras import import_optional
from sifivits.utils.terminal import package_log

if TYPE_CHECKING:
    import gradio as gr
else:
    gr = import_optional("gradio", "ui")

log = logging.getLogger(__name__)

LOADED_VOICES = 3  # two to compare, and one to come back to
HOST = "127.0.0.1"
NEAREST = ("The nearest in pitch", "")  # a choice's label and value
KEPT_SECONDS = 24 * 3600  # for uploads and generated audio, which are also removed on exit
# The settings in the order of their controls, each with the value that a label leaves out.
NEUTRAL = {
    "pitch": 0,
    "intonation": 1,
    "speed": 1,
    "seed": None,
    "style": None,
    "style_strength": 1,
}

ResultValues = list[Any]  # the values for the components that `_result` creates


class VoiceRegistry:
    def __init__(self, places: Sequence[Path], load: Callable[[Path], Voice]) -> None:
        for location in places:
            if not location.exists():
                raise UserError(f"{location} does not exist. Name a voice, or a folder of runs.")
        self._paths = places
        self._load = functools.lru_cache(LOADED_VOICES)(lambda path, _mtime: load(path))

    def names(self) -> list[str]:
        """List the voices afresh, because a run may still be saving.

        Newer checkpoints come first.
        """
        names = [shown_path(path) for location in self._paths for path in _voices_in(location)]
        if not names:
            places = some_of(map(str, self._paths))
            raise UserError(f"There is no voice in {places}. Train one, or name its folder.")
        return list(dict.fromkeys(names))

    def first_usable(self) -> str:
        *others, last = self.names()
        for name in others:
            try:
                self.voice(name)
            except UserError as error:
                log.warning("%s", error)
            else:
                return name
        return last

    def voice(self, name: str) -> Voice:
        if name not in self.names():
            raise UserError(
                f"{name} no longer exists, because a run keeps only its newest checkpoints. "
                "Press Refresh."
            )
        return self._load(path := voice_path(name), path.stat().st_mtime_ns)


def serve(places: Sequence[Path], load: Callable[[Path], Voice], *, port: int | None) -> None:
    if port is not None and not 0 < port < 2**16:
        raise UserError(f"--port is {port}. Give a number from 1 to 65535.")
    registry = VoiceRegistry(places, load)
    # Gradio checks its own address at start-up, and that request must not go to a proxy.
    os.environ["no_proxy"] = (
        f"{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))},{HOST},localhost"
    )
    # All users of a machine share Gradio's usual folder. Only its owner can read this one.
    with tempfile.TemporaryDirectory(prefix="sifivits-") as private:
        os.environ["GRADIO_TEMP_DIR"] = private
        _launch(build_page(registry), port)


def _launch(page: gr.Blocks, port: int | None) -> None:
    try:
        # These options are explicit, because Gradio would otherwise read them from the environment.
        _, address, _ = page.launch(
            server_name=HOST,
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            footer_links=[],
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise UserError(
            f"--port: {port or 'the default port'} is taken. Give another port."
        ) from error
    log.info("Open %s in a browser. Press Ctrl-C to stop the server.", address)
    page.block_thread()


def build_page(registry: VoiceRegistry) -> gr.Blocks:
    names, first = registry.names(), registry.first_usable()
    speakers = registry.voice(first).speakers
    cache = (KEPT_SECONDS, KEPT_SECONDS)
    with gr.Blocks(title="sifivits", analytics_enabled=False, delete_cache=cache) as page:
        with gr.Row(equal_height=True):
            checkpoint = gr.Dropdown(names, value=first, label="Checkpoint", scale=4)
            speaker = gr.Dropdown(speakers, label="Speaker", scale=2)
            style = _style_controls(registry.voice(first))
            refresh = gr.Button("Refresh", scale=0)
        with gr.Accordion("About this checkpoint, with its validation figures", open=False):
            facts = gr.Textbox(
                _facts(registry, first), show_label=False, interactive=False, lines=8
            )
        _on([checkpoint.change], functools.partial(_facts, registry), [checkpoint], [facts])
        with gr.Tab("Speak"):
            _speak_tab(registry, checkpoint, speaker, style)
        with gr.Tab("Convert"):
            source = _convert_tab(registry, checkpoint, speaker, speakers)
        with gr.Tab("Compare"):
            other = _compare_tab(registry, checkpoint, speaker, style)

        def list_speakers(name: str, chosen: str, chosen_style: str) -> list[Any]:
            voice_speakers = registry.voice(name).speakers
            return [
                _dropdown(voice_speakers, chosen),
                gr.Dropdown([NEAREST, *voice_speakers], value=""),
                *_style_controls(registry.voice(name), chosen_style),
            ]

        def list_checkpoints(*chosen: str) -> list[gr.Dropdown]:
            return [_dropdown(registry.names(), name) for name in chosen]

        _on(
            [checkpoint.change],
            list_speakers,
            [checkpoint, speaker, style[0]],
            [speaker, source, *style],
        )
        _on([refresh.click, page.load], list_checkpoints, [checkpoint, other], [checkpoint, other])
    return page


def _voices_in(location: Path) -> Iterator[Path]:
    if not location.is_dir():
        yield location
        return
    folders = [location, *(child for child in location.iterdir() if child.is_dir())]
    for folder in sorted(folders, key=lambda path: -path.stat().st_mtime):
        yield from (checkpoint_path(folder, "G", step) for step in saved_steps(folder, ("G",)))
        exports = (*folder.glob("*.onnx"), *folder.glob("*.pth"))
        yield from sorted(path for path in exports if not FILE_NAME.fullmatch(path.name))


def _speak_tab(
    registry: VoiceRegistry, checkpoint: gr.Dropdown, speaker: gr.Dropdown, style: list[Any]
) -> None:
    with gr.Row():
        with gr.Column(scale=1):
            controls, button = _controls("Speak")
        with gr.Column(scale=2):
            result = _result("Speech")
    sliders = [x.release for x in (*controls, *style) if isinstance(x, gr.Slider)]
    speak = functools.partial(_speak, registry)
    _on([button.click], speak, [checkpoint, speaker, *controls, *style], result)

    def speak_again(name: str, speaker_name: str, text: str, *rest: float) -> Any:
        return speak(name, speaker_name, text, *rest) if text.strip() else gr.skip()

    _on(sliders, speak_again, [checkpoint, speaker, *controls, *style], result)


def _convert_tab(
    registry: VoiceRegistry, checkpoint: gr.Dropdown, speaker: gr.Dropdown, speakers: Sequence[str]
) -> gr.Dropdown:
    with gr.Row():
        with gr.Column(scale=1):
            recording = gr.Audio(
                type="filepath", label="Recording", buttons=[], elem_id="recording"
            )
            source = gr.Dropdown([NEAREST, *speakers], label="Source speaker")
            match_pitch = gr.Checkbox(True, label="Match the target speaker's pitch")
            pitch = gr.Slider(-24, 24, 0, step=0.5, label="Shift, in semitones", visible=False)
            button = gr.Button("Convert", variant="primary")
        with gr.Column(scale=2):
            result = _result("Converted")

    def convert(
        name: str, target: str, path: str, source_speaker: str, match: bool, shift: float
    ) -> ResultValues:
        if not path:
            raise UserError("There is no recording. Upload or record one.")
        speech = registry.voice(name).convert(
            path, source=source_speaker or None, target=target, pitch=None if match else shift
        )
        return _result_values(speech, name, [target], Path(path).stem)

    _on([match_pitch.change], lambda match: gr.Slider(visible=not match), [match_pitch], [pitch])
    _on(
        [button.click],
        convert,
        [checkpoint, speaker, recording, source, match_pitch, pitch],
        result,
    )
    return source


def _compare_tab(
    registry: VoiceRegistry, checkpoint: gr.Dropdown, speaker: gr.Dropdown, style: list[Any]
) -> gr.Dropdown:
    names = registry.names()
    other, results = gr.Dropdown(names, value=names[1 % len(names)], label="Against"), []
    with gr.Row(equal_height=True):
        controls, button = _controls("Compare")
    with gr.Row():
        for title in ("Checkpoint", "Against"):
            with gr.Column():
                results += _result(title)

    def compare(first: str, second: str, *settings: Any) -> ResultValues:
        return [value for name in (first, second) for value in _speak(registry, name, *settings)]

    _on([button.click], compare, [checkpoint, other, speaker, *controls, *style], results)
    return other


def _controls(action: str) -> tuple[list[Any], gr.Button]:
    """Create the input controls, in the order of the arguments of `_speak`."""
    return [
        gr.Textbox(label="Text", lines=3, placeholder="Plain text, or SSML"),
        gr.Slider(-12, 12, 0, step=0.5, label="Pitch, in semitones"),
        gr.Slider(0, 2, 1, step=0.05, label="Intonation"),
        gr.Slider(0.5, 2, 1, step=0.05, label="Speed"),
        gr.Number(0, label="Seed", precision=0),
    ], gr.Button(action, variant="primary")


def _speak(
    registry: VoiceRegistry, name: str, speaker: str, text: str, *settings: Any
) -> ResultValues:
    """The speaker and the style were chosen for one checkpoint, so another may lack them."""
    voice, options = registry.voice(name), dict(zip(NEUTRAL, settings, strict=True))
    if speaker not in voice.speakers:
        log.warning("%s has no speaker %s, so it speaks as %s.", name, speaker, voice.speakers[0])
        speaker = voice.speakers[0]
    if options["style"] not in voice.styles:
        if options["style"]:
            log.warning("%s has no style %s, so it speaks without it.", name, options["style"])
        options |= {"style": None, "style_strength": 1}
    speech = voice.say(text, speaker=speaker, **options)
    shown = [f"{key} {value}" for key, value in options.items() if value != NEUTRAL[key]]
    return _result_values(speech, name, [speaker, *shown], text)


def _result(title: str) -> list[Any]:
    return [
        gr.Audio(label=title, interactive=False, buttons=["download"]),
        gr.Image(show_label=False, interactive=False, format="png", buttons=["fullscreen"]),
    ]


def _result_values(speech: Speech, name: str, settings: list[str], words: str) -> ResultValues:
    """The label names the checkpoint and the settings. The download also names the words."""
    voice = Path(*Path(name).parts[-2:])
    stem = re.sub(r"\W+", "_", f"{voice.with_suffix('')}"[-30:] + f" {words[:30]}").strip("_")
    # Pass a file, because Gradio would normalise the level of an array.
    path = Path(tempfile.mkdtemp(dir=os.environ["GRADIO_TEMP_DIR"]), f"{stem}.wav")
    speech.save(path)
    label = f"{voice}: {', '.join(settings)}".replace("style_strength", "strength")
    return [gr.Audio(str(path), label=label), render_speech(speech)]


def _facts(registry: VoiceRegistry, name: str) -> str:
    registry.voice(name)  # this refuses a name that is not on offer
    facts = describe(facts_of(load_voice_metadata(voice_path(name))[1]))
    return "\n".join(f"{label}: {value}" for label, value in facts)


def _style_controls(voice: Voice, chosen: str = "") -> list[Any]:
    choices, visible = voice.styles or ("",), bool(voice.styles)
    value = chosen if chosen in choices else choices[0]
    return [
        gr.Dropdown(choices, value=value, label="Style", visible=visible, scale=2),
        gr.Slider(0, 2, 1, step=0.05, label="Style strength", visible=visible, scale=2),
    ]


def _dropdown(choices: Sequence[str], chosen: str) -> gr.Dropdown:
    return gr.Dropdown(choices, value=chosen if chosen in choices else choices[0])


class _Toasts(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        show = gr.Warning if record.levelno >= logging.WARNING else gr.Info
        show(html.escape(record.getMessage()))


def _on(
    events: list[Any], handler: Callable[..., Any], inputs: list[Any], outputs: list[Any]
) -> None:
    """Attach an event handler. Its log messages and errors appear on the page as toasts."""

    def with_toasts(*values: Any) -> Any:
        package_log.addHandler(toasts := _Toasts())
        try:
            return handler(*values)
        except UserError as error:
            raise gr.Error(html.escape(str(error)), print_exception=False) from error
        finally:
            package_log.removeHandler(toasts)

    # Handlers run one at a time, because espeak is not thread-safe.
    gr.on(events, with_toasts, inputs, outputs, concurrency_id="voices", trigger_mode="always_last")
