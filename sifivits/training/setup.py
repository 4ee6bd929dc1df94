"""What the main process decides before any rank trains: the corpus, the voice, and the start."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from sifivits.checkpoint.files import StateDict
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.config.schema import Config
from sifivits.data_utils.dataset import ClipDataset
from sifivits.data_utils.preprocess import report
from sifivits.data_utils.preprocess.cache import Manifest
from sifivits.data_utils.preprocess.corpus import Clip, Corpus, fingerprint
from sifivits.data_utils.preprocess.split import write_split
from sifivits.text.symbols import SymbolTable
from sifivits.text.tokenizer import TokenizedSentence, UnspeakableError
from sifivits.training.best import BestRecord
from sifivits.training.branch import open_parent
from sifivits.training.checkpointing import latest_valid_checkpoint
from sifivits.training.finetune.base import Base
from sifivits.training.run_config import LaunchConfig, record_launch, store_settings
from sifivits.training.start import choose_start
from sifivits.utils.errors import UserError, some_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunSetup:
    folder: Path
    voice: VoiceMetadata
    train: ClipDataset
    val: ClipDataset
    audio_only: ClipDataset  # the pieces that train beside transcribed clips. It may be empty
    fingerprint: str  # of the training clips
    val_fingerprint: str
    recordings: StateDict  # the hashes of the training and validation audio, for the checkpoint
    test_sentences: list[list[TokenizedSentence]]
    best: BestRecord  # the checkpointer updates it
    resume_step: int | None
    base: Base | None  # only for a new run that fine-tunes
    started: float  # the monotonic time of the launch

    @property
    def config(self) -> Config:
        return self.voice.config

    def with_metadata(self, files: dict[str, StateDict], config: Config) -> dict[str, StateDict]:
        """Add everything but the training state to a checkpoint set that `config` has trained."""
        voice = self.voice.model_copy(update={"config": config})
        generator = voice.with_provenance(step=files["G"]["step"]).for_checkpoint() | {
            "corpus": self.fingerprint,
            "recordings": self.recordings,
            "best": self.best.model_dump()["best"],
        }
        return files | {"G": files["G"] | generator}


def set_up_run(launch: LaunchConfig, ranks: int = 1) -> RunSetup | None:
    """Return None if the run is finished. A stored run's files change only if it will train."""
    folder, parent = launch.folder, launch.parent
    # Checkpoints come first, so that a fault in them shows before a long preparation.
    start = choose_start(launch, open_parent(parent) if parent else latest_valid_checkpoint(folder))
    if not start.can_train():
        return None

    manifest = Manifest(folder / report.FOLDER / report.MANIFEST_FILE)
    corpus = start.prepare(manifest)
    train_fingerprint = fingerprint(corpus.trained_on, start.config)
    voice = start.accept(corpus, train_fingerprint, ranks)
    _check_frame_budget(corpus, voice.config)
    val = [_without_unknown_symbols(clip, voice.symbol_table) for clip in corpus.val]
    val_fingerprint = fingerprint(val, voice.config)
    trained, held_out = ({clip.audio_hash for clip in clips} for clips in (corpus.trained_on, val))
    setup = RunSetup(
        folder=folder,
        voice=voice,
        train=ClipDataset(corpus.train, voice),
        val=ClipDataset(val, voice),
        audio_only=ClipDataset(corpus.audio_only, voice),
        fingerprint=train_fingerprint,
        val_fingerprint=val_fingerprint,
        recordings={
            "trained": _packed(trained | start.inherited().history.trained),
            "held_out": _packed(held_out),
        },
        test_sentences=_tokenize_test_sentences(voice),
        best=start.best(val_fingerprint),
        resume_step=start.step,
        base=start.base,
        started=launch.started,
    )

    # This comes first. With settings but no checkpoint, a branch would train from scratch.
    start.write_files(setup, corpus)
    store_settings(folder, voice.config, launch.user_settings)
    record_launch(folder, start.step or 0, parent)
    setup.best.write(folder)
    write_split(corpus, voice.config, folder / report.FOLDER)
    manifest.save()
    return setup


def _packed(audio_hashes: set[str]) -> torch.Tensor:
    """Eight bytes for each recording."""
    packed = bytearray.fromhex("".join(sorted(audio_hashes)))
    return torch.from_numpy(np.frombuffer(packed, np.uint8))


def _without_unknown_symbols(clip: Clip, symbols: SymbolTable) -> Clip:
    """Read a validation clip as `say` would, without the symbols that are never trained."""
    if unknown := sorted({symbol for symbol in clip.symbols if symbol not in symbols}):
        listed = some_of(map(repr, unknown))
        log.warning("%s is validated without %s, which no training clip has.", clip.row, listed)
    return replace(clip, sentence=symbols.known(clip.sentence))


def _tokenize_test_sentences(voice: VoiceMetadata) -> list[list[TokenizedSentence]]:
    if not (texts := voice.config.train.test_sentences):
        return []
    tokenizer, tokenized = voice.tokenizer(), []
    for text in texts:
        try:
            tokenized.append(tokenizer.tokenize_transcript(text))
        except UnspeakableError as error:
            raise UserError(f"train.test_sentences: {text!r}: {error}") from error
    return tokenized


def _check_frame_budget(corpus: Corpus, config: Config) -> None:
    longest = max(corpus.train, key=lambda clip: clip.frames)
    budget = config.train.max_batch_frames
    if budget is not None and longest.frames > budget:
        raise UserError(
            f"{longest.row} has {longest.frames} frames, more than train.max_batch_frames "
            f"({budget}). Raise that limit, or lower data.max_seconds."
        )
