"""What the main process decides before any rank trains: the corpus, the voice, and the start."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

import sifivits
from sifivits.checkpoint.best import BestRecord, write_best
from sifivits.checkpoint.files import GeneratorCheckpoint, StateDict, short_name
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.checkpoint.provenance import Provenance
from sifivits.config.schema import Config
from sifivits.data_utils.dataset import ClipDataset
from sifivits.data_utils.preprocess import report
from sifivits.data_utils.preprocess.corpus import (
    Clip,
    Corpus,
    clips_by_speaker,
    fingerprint,
    median_f0,
)
from sifivits.data_utils.preprocess.manifest import Manifest
from sifivits.data_utils.preprocess.prepare import Inherited, prepare
from sifivits.data_utils.preprocess.split import SplitHistory, write_split
from sifivits.data_utils.sampler import TrainProgress
from sifivits.text.questions import is_question
from sifivits.text.symbols import SymbolTable
from sifivits.text.tokenizer import TokenizedSentence, UnspeakableError
from sifivits.text.version import frontend_version
from sifivits.training import branch, checkpointing
from sifivits.training.best import resumed_record
from sifivits.training.budget import saved_plan, spent_minutes
from sifivits.training.checkpointing import history_state_dict
from sifivits.training.finetune.base import Base, open_base
from sifivits.training.length import new_run_config, reached_limit, resumed_config
from sifivits.training.run_config import UserSettings, record_launch, store_settings
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import write_json

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunSetup:
    folder: Path
    voice: VoiceMetadata
    train: ClipDataset
    val: ClipDataset
    fingerprint: str  # of the training clips
    val_fingerprint: str
    recordings: StateDict  # the hashes of the training and validation audio, for the checkpoint
    test_sentences: list[list[TokenizedSentence]]
    best: BestRecord
    resume_step: int | None
    base: Base | None  # only for a new run that fine-tunes
    started: float  # the monotonic time of the launch
    spent_minutes: float  # of the budget, in earlier launches

    @property
    def config(self) -> Config:
        return self.voice.config

    def with_config(self, config: Config) -> "RunSetup":
        return replace(self, voice=self.voice.model_copy(update={"config": config}))

    def with_metadata(self, files: dict[str, StateDict], best: BestRecord) -> dict[str, StateDict]:
        """Add everything but the training state to the content of a checkpoint set."""
        generator: StateDict = self.voice.for_checkpoint() | {
            "corpus": self.fingerprint,
            "recordings": self.recordings,
            "best": best.best.model_dump() if best.best else None,
        }
        generator["provenance"]["step"] = files["G"]["step"]
        return files | {"G": files["G"] | generator}


def set_up_run(
    config: Config,
    folder: Path,
    user_settings: UserSettings | None = None,
    parent: Path | None = None,
    *,
    ranks: int = 1,
    started: float | None = None,
) -> RunSetup | None:
    """Return None if the run is finished. A stored run's files change only if it will train."""
    started = time.monotonic() if started is None else started
    # Checkpoints come first, so that a fault in them shows before a long preparation.
    saved = branch.open_parent(parent) if parent else checkpointing.latest_valid_checkpoint(folder)
    base, inherited = None, Inherited()
    plan = saved_plan(saved.content) if saved else None
    if saved is not None:
        config = resumed_config(saved, config)
        checkpointing.check_resumed_config(saved, config, is_branch=bool(parent))
        progress = TrainProgress(saved.content["step"], saved.content["iteration"])
        if limit := reached_limit(config.train, progress, plan):
            if parent:
                raise UserError(f"{parent} has already reached {limit}. Raise it for the branch.")
            log.info("The run has already reached %s. Raise it to continue training.", limit)
            return None
        inherited = checkpointing.resumed_inheritance(saved, config)
    elif config.finetune.base is not None:
        base = open_base(config, folder)
        inherited = base.inherited

    manifest = Manifest(folder / report.FOLDER / report.MANIFEST_FILE)
    corpus = prepare(config, inherited, manifest)
    if saved is None:
        corpus = replace(corpus, config=new_run_config(corpus, base.voice if base else None, ranks))
    config, train_fingerprint = corpus.config, fingerprint(corpus.train, corpus.config)
    if saved is None:  # so that the report can explain a refusal
        write_json(folder / report.FOLDER / report.FILE, report.as_json(corpus))
    # A run that has already trained on exactly these clips has accepted the skipped rows.
    accepted = saved is not None and saved.content["corpus"] in (None, train_fingerprint)
    if corpus.excess_skip_errors and not accepted:
        raise UserError("\n".join(corpus.excess_skip_errors))
    _check_frame_budget(corpus)
    if saved is not None and parent:
        checkpointing.log_changes(saved, corpus, train_fingerprint)
    elif saved is not None:
        checkpointing.check_resumed_corpus(saved, corpus, train_fingerprint)
    earlier = None if saved is None else _branched_voice(saved, corpus) if parent else saved.voice
    voice = describe_voice(corpus, earlier, base)
    val = [_without_unknown_symbols(clip, voice.symbol_table) for clip in corpus.val]
    test_sentences, val_fingerprint = _tokenize_test_sentences(voice), fingerprint(val, config)
    is_resumed = saved is not None and not parent
    best = (
        resumed_record(folder, saved, config, val_fingerprint)
        if saved and is_resumed
        else BestRecord()
    )

    if saved is not None:
        checkpointing.quarantine_newer(folder, saved.content["step"])
        write_json(folder / report.FOLDER / report.FILE, report.as_json(corpus))
    trained, held_out = (frozenset(c.audio_hash for c in clips) for clips in (corpus.train, val))
    setup = RunSetup(
        folder=folder,
        voice=voice,
        train=ClipDataset(corpus.train, voice),
        val=ClipDataset(val, voice),
        fingerprint=train_fingerprint,
        val_fingerprint=val_fingerprint,
        recordings=history_state_dict(SplitHistory(inherited.history.trained | trained, held_out)),
        test_sentences=test_sentences,
        best=best,
        resume_step=saved.content["step"] if saved else None,
        base=base._replace(inherited=Inherited()) if base else None,  # the ranks do not need that
        started=started,
        spent_minutes=spent_minutes(folder, plan),
    )
    if saved is not None and parent:
        # This comes first. With settings but no checkpoint, the folder would train from scratch.
        branch.copy_curves(saved, folder)
        files = branch.branched_set(saved, voice)
        checkpointing.save_set(setup.with_metadata(files, best), folder)
    store_settings(folder, config, user_settings)
    record_launch(folder, setup.resume_step or 0, parent)
    write_best(folder, best)
    write_split(corpus, folder / report.FOLDER)
    manifest.save()
    return setup


def describe_voice(
    corpus: Corpus, resumed: VoiceMetadata | None = None, base: Base | None = None
) -> VoiceMetadata:
    if resumed is not None:
        symbols, speakers = resumed.symbols, resumed.speakers
    else:
        # The base's symbols stay, so that a small corpus does not cost the voice its rare sounds.
        table = SymbolTable.covering([base.symbols if base else [], corpus.symbols.symbols])
        symbols, speakers = list(table.symbols), corpus.speakers
    by_speaker = clips_by_speaker(corpus.train)
    origin = resumed.provenance if resumed else Provenance(bases=base.terms if base else [])
    seconds = {name: round(sum(c.seconds for c in clips), 1) for name, clips in by_speaker.items()}
    versions = {"version": sifivits.__version__, "frontend_version": frontend_version()}
    if origin.frontend_version not in (None, frontend_version()):
        log.info("The text front end has changed, so the voice now learns from its new readings.")
    return VoiceMetadata(
        config=corpus.config,
        symbols=symbols,
        speakers=speakers,
        dictionary=corpus.dictionary,
        median_f0={name: hz for name, clips in by_speaker.items() if (hz := median_f0(clips))},
        questions=sum(is_question(clip.row.text) for clip in corpus.train),
        provenance=origin.model_copy(update=versions | {"seconds": seconds}),
    )


def _branched_voice(parent: GeneratorCheckpoint, corpus: Corpus) -> VoiceMetadata:
    symbols, speakers = branch.extended_names(parent, corpus)
    origin = parent.voice.provenance.model_copy(update={"parent": short_name(parent.path)})
    return parent.voice.model_copy(
        update={"symbols": symbols, "speakers": speakers, "provenance": origin}
    )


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


def _check_frame_budget(corpus: Corpus) -> None:
    longest = max(corpus.train, key=lambda clip: clip.frames)
    budget = corpus.config.train.max_batch_frames
    if budget is not None and longest.frames > budget:
        raise UserError(
            f"{longest.row} has {longest.frames} frames, more than train.max_batch_frames "
            f"({budget}). Raise that limit, or lower data.max_seconds."
        )
