"""What each command does."""

import json
import logging
import sys
from argparse import Namespace
from pathlib import Path

from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import atomic_write, decode_text

log = logging.getLogger(__name__)


def train(arguments: Namespace) -> None:
    from sifivits.config import load_config

    config, notes = load_config(arguments.config, arguments.overrides)
    source = Path(arguments.config).resolve()
    in_a_run = source.parent.parent == Path(config.run.root).resolve() and source.stem == "config"
    if in_a_run and arguments.name is None and source.with_name("train.log").exists():
        raise UserError(
            f"{arguments.config} belongs to a run. Add -m {source.parent.name} to resume it, "
            "or -m with another name to start a new one."
        )
    from sifivits.training import launch

    launch.train(config, arguments.name or Path(arguments.config).stem, notes)


def prepare(arguments: Namespace) -> None:
    from sifivits.config import load_config
    from sifivits.data_utils.prepare import prepare

    config, notes = load_config(arguments.config, arguments.overrides)
    for note in notes:
        log.info("%s", note)
    report = prepare(config).report()
    if arguments.json:
        with atomic_write(arguments.json) as file:
            file.write(json.dumps(report, indent=2, ensure_ascii=False).encode() + b"\n")


def say(arguments: Namespace) -> None:
    text = arguments.text
    if text is None:
        if sys.stdin.isatty():
            raise UserError("There is no text to speak. Give it after the voice, or pipe it in.")
        text = decode_text(sys.stdin.buffer.read(), "standard input")
    from sifivits.inference.voice import Voice
    from sifivits.models.synthesizer import SPEAKING_NOISE

    voice = Voice.load(arguments.voice, device=arguments.device)
    if arguments.speaker is None and len(voice.speakers) > 1:
        log.info("Speaking as the first of %s. --speaker picks another.", some_of(voice.speakers))
    speech = voice.say(
        text,
        speaker=arguments.speaker,
        pitch=arguments.pitch,
        speed=arguments.speed,
        seed=arguments.seed,
        noise=SPEAKING_NOISE if arguments.noise is None else arguments.noise,
    )
    speech.save(arguments.output)
    log.info("Wrote %s (%.1f s).", arguments.output, speech.seconds)
