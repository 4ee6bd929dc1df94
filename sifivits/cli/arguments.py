"""The commands' arguments."""

import argparse
from collections.abc import Callable, Sequence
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
        ("convert", "Turn a recording into another speaker's.", _convert, commands.convert),
        ("ui", "Try voices on a page in the browser.", _ui, commands.ui),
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
        help="a YAML or JSON file, or a recipe: demo, cpu, finetune, 22khz, 44khz. "
        "A run that exists needs only -m",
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
    add("text", nargs="?", metavar="TEXT", help="plain or SSML (default: standard input)")
    add("-f", "--file", type=Path, metavar="FILE", help="speak this file's text")
    add("--list", type=Path, metavar="FILE", help="speak each row into the folder that -o names")
    _audio_output(parser)
    add("--timestamps", type=Path, metavar="FILE", help="times of words, as .json, .srt or .vtt")
    add("--speaker", metavar="S", help="a name, or a blend like ann=3,bo=1 (default: the first)")
    add("--seed", type=int, metavar="N", help="the same seed gives the same audio")
    add("--noise", type=float, metavar="X", help="variation; 0 turns it off (default: 0.667)")
    add("--context-model", metavar="FOLDER", help="where the voice's text encoder has moved to")
    _reading(parser)
    _device(parser)
    add = parser.add_argument_group("prosody").add_argument
    add("--pitch", type=float, default=0.0, metavar="SEMITONES", help="shift the pitch")
    add("--intonation", type=float, default=1.0, metavar="X", help="0 is flat, 2 twice as lively")
    add("--speed", type=float, default=1.0, metavar="X", help="2 is twice as fast")
    add("--save-prosody", type=Path, metavar="FILE", help="write the take's times and pitch")
    add("--prosody", type=Path, metavar="FILE", help="speak such a file, perhaps edited")
    add("--follow", type=Path, metavar="IN.wav", help="take them from a recording of the text")
    _source(add)


def _convert(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("voice", type=Path, metavar="VOICE", help="a run folder or a .pth")
    add("recording", type=Path, metavar="IN.wav", help="of any length and sample rate")
    _audio_output(parser)
    _source(add)
    add("--to", dest="target", metavar="S", help="a name or a blend (default: as --from)")
    add("--pitch", type=float, metavar="SEMITONES", help="a shift (default: to the target's pitch)")
    add("--f0-factor", type=float, metavar="X", help="the shift as a factor; 1 keeps the pitch")
    _device(parser)


def _ui(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "places",
        type=Path,
        nargs="*",
        default=[],
        metavar="VOICE",
        help="voices, or folders of them (default: logs)",
    )
    add("--port", type=int, metavar="N", help="on 127.0.0.1 (default: the first free from 7860)")
    _device(parser)


def _audio_output(parser: argparse.ArgumentParser) -> None:
    summary = "a .wav or .flac, or - for raw audio on standard output"
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.wav", help=summary)


def _source(add: Callable[..., object]) -> None:
    add("--from", dest="source", metavar="S", help="who is heard (default: the nearest in pitch)")


def _device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N (default: cpu)")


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
    add(
        "--speaker-model",
        metavar="MODEL",
        help="an x-vector model's Hugging Face name or folder (default: Resemblyzer)",
    )
    add("--seed", type=int, default=0, metavar="N", help="of the voice's noise (default: 0)")
    _device(parser)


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
