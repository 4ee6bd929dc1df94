"""The arguments and the `--help` texts of every command."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

import sifivits
from sifivits.checkpoint.builtin import voice_path
from sifivits.config.schema import DEFAULT_NOISE_SCALE, PIPER_PREFIX, RECIPE_NAMES, ListFormat

DEFAULT_OUTPUT = Path("speech.wav")  # of `say`
TORCH_VOICE = "builtin:en, hf:OWNER/NAME, a run folder or a .pth"
ANY_VOICE = "builtin:en, hf:OWNER/NAME, a run folder, a .pth or an .onnx"
AUDIO_OUTPUT = "a .wav, .flac, .mp3, .opus or .m4a file, or - for raw audio on standard output"


class Argument(NamedTuple):
    names: list[str]
    settings: dict[str, Any]  # for `add_argument`


def arg(usage: str, kind: Callable[[str], Any], summary: str, **settings: Any) -> Argument:
    """`usage` has the names and then the placeholder of the value, as in `-f --file FILE`."""
    *names, metavar = usage.split()
    return Argument(names, {"metavar": metavar, "type": kind, "help": summary, **settings})


def switch(name: str, summary: str, **settings: Any) -> Argument:
    return Argument([name], {"action": argparse.BooleanOptionalAction, "help": summary, **settings})


def output(metavar: str, summary: str, *, required: bool = True) -> Argument:
    return arg(f"-o --output {metavar}", Path, summary, required=required)


def overrides(summary: str) -> Argument:
    return arg("overrides KEY=VALUE", str, summary, nargs="*", default=[])


def recogniser(forms: str = "a Hugging Face name, a folder, or none") -> Argument:
    return arg("--recogniser --recognizer MODEL", str, f"the ASR model: {forms}")


def loading(*, skips_unknown: bool = False) -> list[Argument]:
    """The options of `Voice.load`."""
    skipping = f"leave out words that the voice cannot speak (default: {skips_unknown})"
    return [
        switch("--skip-unknown", skipping, default=skips_unknown),
        arg("--context-model FOLDER", str, "the new location of the voice's BERT model"),
        NORMALIZE,
        DICTIONARY,
        DEVICE,
    ]


# The arguments that several commands share.
VOICE = arg("voice VOICE", voice_path, ANY_VOICE)
CHECKPOINT = arg("voice VOICE", voice_path, TORCH_VOICE)
DEVICE = arg("--device DEVICE", str, "cpu, cuda or cuda:N (default: cpu)", default="cpu")
DICTIONARY = arg("--dictionary FILE", Path, "pronunciations to add to the voice's dictionary")
LANGUAGE = arg("--language CODE", str, "the language of the text (default: the voice's own)")
BITRATE = arg("--bitrate KBPS", int, "the bit rate of a .mp3, .opus or .m4a file, such as 192")
NORMALIZE = switch(
    "--normalize",
    "read numbers, abbreviations and markup as words (default: as the voice was trained)",
)
FORMANT = arg(
    "--formant SEMITONES",
    float,
    "move the formants and keep the pitch; a higher value sounds like a smaller person",
    default=0.0,
)
SOURCE = arg(
    "--from S",
    str,
    "the source speaker of the recording (default: the speaker who is nearest in pitch)",
    dest="source",
)
STYLE = [
    arg("--style NAME", str, "one of the voice's styles (default: the first)"),
    arg("--style-strength X", float, "0 is the default style; 2 exaggerates"),
]
SPEECH = [
    BITRATE,
    arg("--sample-rate HZ", int, "resample (default: the voice's own rate)"),
    arg("--loudness LUFS", float, "set the loudness, such as -16"),
    arg("--timestamps FILE", Path, "write word times to a .json, .srt or .vtt"),
    arg("--speaker S", str, "a speaker name, or a blend such as ann=3,bo=1 (default: the first)"),
    arg("--seed N", int, "the same seed gives a sentence the same take"),
    arg(
        "--retake N",
        int,
        "give sentence N another take, and keep the others; it needs --seed",
        nargs="+",
        action="extend",
    ),
    arg("--noise X", float, f"random variation; 0 turns it off (default: {DEFAULT_NOISE_SCALE})"),
    LANGUAGE,
    *loading(),
]
RUN = [
    arg(
        "-c --config CONFIG",
        str,
        f"a YAML or JSON file, or a recipe: {', '.join(RECIPE_NAMES)}. "
        "To resume an existing run, -m is enough",
    ),
    overrides("settings that override the config, such as train.batch_size=16"),
    arg(
        "-m --name NAME",
        str,
        "the name of the run's folder under run.root (default: the config's name without "
        "its extension)",
    ),
]
IMPORT = [
    output("DIR", "a new folder for the voice"),
    arg("--text FILE", Path, "sentences to learn the voice's timing from (default: built-in ones)"),
]

# The arguments of each command. A text starts a group with that title.
SLICE = [
    arg("recordings RECORDING", Path, "audio or video, or a folder", nargs="+"),
    output("DIR", "the corpus folder"),
    arg("--text FILE", Path, "the script: text, Markdown, SRT or VTT (default: transcribe)"),
    arg("--language CODE", str, "the spoken language (default: detect it)"),
    recogniser("a Hugging Face name or a folder"),
]
INIT = [
    arg("corpus CORPUS", Path, "a filelist or a corpus folder"),
    overrides("how to read the corpus, such as data.format=ljspeech"),
    output("CONFIG", "a new .yaml file"),
    arg("--language CODE", str, "the language of the texts (default: detect it)"),
    arg("--minutes N", float, "how long training should take"),
]
CHECK = [
    *RUN,
    output("FILE", "write a list for data.exclude", required=False),
    arg("--json FILE", Path, "also write the suspects as JSON"),
    arg("--html FILE", Path, "also write a page that plays each suspect"),
    recogniser(),
]
TRAIN = [
    *RUN,
    arg(
        "--from G_FILE",
        Path,
        "branch from this checkpoint, with its step, optimisers and settings",
        dest="parent",
    ),
]
PREPARE = [*RUN, arg("--json FILE", Path, "also write the report as JSON")]
SAY: list[Argument | str] = [
    VOICE,
    arg("text TEXT", str, "plain text or SSML (default: standard input)", nargs="?"),
    arg("-f --file FILE", Path, "read the text from this file"),
    arg("--list FILE", Path, "speak each row of this filelist into the folder that -o names"),
    output("OUT.wav", f"{AUDIO_OUTPUT} (default: {DEFAULT_OUTPUT})", required=False),
    *SPEECH,
    "prosody",
    arg("--pitch SEMITONES", float, "shift the pitch"),
    FORMANT,
    arg("--intonation X", float, "scale the pitch movement; 0 is a monotone"),
    arg("--speed X", float, "speaking rate; 2 is twice as fast"),
    *STYLE,
    arg("--sentence-pause S", float, "seconds between sentences"),
    arg("--paragraph-pause S", float, "seconds between paragraphs"),
    arg("--save-prosody FILE", Path, "save the timing and pitch as JSON"),
    arg("--prosody FILE", Path, "speak a file from --save-prosody, which you may have edited"),
    arg("--follow FILE", Path, "copy the timing and pitch from a recording of the text"),
    SOURCE,
]
SING: list[Argument | str] = [
    VOICE,
    arg("score SCORE", Path, "MusicXML (also .mxl), MIDI (also .kar) or UST"),
    output("OUT.wav", AUDIO_OUTPUT),
    *SPEECH,
    "song",
    arg("--lyrics TEXT", str, "words to sing, one syllable to a note; _ holds a vowel"),
    arg("--part P", str, "a part's name or number (default: the first with lyrics)"),
    arg("--verse N", int, "sing this verse (default: one for each repeat)"),
    arg("--transpose N", float, "shift by N semitones", default=0.0),
    arg("--tempo BPM", float, "quarter notes per minute at the start"),
    arg("--vibrato X", float, "scale the vibrato; 0 is none", default=1.0),
    FORMANT,
    *STYLE,
    arg("--save-prosody FILE", Path, "save the timing and pitch as JSON, for say --prosody"),
]
CONVERT = [
    CHECKPOINT,
    arg("recording IN.wav", Path, "a recording of any length and sample rate"),
    output("OUT.wav", AUDIO_OUTPUT),
    SOURCE,
    arg("--to S", str, "the target speaker or blend (default: the source speaker)", dest="target"),
    arg("--pitch SEMITONES", float, "shift the pitch (default: match the target speaker's pitch)"),
    arg("--f0-factor X", float, "multiply F0 by X; 1 keeps the pitch"),
    FORMANT,
    BITRATE,
    DEVICE,
]
RESYNTHESIZE = [
    CHECKPOINT,
    arg("audio AUDIO", Path, "recordings, or folders of them", nargs="+"),
    output("OUT", "an audio file, or a folder"),
    arg("--pitch SEMITONES", float, "shift the pitch", default=0.0),
    FORMANT,
    BITRATE,
    arg("--f0 FILE", Path, "follow this curve, with rows of seconds and Hz"),
    arg("--save-f0 FILE", Path, "write the curve that was used, for editing"),
    arg("--speaker S", str, "the speaker (default: the speaker who is nearest in pitch)"),
    DEVICE,
]
INFO = [VOICE, switch("--json", "print the facts as JSON", action="store_true")]
UI = [
    arg(
        "places VOICE",
        voice_path,
        f"{ANY_VOICE}, or a folder of voices (default: logs)",
        nargs="*",
        default=[Path("logs")],
    ),
    arg("--port N", int, "the port on 127.0.0.1 (default: the first free port from 7860)"),
    *loading(),
]
SERVE = [
    arg("voices VOICE", voice_path, ANY_VOICE, nargs="+"),
    arg(
        "--host HOST",
        str,
        "the address (default: 127.0.0.1). Any other needs the variable SIFIVITS_API_KEY",
        default="127.0.0.1",
    ),
    arg("--port N", int, "the port (default: 8000)", default=8000),
    arg(
        "--allow-origin URL",
        str,
        "let the web pages of this origin use the server (default: none)",
        action="append",
        default=[],
    ),
    *loading(skips_unknown=True),
]
SYMBOLS = [
    arg("source VOICE_OR_CONFIG", str, "a voice, a config or a recipe"),
    arg("text TEXT", str, "the text to convert to phonemes"),
    overrides("settings that override a config"),
    LANGUAGE,
    NORMALIZE,
    DICTIONARY,
]
EVAL = [
    arg(
        "voices VOICE",
        voice_path,
        f"{ANY_VOICE}. Each later one is compared with the first",
        nargs="+",
    ),
    arg("--filelist FILE", Path, "unseen clips, texts or audio (default: validation clips)"),
    arg("--json FILE", Path, "also write all metrics as JSON"),
    arg("--html FILE", Path, "also write a page with audio and plots"),
    arg(
        "--format FORM",
        str,
        "the format of the filelist, as in data.format (default: auto)",
        default="auto",
        choices=get_args(ListFormat),
    ),
    arg(
        "--speaker S",
        str,
        "the speaker for every row (default: the speakers in the filelist). Repeat it to give "
        "each voice its own",
        action="append",
    ),
    recogniser(),
    arg("--language CODE", str, "the language for ASR (default: the voice's language)"),
    arg(
        "--speaker-model MODEL",
        str,
        "the x-vector model for speaker similarity: a Hugging Face name or a folder "
        "(default: Resemblyzer)",
    ),
    arg(
        "--seed N",
        int,
        "the seed for synthesis (default: 0). Repeat it to give each voice its own",
        action="append",
    ),
    DEVICE,
]
EXPORT = [
    CHECKPOINT,
    output("OUT.onnx", "an .onnx with Piper's JSON config, or a .pth of the weights only"),
    arg("--pitch SEMITONES", float, "the pitch shift that other runtimes speak with", default=0.0),
    arg("--style NAME", str, "the style that other runtimes speak with"),
    arg("--licence --license TEXT", str, "the voice's licence, for its model card"),
    arg("--credit TEXT", str, "who recorded and trained the voice, for its model card"),
    DICTIONARY,
]
PIPER = [
    arg(
        "source NAME_OR_ONNX",
        lambda name: PIPER_PREFIX + name,
        "a Piper voice name such as en_US-ljspeech-medium, or a local .onnx",
    ),
    *IMPORT,
]
VITS = [
    arg(
        "source SOURCE",
        str,
        "hf:OWNER/NAME, a folder of transformers, a G_*.pth of VITS, or a .ckpt of Piper",
    ),
    *IMPORT,
]

# The last column names the module of this package and the function that run the command.
COMMANDS: list[tuple[str, str, Sequence[Argument | str], str]] = [
    ("slice", "Cut long recordings into clips with texts.", SLICE, "corpus:slice_recordings"),
    ("init", "Write a config for a corpus and this machine.", INIT, "corpus:init"),
    ("check", "Find the clips that would hurt a voice.", CHECK, "corpus:check"),
    ("train", "Train a voice, or resume its run.", TRAIN, "commands:train"),
    ("prepare", "Check and cache a corpus without training.", PREPARE, "corpus:run_prepare"),
    ("say", "Speak a text with a trained voice.", SAY, "say:say"),
    ("sing", "Sing a score with a trained voice.", SING, "say:sing"),
    ("convert", "Run voice conversion on a recording.", CONVERT, "convert:convert"),
    ("resynthesize", "Pass audio through the vocoder.", RESYNTHESIZE, "convert:resynthesize"),
    ("info", "Show what a voice is.", INFO, "commands:info"),
    ("ui", "Try voices in a web browser.", UI, "say:ui"),
    ("serve", "Serve voices with OpenAI's speech API.", SERVE, "say:serve"),
    ("symbols", "Show the phonemes (G2P output) of a text.", SYMBOLS, "symbols:symbols"),
    ("eval", "Evaluate a voice, or compare several.", EVAL, "evaluate:run_eval"),
    ("export", "Export a voice as ONNX or as weights only.", EXPORT, "commands:export"),
    ("import-piper", "Import a Piper voice into sifivits.", PIPER, "commands:import_voice"),
    ("import-vits", "Import a voice of MMS or another VITS.", VITS, "commands:import_voice"),
    ("doctor", "Check that this machine can train.", [], "doctor:doctor"),
]


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="sifivits", description=sifivits.__doc__)
    parser.add_argument("--version", action="version", version=f"sifivits {sifivits.__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary, arguments, function in COMMANDS:
        # Abbreviations are off, because a flag added later could change what they mean.
        command = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(function=f"sifivits.cli.{function}")
        add = command.add_argument
        for argument in arguments:
            if isinstance(argument, str):
                add = command.add_argument_group(argument).add_argument
            else:
                add(*argument.names, **argument.settings)
    if argv and argv[0] in subparsers.choices:
        # Lets flags and KEY=VALUE come in any order, which argparse allows only for one parser.
        return subparsers.choices[argv[0]].parse_intermixed_args(argv[1:])
    return parser.parse_args(argv)
