"""How a run starts: from random weights, from a base, from its own checkpoint, or as a branch."""

import logging
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

import sifivits
from sifivits.checkpoint.files import GeneratorCheckpoint, load_generator, saved_steps, short_name
from sifivits.checkpoint.metadata import VoiceMetadata
from sifivits.checkpoint.provenance import Provenance
from sifivits.config.keys import differences, ineffective_settings, keys_with, unmet_need
from sifivits.config.schema import G2P_FRONTENDS, Config, Role
from sifivits.data_utils.preprocess import report
from sifivits.data_utils.preprocess.cache import Manifest
from sifivits.data_utils.preprocess.corpus import Corpus, clips_by_speaker, median_f0_of_clips
from sifivits.data_utils.preprocess.corpus import fingerprint as fingerprint_of
from sifivits.data_utils.preprocess.prepare import Inherited, prepare
from sifivits.data_utils.preprocess.resolve_config import apply_corpus
from sifivits.data_utils.preprocess.split import SplitHistory
from sifivits.data_utils.sampler import TrainProgress
from sifivits.text.lexicon import DictionaryEntry, in_languages
from sifivits.text.questions import is_question
from sifivits.text.symbols import SymbolTable
from sifivits.text.version import frontend_version
from sifivits.training import branch
from sifivits.training.best import BestRecord, resumed_record
from sifivits.training.budget import saved_plan
from sifivits.training.checkpointing import quarantine_newer, save_set
from sifivits.training.finetune.base import Base, needs_import, open_base
from sifivits.training.length import new_run_config, reached_limit, resumed_config
from sifivits.training.run_config import LaunchConfig
from sifivits.training.saved_readings import (
    Readings,
    load_readings,
    reading_of,
    save_readings,
    with_readings,
)
from sifivits.utils.errors import UserError, some_of
from sifivits.utils.files import write_json

if TYPE_CHECKING:
    from sifivits.training.setup import RunSetup

log = logging.getLogger(__name__)


class Start:
    """A new run from random weights. `set_up_run` calls the methods in this order."""

    step: int | None = None  # of the checkpoint set that the ranks load
    base: Base | None = None

    def __init__(self, launch: LaunchConfig) -> None:
        self.config, self.folder = launch.config, launch.folder

    def can_train(self) -> bool:
        """Check the config before the corpus is prepared. Return False for a finished run."""
        return True

    def inherited(self) -> Inherited:
        return Inherited()

    def prepare(self, manifest: Manifest) -> Corpus:
        """Prepare the corpus, and resolve the settings that depend on it."""
        corpus = prepare(self.config, self.inherited(), manifest)
        self.config = apply_corpus(self.config, corpus)
        return corpus

    def accept(self, corpus: Corpus, fingerprint: str, ranks: int) -> VoiceMetadata:
        """Return the voice that will be trained on this corpus, or refuse the corpus."""
        base = self.base.checkpoint.voice if self.base else None
        self.config = new_run_config(self.config, corpus, base, ranks)
        self._write_report(corpus)  # now, so that it can explain a refusal
        _check_skipped_rows(corpus)
        return describe_voice(self.config, corpus)

    def best(self, val_fingerprint: str) -> BestRecord:
        return BestRecord()

    def write_files(self, setup: "RunSetup", corpus: Corpus) -> None:
        """Nothing can refuse the launch any more, so a stored run's folder may change."""

    def _write_report(self, corpus: Corpus) -> None:
        write_json(self.folder / report.FOLDER / report.FILE, report.as_json(corpus))


class FineTune(Start):
    """A new run from the weights of `finetune.base`."""

    base: Base

    def __init__(self, launch: LaunchConfig) -> None:
        super().__init__(launch)
        self.base = open_base(self.config, self.folder, launch.base)

    def inherited(self) -> Inherited:
        voice = self.base.checkpoint.voice
        # A dictionary's phonemes fit only the front end that they were written for.
        fits = self.config.data.frontend in ("auto", voice.config.data.frontend)
        history = _history(self.base.checkpoint)
        return Inherited(voice.dictionary if fits else (), history, voice.config.data.language)

    def accept(self, corpus: Corpus, fingerprint: str, ranks: int) -> VoiceMetadata:
        voice, base = super().accept(corpus, fingerprint, ranks), self.base.checkpoint
        # The base's symbols stay, so that a small corpus does not cost the voice its rare sounds.
        table = SymbolTable.covering([self.base.symbols, voice.symbols])
        symbols = list(table.symbols) if corpus.text else []
        voice = voice.model_copy(update={"symbols": symbols})
        return voice.with_provenance(bases=[base.terms, *base.voice.provenance.bases])


class Resume(Start):
    """A run that continues from its own newest checkpoint set."""

    step: int

    def __init__(self, launch: LaunchConfig, saved: GeneratorCheckpoint) -> None:
        super().__init__(launch)
        self.saved, self.step = saved, saved.content["step"]
        self._kept_readings: Readings = {}  # of an earlier version of the front end

    def can_train(self) -> bool:
        content = self.saved.content
        self.config = resumed_config(self.saved, self.config)
        _check_config(self.saved, self.config, self._fixed_keys())
        progress = TrainProgress(self.step, content["iteration"])
        if limit := reached_limit(self.config.train, progress, saved_plan(content)):
            self._report_finished(limit)
        return limit is None

    def inherited(self) -> Inherited:
        old, new = self.saved.voice.config.data, self.config.data
        is_final = (old.val_clips, old.split_seed) == (new.val_clips, new.split_seed)
        history = _history(self.saved)._replace(is_final=is_final)
        return Inherited(self.saved.voice.dictionary, history)

    def prepare(self, manifest: Manifest) -> Corpus:
        corpus = super().prepare(manifest)
        is_same = self.saved.voice.provenance.frontend_version == frontend_version()
        if is_same or not corpus.text or self._is_read_as_before(corpus):
            return corpus
        return self._after_frontend_change(corpus)

    def accept(self, corpus: Corpus, fingerprint: str, ranks: int) -> VoiceMetadata:
        stored = self.saved.voice
        # An empty fingerprint is unknown, and matches any.
        has_new_clips = not fingerprint.startswith(self.saved.content["corpus"])
        if has_new_clips:  # otherwise the run has already accepted the skipped rows
            _check_skipped_rows(corpus)
        voice = self._voice(corpus)
        if self._kept_readings:
            voice = voice.with_provenance(frontend_version=stored.provenance.frontend_version)
        for change in _config_changes(stored.config, self.config).values():
            log.info("Changed since the checkpoint: %s", change)
        if stored.dictionary != voice.dictionary:
            log.info("Changed since the checkpoint: the dictionary.")
        if has_new_clips:
            log.warning("The training clips have changed since the checkpoint.")
        return voice

    def best(self, val_fingerprint: str) -> BestRecord:
        return resumed_record(self.saved, self.config, val_fingerprint)

    def write_files(self, setup: "RunSetup", corpus: Corpus) -> None:
        quarantine_newer(self.folder, self.step)
        if self._kept_readings:
            save_readings(self._kept_readings, self.folder)
        self._write_report(corpus)

    def _fixed_keys(self) -> set[str]:
        """Besides the keys of `Role.FIXED`, some keys are fixed only under a condition."""
        config, both = self.config, (self.saved.voice.config, self.config)
        is_fixed = dict.fromkeys(keys_with(Role.FIXED), True) | {
            "data.language": config.data.frontend in G2P_FRONTENDS,
            "train.default_epochs": config.train.default_epochs is not None,
            "data.context_model": any(one.data.context_model is None for one in both),
            "model.languages": any(len(one.model.languages or ()) > 1 for one in both),
        }
        for network, section in {"G": "optimizer", "D": "optimizer.D"}.items():
            # Muon's rate may change, but not come or go.
            rates = [one.optimizer.of(network).muon_learning_rate for one in both]
            is_fixed[f"{section}.muon_learning_rate"] = None in rates
        return {key for key in is_fixed if is_fixed[key]}

    def _report_finished(self, limit: str) -> None:
        log.info("The run has already reached %s. Raise it to continue training.", limit)

    def _is_read_as_before(self, corpus: Corpus) -> bool:
        """A checkpoint has one hash of its clips and their symbols. Added clips do not count."""
        trained = self.saved.recordings("trained")
        old_clips = (x for x in corpus.trained_on if x.audio_hash in trained or not trained)
        return fingerprint_of(old_clips, self.config).startswith(self.saved.content["corpus"])

    def _after_frontend_change(self, corpus: Corpus) -> Corpus:
        """Keep the readings that the run has learnt from, so that it never mixes two versions."""
        voice, readings = self.saved.voice, load_readings(self.folder)
        as_saved = with_readings(corpus, readings)
        lost_clips = self.saved.recordings("trained") - {x.audio_hash for x in corpus.trained_on}
        # Without all its clips, the hash cannot confirm the readings.
        is_known = self._is_read_as_before(as_saved) or (readings and lost_clips)
        if is_known and [x.symbols for x in corpus.train] == [x.symbols for x in as_saved.train]:
            return corpus
        has_same_rules = self.config.data.normalize == voice.config.data.normalize
        has_same_rules &= set(voice.dictionary) == set(_dictionary_of(corpus, self.config))
        if not (is_known and has_same_rules and all(reading_of(x, readings) for x in corpus.train)):
            raise UserError(
                f"{self.folder} was trained with another version of the text front end. A run "
                "never mixes two versions, and this run cannot keep its earlier readings: they are "
                "not in its folder, or its clips or its dictionary have changed. Undo such "
                f"changes, or continue in a new run with -m NEW --from {self.saved.path}."
            )
        log.info("The text front end has changed. The run keeps its earlier readings.")
        self._kept_readings = readings
        return as_saved

    def _voice(self, corpus: Corpus) -> VoiceMetadata:
        """Refuse new symbols, new speakers and a different corpus."""
        voice, folder = self.saved.voice, self.folder
        for kind, known, needed in [
            ("symbols", voice.symbols, corpus.symbols.symbols),
            ("speakers", voice.speakers, corpus.speakers),
        ]:
            if new := sorted(set(needed) - set(known)):
                message = (
                    f"The corpus has {kind} that {folder} lacks: {some_of(map(repr, new))}. "
                    f"To add them in a new run, give -m NEW --from {self.saved.path}."
                )
                if kind == "speakers" and len(known) == 1:
                    message += (
                        " To train them as the run's one speaker, "
                        f"write data.train as [{{path: CORPUS, speaker: {known[0]}}}]."
                    )
                raise UserError(message)
        trained = self.saved.recordings("trained")
        if trained and trained.isdisjoint(clip.audio_hash for clip in corpus.clips):
            raise UserError(
                f"{folder} was trained on other recordings: this corpus shares none with it. Name "
                f"a new run with -m. To start that run from this voice, set finetune.base={folder}."
            )
        return describe_voice(self.config, corpus, voice.symbols, voice.speakers, voice.provenance)


class Branch(Resume):
    """A new run that continues from a checkpoint set of another run."""

    def best(self, val_fingerprint: str) -> BestRecord:
        return BestRecord()

    def write_files(self, setup: "RunSetup", corpus: Corpus) -> None:
        self._write_report(corpus)
        branch.copy_curves(self.saved, self.folder)
        files = branch.branched_set(self.saved, setup.voice)
        save_set(setup.with_metadata(files, setup.config), self.folder)

    def _fixed_keys(self) -> set[str]:
        return {key for key in super()._fixed_keys() if not key.startswith("discriminator.")}

    def _report_finished(self, limit: str) -> None:
        raise UserError(f"{self.saved.path} has already reached {limit}. Raise it for the branch.")

    def _after_frontend_change(self, corpus: Corpus) -> Corpus:
        log.info("The text front end has changed, so the branch learns from today's readings.")
        return corpus

    def _voice(self, corpus: Corpus) -> VoiceMetadata:
        parent, names = self.saved, branch.extended_names(self.saved, corpus)
        voice = describe_voice(self.config, corpus, *names, parent.voice.provenance)
        return voice.with_provenance(parent=short_name(parent.path))


def choose_start(launch: LaunchConfig, saved: GeneratorCheckpoint | None) -> Start:
    """`saved` is the checkpoint that the run continues from, if there is one."""
    if saved is not None:
        return Branch(launch, saved) if launch.parent else Resume(launch, saved)
    return FineTune(launch) if launch.config.finetune.base else Start(launch)


def inherited_by(launch: LaunchConfig) -> Inherited:
    """What the launch would take from its run or from its base. This changes no file."""
    saved = load_generator(launch.folder) if saved_steps(launch.folder, ("G",)) else None
    if saved is None and launch.base is None and needs_import(launch.config.finetune):
        return Inherited()  # it is not worth an import
    return choose_start(launch, saved).inherited()


def describe_voice(
    config: Config,
    corpus: Corpus,
    symbols: Sequence[str] = (),
    speakers: Sequence[str] = (),
    origin: Provenance | None = None,
) -> VoiceMetadata:
    """By default, the voice is new, and has the symbols and the speakers of the corpus."""
    origin, by_speaker = origin or Provenance(), clips_by_speaker(corpus.train)
    seconds = {name: round(sum(c.seconds for c in clips), 1) for name, clips in by_speaker.items()}
    medians = {name: median_f0_of_clips(clips) for name, clips in by_speaker.items()}
    versions = {"version": sifivits.__version__, "frontend_version": frontend_version()}
    return VoiceMetadata(
        config=config,
        symbols=list(symbols or corpus.symbols.symbols),
        speakers=list(speakers or corpus.speakers),
        dictionary=_dictionary_of(corpus, config),
        median_f0={name: hz for name, hz in medians.items() if hz},
        questions=sum(is_question(clip.row.text) for clip in corpus.train),
        provenance=origin.model_copy(update=versions | {"seconds": seconds}),
    )


def _dictionary_of(corpus: Corpus, config: Config) -> list[DictionaryEntry]:
    return in_languages(corpus.dictionary, config.model.languages or [config.data.language])


def _history(checkpoint: GeneratorCheckpoint) -> SplitHistory:
    return SplitHistory(checkpoint.recordings("trained"), checkpoint.recordings("held_out"))


def _check_skipped_rows(corpus: Corpus) -> None:
    if corpus.excess_skip_errors:
        raise UserError("\n".join(corpus.excess_skip_errors))


def _check_config(saved: GeneratorCheckpoint, config: Config, fixed: set[str]) -> None:
    """Refuse changes that the stored weights and optimiser states cannot follow."""
    stored, folder = saved.voice.config, saved.path.parent
    if unknown := saved.voice.ignored_settings:
        raise UserError(
            f"{saved.path} was trained with settings that this release does not know "
            f"({some_of(unknown)}). It can speak, and it can be the finetune.base of a new run."
        )
    if bool(config.data.train) != bool(saved.voice.symbols):
        raise UserError(
            f"{folder} was trained {'without' if config.data.train else 'with'} data.train, which "
            f"cannot change. Name a new run with -m, and set finetune.base={folder}."
        )
    if refused := [text for key, text in _config_changes(stored, config).items() if key in fixed]:
        raise UserError(
            f"{folder} was trained with other settings ({'; '.join(refused)}). "
            "Change them back, or name a new run with -m and start it from finetune.base."
        )
    base, first = config.finetune.base, stored.finetune.base
    # Only the names are compared, because a project may have moved, even from Windows to Linux.
    if base and (first is None or PureWindowsPath(first).name != PureWindowsPath(base).name):
        raise UserError(
            f"{folder} has checkpoints of its own, so finetune.base would do nothing. "
            f"Name a new run with -m, or set it back to {first or 'null'} to resume."
        )


def _config_changes(stored: Config, config: Config) -> dict[str, str]:
    ignored = {*ineffective_settings(stored), *keys_with(Role.PATH)}  # a checkpoint has no paths
    changes = differences(old=stored, new=config)
    ignored |= {key for key in changes if unmet_need(key, config)}
    return {key: change for key, change in changes.items() if key not in ignored}
