"""A trained synthesizer, from its checkpoint."""

from pathlib import Path
from typing import NamedTuple

import torch

from sifivits.checkpoint_files import dictionary_of, is_imported, read_generator, speaking_weights
from sifivits.config.schema import Config
from sifivits.models.synthesizer import Synthesizer
from sifivits.text.lexicon import Entry
from sifivits.text.symbols import SymbolTable
from sifivits.utils.errors import UserError


class Trained(NamedTuple):
    path: Path  # of the G file
    synthesizer: Synthesizer
    symbols: SymbolTable
    speakers: list[str]
    imported: bool  # from Piper, and not fine-tuned since
    dictionary: list[Entry]
    median_f0: dict[str, float]  # by speaker; earlier releases did not store it


def load_trained(location: Path, device: str) -> Trained:
    """From a `G_*.pth`, or the newest one in a run folder."""
    if str(device).partition(":")[0] not in ("cpu", "cuda"):  # the sine's phase needs float64
        raise UserError(f"device: {device} cannot be used. Try cpu or cuda.")
    path, checkpoint = read_generator(location)
    symbols, speakers = SymbolTable(checkpoint["symbols"]), checkpoint["speakers"]
    config = Config.model_validate(checkpoint["config"])
    with torch.random.fork_rng(devices=[]):  # building the networks draws random weights
        synthesizer = Synthesizer(config, symbols=len(symbols), speakers=len(speakers))
    synthesizer.load_state_dict(speaking_weights(checkpoint))
    try:
        synthesizer.to(device)
    except (AssertionError, RuntimeError) as error:  # a CPU build of torch asserts
        raise UserError(f"device: {device} cannot be used ({error}). Try cpu.") from error
    return Trained(
        path,
        synthesizer.eval(),
        symbols,
        speakers,
        is_imported(checkpoint),
        dictionary_of(checkpoint),
        checkpoint.get("median_f0", {}),
    )
