"""The commands that speak: `say`, `sing`, `serve` and `ui`."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from sifivits.audio.io import Wave, check_bit_rate, encode_audio, write_chunks
from sifivits.cli.arguments import DEFAULT_OUTPUT
from sifivits.cli.outputs import (
    AUDIO,
    PROSODY,
    TIMESTAMPS,
    UNEDITED,
    Output,
    check_outputs,
    remember,
)
from sifivits.cli.prompts import read_prompts
from sifivits.inference.options import SpeechOptions
from sifivits.inference.prosody import Prosody
from sifivits.inference.speech import FORMATS, Speech, TimedToken, write_timestamps
from sifivits.inference.voice import TextSource, Voice
from sifivits.utils.errors import BrokenVoiceError, UserError, counted, some_of
from sifivits.utils.extras import import_optional
from sifivits.utils.files import read_text, read_text_stream
from sifivits.utils.terminal import flush_stdout

log = logging.getLogger(__name__)

STANDARD_OUTPUT = "-"


def say(arguments: Namespace) -> None:
    if arguments.list and arguments.output is None:
        raise UserError("--list writes a file for each row. Name a folder for them with -o.")
    arguments.output = arguments.output or DEFAULT_OUTPUT
    _check_flags(arguments)
    if arguments.list:
        return _say_list(arguments)
    _check_outputs(arguments, [arguments.file, arguments.follow], edited=arguments.prosody)
    text, options = _text(arguments), _speech_options(arguments)
    voice = _load_voice(arguments, arguments.voice)
    _log_default_speaker(voice, arguments.speaker)
    # The exact loudness of a file is known only when all of it is made.
    needs_whole = arguments.loudness is not None and str(arguments.output) != STANDARD_OUTPUT
    if not (arguments.follow or arguments.save_prosody or needs_whole):
        chunks, rate = voice.stream(text, **options), arguments.sample_rate or voice.sample_rate
        return write_speech(chunks, rate, arguments.output, arguments.timestamps, arguments.bitrate)
    full_text = text if isinstance(text, str | Prosody) else "".join(text)
    if arguments.follow and isinstance(full_text, str):
        full_text = voice.prosody_of(
            arguments.follow, full_text, source=arguments.source, language=arguments.language
        )
    _write_take(voice.say(full_text, **options), arguments, has_edits=bool(arguments.prosody))


def sing(arguments: Namespace) -> None:
    _check_outputs(arguments, [arguments.score])
    voice = _load_voice(arguments, arguments.voice)
    _log_default_speaker(voice, arguments.speaker)
    song = given_options(arguments, "lyrics", "part", "verse", "transpose", "tempo", "vibrato")
    _write_take(voice.sing(arguments.score, **song, **_speech_options(arguments)), arguments)


def serve(arguments: Namespace) -> None:
    for module in ("fastapi", "uvicorn"):
        import_optional(module, "serve")
    from sifivits.server import app

    load, origins = partial(_load_voice, arguments), arguments.allow_origin
    app.serve(arguments.voices, load, host=arguments.host, port=arguments.port, origins=origins)


def ui(arguments: Namespace) -> None:
    from sifivits.importing.locations import local_voice
    from sifivits.ui import app

    places = list(map(local_voice, arguments.places))
    app.serve(places, partial(_load_voice, arguments), port=arguments.port)


def _check_flags(arguments: Namespace) -> None:
    for names in [
        ("text", "file", "list", "prosody"),
        ("follow", "list", "prosody"),
        ("save_prosody", "list"),
        ("retake", "list"),
        ("bitrate", "list"),
    ]:
        given = given_options(arguments, *names)
        flags = ["TEXT" if name == "text" else f"--{name.replace('_', '-')}" for name in given]
        if len(flags) > 1:
            raise UserError(f"{' and '.join(flags)} cannot be used together. Give one.")
    if arguments.source is not None and not arguments.follow:
        raise UserError(
            "--from names the source speaker of a recording. Add --follow, or leave --from out."
        )


def _check_outputs(arguments: Namespace, inputs: list[Path], edited: Path | None = None) -> None:
    """The prosody file `edited` may be overwritten by its new version, which has its edits."""
    if str(arguments.save_prosody) == STANDARD_OUTPUT:
        raise UserError("--save-prosody cannot write to standard output. Name a file.")
    check_bit_rate(arguments.output, arguments.bitrate)
    is_update = edited == arguments.save_prosody
    wanted = [
        audio_output(arguments.output),
        Output(arguments.timestamps, TIMESTAMPS),
        Output(arguments.save_prosody, PROSODY if is_update else UNEDITED),
    ]
    kept = [arguments.voice, arguments.dictionary, *inputs, None if is_update else edited]
    check_outputs(wanted, kept)


def _write_take(speech: Speech, arguments: Namespace, *, has_edits: bool = False) -> None:
    rate = speech.sample_rate
    write_speech([speech], rate, arguments.output, arguments.timestamps, arguments.bitrate)
    if arguments.save_prosody and speech.prosody:
        speech.prosody.save(arguments.save_prosody)
        if not has_edits:
            remember(arguments.save_prosody)


def audio_output(path: Path) -> Output:
    if str(path) != STANDARD_OUTPUT:
        return Output(path, AUDIO)
    if sys.stdout.isatty():
        raise UserError("-o - writes raw audio. Pipe it to a player, or name a .wav.")
    return Output(None, AUDIO)


def _text(arguments: Namespace) -> TextSource:
    if arguments.prosody:
        return Prosody.load(arguments.prosody)
    if arguments.file:
        return read_text(arguments.file)
    if arguments.text not in (None, "-"):
        if arguments.text.endswith((".txt", ".ssml")) and os.path.isfile(arguments.text):  # noqa: PTH113
            log.warning("The name %s is spoken. To speak that file, add --file.", arguments.text)
        return arguments.text
    if sys.stdin is None or sys.stdin.isatty():
        raise UserError("There is no text to speak. Give it after the voice, or pipe it in.")
    return read_text_stream(sys.stdin.buffer, "standard input")


def given_options(arguments: Namespace, *names: str) -> dict[str, Any]:
    """A flag that is not given leaves the default to `Voice`."""
    return {name: value for name in names if (value := vars(arguments).get(name)) is not None}


def _speech_options(arguments: Namespace) -> dict[str, Any]:
    return given_options(arguments, *SpeechOptions.__annotations__)


def _load_voice(arguments: Namespace, path: Path) -> Voice:
    names = ("device", "dictionary", "context_model", "skip_unknown", "normalize")
    return Voice.load(path, **given_options(arguments, *names))


def _log_default_speaker(voice: Voice, speaker: str | None) -> None:
    if speaker is None and len(voice.speakers) > 1:
        log.info(
            "Speaking as the first of %s. Use --speaker to choose another.", some_of(voice.speakers)
        )


def _say_list(arguments: Namespace) -> None:
    folder, options = arguments.output, _speech_options(arguments)
    if str(folder) == STANDARD_OUTPUT or folder.suffix.lower() in AUDIO.suffixes:
        raise UserError(f"--list writes a file for each row, so -o names a folder, not {folder}.")
    suffix = arguments.timestamps and "." + str(arguments.timestamps).lower().lstrip(".")
    if suffix and suffix not in FORMATS:
        raise UserError("With --list, --timestamps names only the format: json, srt or vtt.")
    voice = _load_voice(arguments, arguments.voice)
    prompts, faults = read_prompts(arguments.list, folder, voice.speakers)
    total = len(prompts) + len(faults)
    wanted = [Output(prompt.output, AUDIO) for prompt in prompts]
    if suffix:
        wanted += [Output(prompt.output.with_suffix(suffix), TIMESTAMPS) for prompt in prompts]
    check_outputs(wanted, [arguments.voice, arguments.list, arguments.dictionary])
    voice.stream("", **options)  # reports a wrong option once, and not for every row
    for fault in faults:
        log.warning("%s Skipped.", fault)
    if not all(prompt.speaker for prompt in prompts):
        _log_default_speaker(voice, arguments.speaker)
    elif arguments.speaker is not None:
        log.info("%s says every row, instead of the speakers in the filelist.", arguments.speaker)
    row_keys = ("speaker", "language", "style") if voice.styles else ("speaker", "language")
    rate = arguments.sample_rate or voice.sample_rate
    for prompt in prompts:
        row_options = {key: options.get(key) or getattr(prompt, key) for key in row_keys}
        timestamps = prompt.output.with_suffix(suffix) if suffix else None
        try:
            chunks = voice.stream(prompt.text, **options | row_options)
            write_speech(chunks, rate, prompt.output, timestamps)
        except UserError as error:
            if isinstance(error, BrokenVoiceError) or isinstance(error.__cause__, OSError):
                raise  # the next row would fail too
            faults.append(f"{prompt.place}: {error}")
            log.warning("%s Skipped.", faults[-1])
    if faults:
        raise UserError(
            f"{arguments.list}: {len(faults)} of {counted(total, 'row')} could not be spoken. "
            "Fix the rows that are listed above."
        )


def write_speech(
    chunks: Iterable[Speech],
    sample_rate: int,
    output: Path,
    timestamps: Path | None = None,
    kbps: int | None = None,
) -> None:
    """Write each chunk as soon as it is made. Only timestamps are kept, and only if requested."""
    words, phonemes, seconds = list[TimedToken](), list[TimedToken](), 0.0

    def waves() -> Iterator[Wave]:
        nonlocal seconds
        for chunk in chunks:
            seconds += chunk.seconds
            if timestamps:
                words.extend(chunk.words)
                phonemes.extend(chunk.phonemes)
            yield chunk.audio

    if str(output) == STANDARD_OUTPUT:
        log.info("Raw audio: %d Hz, mono, signed 16-bit, little-endian.", sample_rate)
        for wave in waves():
            sys.stdout.buffer.write(encode_audio(wave, sample_rate, "pcm"))
            flush_stdout()
    else:
        write_chunks(output, waves(), sample_rate, kbps)
        log.info("Wrote %s (%.1f s).", output, seconds)
    if timestamps:
        write_timestamps(timestamps, words=words, phonemes=phonemes)
        remember(timestamps)
