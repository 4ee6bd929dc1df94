"""The commands' arguments."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import sifivits
from sifivits.cli import commands
from sifivits.config.schema import ListFormat


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="sifivits", description=sifivits.__doc__)
    parser.add_argument("--version", action="version", version=f"sifivits {sifivits.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary, add_arguments, run in [
        ("train", "Train a voice, or resume its run.", _train, commands.train),
        ("prepare", "Check and cache a corpus without training.", _prepare, commands.prepare),
        ("say", "Speak a text with a trained voice.", _say, commands.say),
        ("symbols", "Show the symbols that a text becomes.", _symbols, commands.symbols),
        ("eval", "Measure a voice beside its recordings.", _eval, commands.evaluate),
        ("export", "Write a voice as ONNX, or as its weights alone.", _export, commands.export),
        ("import-piper", "Turn a Piper voice into one of ours.", _import, commands.import_piper),
        ("doctor", "Check that this machine can train.", lambda _: None, commands.doctor),
    ]:
        # No abbreviations: a later flag would change what they mean.
        command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_arguments(command)
        command.set_defaults(run=run)
    if argv and argv[0] in subparsers.choices:
        # Lets flags and KEY=VALUE come in any order, which argparse allows only for one parser.
        return subparsers.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)


def _config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c",
        "--config",
        required=True,
        help="a YAML or JSON file, or a recipe: demo, cpu, finetune, 22khz, 44khz",
    )
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="KEY=VALUE",
        help="settings that replace the config's, such as train.batch_size=16",
    )


def _train(parser: argparse.ArgumentParser) -> None:
    _config(parser)
    parser.add_argument(
        "-m", "--name", help="the run's folder under run.root (default: the config's stem)"
    )


def _prepare(parser: argparse.ArgumentParser) -> None:
    _train(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the report here")


def _say(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("voice", type=Path, metavar="VOICE", help="a run folder, a .pth or an exported .onnx")
    add("text", nargs="?", metavar="TEXT", help="default: standard input")
    add("-o", "--output", type=Path, required=True, metavar="OUT.wav", help="a .wav or .flac")
    add("--speaker", metavar="S", help="a speaker's name (default: the first)")
    add("--pitch", type=float, default=0.0, metavar="SEMITONES", help="shift the pitch")
    add("--speed", type=float, default=1.0, metavar="X", help="2 is twice as fast")
    add("--seed", type=int, metavar="N", help="the same seed gives the same audio")
    add("--noise", type=float, metavar="X", help="variation; 0 turns it off (default: 0.667)")
    add("--context-model", metavar="FOLDER", help="where the voice's text encoder has moved to")
    _reading(parser)
    add("--device", default="cpu", help="cpu, cuda or cuda:N (default: cpu)")


def _symbols(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="VOICE_OR_CONFIG", help="a voice, a config or a recipe")
    add("text", metavar="TEXT")
    add("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="for a config")
    _reading(parser)


def _reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--language", metavar="CODE", help="of the text (default: the voice's)")
    _dictionary(parser)


def _dictionary(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dictionary", type=Path, metavar="FILE", help="pronunciations to add to the voice's"
    )


def _eval(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("voice", type=Path, metavar="VOICE", help="a run folder or a G_*.pth")
    add("--filelist", type=Path, required=True, metavar="LIST", help="clips not trained on")
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    add("--html", type=Path, metavar="FILE", help="also write a page with audio and plots")
    add(
        "--format",
        default="auto",
        choices=get_args(ListFormat),
        metavar="FORM",
        help="as data.format",
    )
    add("--speaker", metavar="S", help="who says every row (default: the list's speakers)")
    add(
        "--recogniser",
        "--recognizer",
        metavar="MODEL",
        help="a Hugging Face name, a folder, or none",
    )
    add("--language", metavar="CODE", help="for the recogniser (default: the voice's)")
    add("--seed", type=int, default=0, metavar="N", help="of the voice's noise (default: 0)")
    add("--device", default="cpu", help="cpu, cuda or cuda:N (default: cpu)")


def _export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("voice", type=Path, metavar="VOICE", help="a run folder or a G_*.pth")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT.onnx",
        help="an .onnx, which gets Piper's JSON beside it, or a .pth without optimiser state",
    )
    _dictionary(parser)


def _import(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="NAME_OR_ONNX", help="such as en_US-ljspeech-medium, or a local .onnx")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the voice's new folder")
    add(
        "--text",
        type=Path,
        metavar="FILE",
        help="sentences in the voice's language, on which to learn its timing (default: built in)",
    )
