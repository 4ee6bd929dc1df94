"""A voice for use elsewhere: as ONNX with Piper's JSON, or as its weights alone."""

import logging
import math
import random
from pathlib import Path

import numpy as np

from sifivits.checkpoint_files import (
    FILE_NAME,
    dictionary_of,
    read_generator,
    saved_steps,
    speaking_weights,
    write_weights,
)
from sifivits.config.keys import nested, settings_of
from sifivits.config.loading import INHERITED
from sifivits.config.schema import Config
from sifivits.direction import AS_PREDICTED, Direction, Rows, row
from sifivits.inference.engine import Card, Engine, Manner
from sifivits.inference.loading import load_trained
from sifivits.inference.onnx_engine import CARD_KEY, OnnxEngine
from sifivits.inference.onnx_graph import build_graph
from sifivits.inference.torch_engine import TorchEngine
from sifivits.piper.describing import describe
from sifivits.piper.files import description_path
from sifivits.text.dictionary import extended
from sifivits.text.sentences import MAX_SYMBOLS
from sifivits.text.sounds import TONES
from sifivits.text.symbols import Piece, SymbolTable
from sifivits.utils.errors import UserError
from sifivits.utils.files import atomic_write, encode_json

log = logging.getLogger(__name__)

TOLERANCE = 1e-3
# A duration or a tap that lies on a rounding edge may go either way, so one text proves no fault.
TRIES = 3
ANALYSIS_KEYS = ("data.f0_tracker", "data.f0_repair", "data.loudness")  # conversion needs them
VOICE_KEYS = ("symbols", "speakers", "step", "iteration", "imported_from", "median_f0")


def export_voice(voice: Path, output: Path, dictionary: Path | None = None) -> None:
    """The entries of a `dictionary` are added to the voice's."""
    if output.suffix == ".onnx":
        _export_onnx(voice, output, dictionary)
    elif output.suffix == ".pth":
        _export_weights(voice, output, dictionary)
    else:
        raise UserError(f"{output}: the name must end in .onnx, or in .pth for the weights alone.")


def _export_weights(voice: Path, output: Path, dictionary: Path | None) -> None:
    path, checkpoint = read_generator(voice)
    among_checkpoints = FILE_NAME.fullmatch(output.name) and saved_steps(output.parent)
    if among_checkpoints or output.resolve() == path.resolve():
        raise UserError(f"{output} would replace or pass for a checkpoint. Use another name.")
    # Without the settings of training, which name the corpus's paths.
    stored = Config.model_validate(checkpoint["config"])
    settings = settings_of(stored)
    wanted = (*INHERITED, *ANALYSIS_KEYS)
    config = nested({key: value for key, value in settings.items() if key.startswith(wanted)})
    kept = {key: checkpoint[key] for key in VOICE_KEYS if key in checkpoint}
    kept["model"] = speaking_weights(checkpoint)
    entries = extended(dictionary_of(checkpoint), dictionary, stored.data)
    write_weights(output, kept | {"config": config, "dictionary": [*map(list, entries)]})
    log.info("Wrote %s (%s) from %s.", output, _size(output), path)


def _export_onnx(voice: Path, output: Path, dictionary: Path | None) -> None:
    trained = load_trained(voice, "cpu")
    entries = extended(trained.dictionary, dictionary, trained.synthesizer.config.data)
    original = TorchEngine(trained._replace(dictionary=entries))
    card = original.card
    # Both files are opened first, so that a place that cannot be written is found at once.
    with atomic_write(description_path(output)) as json_file, atomic_write(output) as model_file:
        log.info("Exporting %s, which takes about a minute.", trained.path)
        model = build_graph(trained.synthesizer)
        model.metadata_props.add(key=CARD_KEY, value=card.model_dump_json(exclude_unset=True))
        encoded = model.SerializeToString()
        difference = check_parity(original, OnnxEngine(encoded, output))
        model_file.write(encoded)
        json_file.write(encode_json(describe(card)))
    log.info("Without noise, its audio is within %.1g of torch's.", difference)
    log.info("Wrote %s (%s) and %s.", output, _size(output), description_path(output).name)
    if not card.follows_pitch:
        log.warning("This voice is not fine-tuned yet, so its pitch input does nothing.")


def check_parity(original: Engine, exported: Engine) -> float:
    """The largest difference of audio, over lengths, speakers, shifts, speeds and directions."""
    speakers, draw = len(original.card.speakers), random.Random(0)
    largest = 0.0
    for length, speaker, semitones, speed, directed in [
        (1, 0, 0.0, 1.0, False),
        (20, 0, 1.0, 1.0, True),
        (40, speakers - 1, 3.0, 0.8, False),
        (MAX_SYMBOLS, speakers // 2, -2.0, 1.25, False),
    ]:
        manner = Manner(speaker, semitones, speed, noise=0.0, seed=0)
        for _ in range(TRIES):
            piece = random_piece(original.card, length, draw)
            direction = random_direction(piece, speakers) if directed else AS_PREDICTED
            difference = audio_difference(original, exported, piece, manner, direction)
            if difference <= TOLERANCE:
                break
        else:
            raise UserError(
                f"The ONNX graph differs from torch by {difference:.2g} on {length} symbols, so "
                "nothing was written. Export with the versions in requirements-dev.txt."
            )
        largest = max(largest, difference)
    return largest


def random_piece(card: Card, length: int, draw: random.Random) -> Piece:
    table = SymbolTable(card.symbols)
    ids = table.encode(draw.choices(table.sounds, k=length))
    others = np.random.default_rng(ids)
    return Piece(
        ids,
        tones=others.integers(TONES, size=len(ids)).tolist(),
        language=int(others.integers(len(card.languages) or 1)),
        context=others.normal(size=(len(ids), card.context_channels)).astype(np.float16),
    )


def random_direction(piece: Piece, speakers: int) -> Rows:
    draw, ids = np.random.default_rng(piece.ids), len(piece.ids)
    return Direction(
        blend=row(draw.dirichlet(np.ones(speakers))),
        stretches=row(draw.uniform(0.5, 2, ids)),
        shifts=row(draw.uniform(-3, 3, ids)),
        intonation=row(1.5),
        given_durations=row(draw.choice([-1, 3], ids)),
        given_f0=row(draw.choice([0, 150], 2 * ids)),
        given_voicing=row(draw.choice([-1, 0, 1], 2 * ids)),
    )


def audio_difference(
    first: Engine, second: Engine, piece: Piece, manner: Manner, direction: Rows = AS_PREDICTED
) -> float:
    one, other = (engine.begin(manner)(piece, direction).audio for engine in (first, second))
    return float(np.abs(one - other).max()) if one.shape == other.shape else math.inf


def _size(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.1f} MB"
