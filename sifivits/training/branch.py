"""Branching: a new run that continues from a checkpoint of another run, with new settings.

The branch gets a checkpoint set of its own at once, and from then on it is an ordinary run.
"""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sifivits.checkpoint.files import GeneratorCheckpoint, StateDict, load_generator
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.checkpoint.provenance import METRICS_FILE, read_metrics
from sifivits.config.keys import with_values
from sifivits.data_utils.filelists.rows import DEFAULT_SPEAKER
from sifivits.data_utils.preprocess.corpus import Corpus
from sifivits.training import checkpointing
from sifivits.training.distributed import DistContext
from sifivits.training.state import ModelAndOptimizer, State
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import atomic_write

log = logging.getLogger(__name__)


def open_parent(path: Path) -> GeneratorCheckpoint:
    """Load G, after checking that its whole set can be resumed."""
    parent = load_generator(path)
    step = parent.content["step"]
    if "optimizer" not in parent.content or parent.path.name != f"G_{step}.pth":
        raise UserError(
            f"--from: {path} is not the G_<step>.pth of a checkpoint set. "
            "To start from weights alone, use finetune.base."
        )
    checkpointing.verify_set(parent.path.parent, step)
    return parent


def extended_names(parent: GeneratorCheckpoint, corpus: Corpus) -> tuple[list[str], list[str]]:
    """The symbols and the speakers. The parent's keep their ids, and new ones come after them."""
    speakers, trained = list(parent.voice.speakers), parent.recordings("trained")
    # A corpus without speaker names gets its folder's name once a second corpus joins it.
    absent = [name for name in speakers if name not in corpus.speakers]
    known = {clip.row.speaker for clip in corpus.train if clip.audio_hash in trained}
    if len(absent) == len(renamed := known - set(speakers)) == 1:
        [speakers[speakers.index(absent[0])]] = renamed
        log.info("Speaker %s is now called %s, because it has the same clips.", *absent, *renamed)
    heard = {clip.row.speaker for clip in corpus.clips if clip.audio_hash in trained}
    if trained and DEFAULT_SPEAKER in {*speakers} & {*corpus.speakers} - heard:
        raise UserError(
            f"This corpus shares no recording with {parent.path}, and names no speaker. Write "
            "data.train as [{path: CORPUS, speaker: NAME}], with a new name for another person. "
            "For the same person, add the parent's corpus, or use finetune.base in place of --from."
        )
    names = []
    for kind, old, needed in [
        ("symbols", parent.voice.symbols, corpus.symbols.symbols),
        ("speakers", speakers, corpus.speakers),
    ]:
        if new := [name for name in needed if name not in old]:
            log.info("New %s, which start from the mean: %s.", kind, some_of(map(repr, new)))
        names.append([*old, *new])
    return names[0], names[1]


def branched_set(parent: GeneratorCheckpoint, voice: VoiceMetadata) -> dict[str, StateDict]:
    """The parent's training state, fitted to the branch's networks."""
    files = checkpointing.load_set(parent.path.parent, parent.content["step"])
    old, new = _cpu_state(parent.voice), _cpu_state(voice)
    old.load_state_dict(files)
    new.progress, new.plan = old.progress, old.plan
    for name, trainable in new.trainables.items():
        if fresh := _transplant(old.trainables[name], trainable):
            log.info("%s starts afresh in %s, which no longer fit.", name, some_of(fresh))
    if new.ema is not None:
        averaged = files["G"]["model"] | files["G"].get("average", {})
        new.ema.load({key: _grown(averaged[key], one) for key, one in new.ema.weights.items()})
    branched = new.state_dict()
    branched["G"]["scaler"] = files["G"]["scaler"]
    return branched


def copy_curves(parent: GeneratorCheckpoint, folder: Path) -> None:
    """Copy the metrics up to the parent's step, and write them for TensorBoard too."""
    from torch.utils.tensorboard import SummaryWriter

    rows = read_metrics(parent.path.parent, parent.content["step"])
    with atomic_write(folder / METRICS_FILE) as file:
        file.writelines(line + b"\n" for line, _ in rows)
    with SummaryWriter(str(folder)) as board:
        for _, row in rows:
            for name, value in row.items():
                if name != "step" and isinstance(value, int | float):
                    board.add_scalar(name, value, row["step"])


def _cpu_state(voice: VoiceMetadata) -> State:
    config = with_values(voice.config, {"train.compile": False, "train.precision": "fp32"})
    sizes = {"symbols": len(voice.symbols), "speakers": len(voice.speakers)}
    return State(config, DistContext(torch.device("cpu")), **sizes)


@torch.no_grad()
def _transplant(old: ModelAndOptimizer[Any], new: ModelAndOptimizer[Any]) -> list[str]:
    """Copy the weights and optimiser moments that fit. Return the layers that stay fresh."""
    stored, weights = dict(old.network.named_parameters()), dict(new.network.named_parameters())
    # G cannot change its shape, except that its embeddings gain rows.
    fresh = [] if new.name == "G" else checkpointing.unfit_layers(weights, stored)
    for key, weight in weights.items():
        if checkpointing.layer_of(key) not in fresh:
            weight.copy_(_grown(stored[key], weight))
            moments: Mapping[str, Tensor] = old.optimizer.state.get(stored[key], {})
            if moments:
                new.optimizer.state[weight] = {
                    name: _grown(value, weight) if value.ndim else value
                    for name, value in moments.items()
                }
    return fresh


def _grown(table: Tensor, like: Tensor) -> Tensor:
    """Append the mean row until the table has as many rows as `like`."""
    added = table.mean(0, keepdim=True).expand(len(like) - len(table), *table.shape[1:])
    return torch.cat([table, added])
