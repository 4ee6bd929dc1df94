"""The commands that make speech from recordings: `convert` and `resynthesize`."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sifivits.audio.io import check_bit_rate
from sifivits.cli.outputs import UNEDITED, Output, check_outputs, remember
from sifivits.cli.say import STANDARD_OUTPUT, audio_output, given_options, write_speech
from sifivits.data_utils.filelists.audio_paths import EXTENSIONS, files_in
from sifivits.inference.f0_curve import save_f0
from sifivits.inference.speech import Speech
from sifivits.inference.voice import Voice
from sifivits.utils.errors import RecordingError, UserError, counted

log = logging.getLogger(__name__)


def convert(arguments: Namespace) -> None:
    check_outputs([audio_output(arguments.output)], [arguments.voice, arguments.recording])
    check_bit_rate(arguments.output, arguments.bitrate)
    voice = Voice.load(arguments.voice, device=arguments.device)
    options = given_options(arguments, "source", "target", "pitch", "f0_factor", "formant")
    chunks = voice.convert_stream(arguments.recording, **options)
    write_speech(chunks, voice.sample_rate, arguments.output, kbps=arguments.bitrate)


def resynthesize(arguments: Namespace) -> None:
    jobs = _jobs(arguments.audio, arguments.output)
    if len(jobs) > 1 and (arguments.f0 or arguments.save_f0):
        raise UserError("An F0 curve belongs to one recording. Give only that recording.")
    outputs = [*(audio_output(output) for _, output in jobs), Output(arguments.save_f0, UNEDITED)]
    check_outputs(outputs, [arguments.voice, arguments.f0, *(source for source, _ in jobs)])
    check_bit_rate(jobs[0][1], arguments.bitrate)
    voice, failed = Voice.load(arguments.voice, device=arguments.device), 0
    for source, output in jobs:
        try:
            _write(voice, source, output, arguments)
        except RecordingError as error:
            if len(jobs) == 1:
                raise
            log.warning("%s Skipped.", error)
            failed += 1
    if failed:
        raise UserError(f"{failed} of {counted(len(jobs), 'recording')} could not be read.")


def _jobs(sources: list[Path], output: Path) -> list[tuple[Path, Path]]:
    is_file = output.suffix.lower() in EXTENSIONS and not output.is_dir()
    if is_file or str(output) == STANDARD_OUTPUT:
        if len(sources) > 1 or sources[0].is_dir():
            raise UserError(f"There are several recordings, so -o names a folder, not {output}.")
        return [(sources[0], output)]
    jobs = []
    for source in sources:
        root, files = (source, files_in(source)) if source.is_dir() else (source.parent, [source])
        if source.is_dir():
            files = [path for path in files if path.suffix.lower() in EXTENSIONS]
            files = [path for path in files if output.resolve() not in path.resolve().parents]
        if not files:
            raise UserError(f"{source} has no audio outside {output}. Name another folder.")
        jobs += [
            (path, output / path.relative_to(root).with_suffix(".wav")) for path in sorted(files)
        ]
    return jobs


def _write(voice: Voice, source: Path, output: Path, arguments: Namespace) -> None:
    options = given_options(arguments, "speaker", "pitch", "f0", "formant")
    resynthesized, contours = voice.resynthesize_stream(source, **options), []

    def chunks() -> Iterator[Speech]:
        for chunk in resynthesized:
            contours.append(chunk.f0)
            yield chunk

    write_speech(chunks(), voice.sample_rate, output, kbps=arguments.bitrate)
    if arguments.save_f0:
        save_f0(arguments.save_f0, np.concatenate(contours), voice.frame_seconds)
        remember(arguments.save_f0)
