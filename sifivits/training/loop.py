"""The training loop of one rank."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from statistics import fmean

import torch

from sifivits.batch import Batch
from sifivits.checkpoint.best import BestCheckpoint, write_best
from sifivits.checkpoint.files import checkpoint_path, saved_steps, wrap_weight_errors
from sifivits.config.length import fitted
from sifivits.config.schema import Config
from sifivits.data_utils.loader import BatchDataset, load_batches, wrap_worker_errors
from sifivits.data_utils.sampler import BatchIndices, BucketSampler, speaker_repeats
from sifivits.training.accumulation import Metrics
from sifivits.training.best import after_validation
from sifivits.training.budget import Planner, write_plan
from sifivits.training.checkpointing import load_set, prune, save_set
from sifivits.training.device import count_workers, describe, synchronize
from sifivits.training.distributed import DistContext
from sifivits.training.finetune.fit_posterior import PosteriorFit
from sifivits.training.finetune.warm_start import warm_start
from sifivits.training.guards import (
    DivergenceMonitor,
    NonFiniteMonitor,
    check_disk,
    wrap_memory_errors,
)
from sifivits.training.length import last_step, reached_limit
from sifivits.training.loggers.console import ConsoleLogger, Throughput
from sifivits.training.loggers.writers import MetricsLogger
from sifivits.training.optim.optimizers import mas_options
from sifivits.training.setup import RunSetup
from sifivits.training.speech_scores import SpeechScorer
from sifivits.training.state import DivergenceError, State
from sifivits.training.step import train_step
from sifivits.training.trial import run_trials
from sifivits.training.validation import (
    MAX_LENGTH_RATIO,
    speak_test_sentences,
    synthesis_metrics,
    validate,
)
from sifivits.utils.allocator import keep_freed_memory, release_freed_memory
from sifivits.utils.concurrency import BackgroundWorker
from sifivits.utils.errors import BrokenVoiceError, UserError
from sifivits.utils.signals import catch_stop_signals, die_on_stop_signals
from sifivits.utils.terminal import format_duration

log = logging.getLogger(__name__)

TRAINING_MEMORY_HINT = (
    "Stop other programs that use it, lower data.max_seconds, or set train.compile=false"
)
DIVERGED_FOLDER = "diverged"
PAUSES = ("a signal", "train.max_minutes")
VALIDATION_MEMORY_HINT = "Validation vocodes whole clips, so lower data.max_seconds"


def run(setup: RunSetup, dist: DistContext) -> State:
    """Train until a limit or a signal, and return the final state."""
    if dist.device.type == "cpu":
        keep_freed_memory()
    state = starting_state(setup, dist)
    check_disk(state, setup.folder)
    started = time.monotonic()
    if setup.base and setup.base.lacks_posterior:
        fit = PosteriorFit(state.synthesizer.network, setup, setup.base.files["G"])
        if not _fit_posterior(fit, state, started):
            log.info("Stopped while fitting the posterior encoder. Run again to continue.")
            return state
    with wrap_memory_errors(TRAINING_MEMORY_HINT), wrap_worker_errors():
        loop = Loop(setup, state, minutes_spent=(time.monotonic() - started) / 60)
        try:
            reason = loop.run()
        except DivergenceError as error:
            steps = saved_steps(setup.folder)
            good = (
                f"The last good checkpoint is {checkpoint_path(setup.folder, 'G', steps[0])}."
                if steps
                else "No checkpoint was saved."
            )
            raise UserError(f"{error} {good}") from error
    log.info(
        "Stopped at step %d by %s. The voice is %s.", state.progress.step, reason, setup.folder
    )
    if reason in PAUSES:
        log.info("The run is not finished. To continue it, run the same command again.")
    return state


def starting_state(setup: RunSetup, dist: DistContext) -> State:
    voice = setup.voice
    state = State(setup.config, dist, symbols=len(voice.symbols), speakers=len(voice.speakers))
    log.info("%s", describe(dist.device, dist.size, state.precision))
    sizes = (
        f"{name} {sum(p.numel() for p in trainable.parameters) / 1e6:.2f} M"
        for name, trainable in state.trainables.items()
    )
    log.info("Parameters: %s.", ", ".join(sizes))
    if setup.resume_step is not None:
        with wrap_weight_errors(setup.folder):
            state.load_state_dict(load_set(setup.folder, setup.resume_step))
        log.info("Resuming %s from G_%d.pth and its set.", setup.folder, setup.resume_step)
    elif setup.base:
        warm_start(state, setup.base.files, voice, setup.train)
    return state


class Loop:
    def __init__(self, setup: RunSetup, state: State, *, minutes_spent: float = 0.0) -> None:
        self.setup, self.state = setup, state
        self.dist, start = state.dist, state.progress
        train = self.config.train
        frames = setup.train.clips.frame_counts()
        repeats = speaker_repeats(setup.train.speakers(), train.min_speaker_share)
        # The CPU raises no error when memory runs out, and gains nothing from fixed shapes.
        is_fixed = self.dist.device.type == "cuda" or state.has_fast_path
        symbols = setup.train.clips.symbol_counts() if is_fixed else None
        self.sampler = BucketSampler(
            frames,
            train,
            repeats=repeats,
            symbols=symbols,
            rank=self.dist.rank,
            ranks=self.dist.size,
        )
        self.dataset = BatchDataset(setup.train, self.config)
        self.epoch_steps = len(self.sampler.epoch(start.epoch))
        if shapes := self.sampler.shapes:
            padding = self.sampler.padding_share(start.epoch)
            log.info("Batches have %d shapes, and %.1f%% padding.", len(shapes), 100 * padding)
        log.info(
            "Steps in an epoch: %d. Watch: tensorboard --logdir %s", self.epoch_steps, setup.folder
        )
        if (last := self.last_step) and not train.budget_minutes:
            log.info("The run ends at step %d, after %.1f epochs.", last, self.epochs_at(last))
        self.planner = Planner(
            train.budget_minutes,
            spent_minutes=setup.spent_minutes,
            started=setup.started,
            wait_for_device=partial(synchronize, self.dist.device),
        )
        minutes = None if train.max_minutes is None else train.max_minutes - minutes_spent
        self.console = ConsoleLogger(first=start.step, last=last, max_minutes=minutes)
        self.throughput = Throughput(self.config, self.dist.device)
        self.logger: MetricsLogger | None = None  # only the main rank has one
        self.saved_step, self.best = start.step, setup.best
        self.divergence = DivergenceMonitor(state, setup.train)
        self.stop_signal, self.scorer = threading.Event(), SpeechScorer(self.config)
        self.saver, self.monitor = BackgroundWorker(), NonFiniteMonitor(state, setup.train.clips)

    @property
    def config(self) -> Config:
        return self.state.config

    @property
    def last_step(self) -> int | None:
        return last_step(self.config.train, self.state.progress, self.epoch_steps, self.state.plan)

    def epochs_at(self, step: int) -> float:
        done, epoch, batch = self.state.progress
        return epoch + (batch + step - done) / self.epoch_steps

    def run(self) -> str:
        """Return what stopped the run."""
        train, start = self.config.train, self.state.progress
        workers = count_workers(train, self.dist.device)
        batches = load_batches(self.dataset, self.sampler, start, self.dist.device, workers)
        if self.sampler.shapes:
            self.run_trials()
        self.console.start_steps()
        with ExitStack() as stack:
            self.stop_signal = stack.enter_context(catch_stop_signals())
            stack.enter_context(closing(batches))
            stack.enter_context(closing(self.saver))
            if self.dist.is_main:
                self.logger = MetricsLogger(self.setup.folder, self.config, start.step)
                stack.enter_context(closing(self.logger))
                stack.enter_context(self.console.bar)
            while True:
                self.saver.check()
                with self.saving_on_failure():
                    if self.logger is not None:
                        self.logger.check()
                    batch, indices = next(batches)
                metrics = self.step(batch, indices)
                step = indices.after.step
                is_slower = step == self.config.schedule.waveform_adversarial_start + 1
                is_due = self.planner.is_due(step, has_new_speed=is_slower) and self.dist.is_main
                signalled, late, is_due = self.dist.any(
                    self.stop_signal.is_set(), self.console.out_of_time, is_due
                )
                if is_due:
                    with self.saving_on_failure():
                        self.review_plan()
                reason = reached_limit(train, self.state.progress, self.state.plan)
                reason = "a signal" if signalled else "train.max_minutes" if late else reason
                self.log_save_validate(metrics, last=reason is not None, skip_validation=signalled)
                if reason is not None:
                    return reason

    def run_trials(self) -> None:
        with self.throughput.paused(), die_on_stop_signals():
            started = time.monotonic()
            batches = map(self.dataset.collate, self.sampler.trial_draws())
            run_trials(self.state, [batch.to(self.dist.device) for batch in batches])
            log.info("The trials took %.0f s.", time.monotonic() - started)

    def step(self, batch: Batch, indices: BatchIndices) -> Metrics:
        metrics = train_step(self.state, batch)
        self.state.progress = indices.after
        self.monitor.add(indices.after.step, indices.clips, metrics)
        self.throughput.count(batch.frame_lengths)
        self.console.advance(indices.after.step)
        return metrics

    def review_plan(self) -> None:
        """Say how long the run will take. With a budget, also fit the run to the time left."""
        state, planner, step = self.state, self.planner, self.state.progress.step
        planner.mark(step)
        is_news = len(planner.marks) == 2
        if self.config.train.budget_minutes:
            before = self.last_step
            state.plan = self.dist.gather(planner.review(self.config, state.plan))[0]
            if (last := self.last_step) and (last != before or is_news):
                state.config, is_news = fitted(self.config, last, done=step), True
                self.setup = self.setup.with_config(state.config)
                self.console.set_last(last)
            self.store_plan()
        if is_news and (last := self.last_step) and last > step:
            log.info(
                "At %.2f steps/s, the plan is to end at step %d, after %.1f epochs, in about %s.",
                *(1 / planner.step_seconds, last, self.epochs_at(last)),
                format_duration(planner.seconds_until(last, self.config)),
            )

    def store_plan(self) -> None:
        if self.state.plan is not None and self.dist.is_main:
            spent = {"spent_minutes": self.planner.spent / 60}
            self.state.plan = self.state.plan.model_copy(update=spent)
            write_plan(self.setup.folder, self.state.plan, self.config)

    def log_save_validate(self, metrics: Metrics, *, last: bool, skip_validation: bool) -> None:
        """Do whichever of the three is due. Saving comes before validation, which may fail."""
        train, step = self.config.train, self.state.progress.step
        validating = (last or step % train.eval_interval == 0) and not skip_validation
        saving = last or step % train.save_interval == 0 or (validating and bool(train.keep_best))
        logging_due = last or validating or step % train.log_interval == 0
        if logging_due or saving or self.monitor.is_due:
            self.monitor.check()
        with self.saving_on_failure():
            if logging_due:
                self.log(metrics)
            if saving and self.logger is not None:
                self.store_plan()
                self.logger.flush()
        if saving:
            self.save(last=last)
        if validating:
            with (
                self.throughput.paused(),
                self.planner.timing_validation(),
                self.saving_on_failure(),
            ):
                self.saver.wait()
                self.validate()
        if saving or validating:
            release_freed_memory()
            self.dist.barrier()  # the other ranks wait here, because NCCL would time out

    @contextmanager
    def saving_on_failure(self) -> Iterator[None]:
        """Between steps the state is consistent, so an error there need not lose unsaved steps."""
        try:
            yield
        except Exception as error:
            is_usable = not isinstance(error, DivergenceError)
            if is_usable and self.state.progress.step > self.saved_step:
                self.save()
            raise

    def log(self, metrics: Metrics) -> None:
        state, (step, epoch, _) = self.state, self.state.progress
        values = torch.stack([value.float() for value in metrics.values()]).tolist()
        means = map(fmean, zip(*self.dist.gather(values), strict=True))
        row = {"epoch": epoch, **dict(zip(metrics, means, strict=True))}
        if not all(map(math.isfinite, row.values())):
            state.require_healthy()
        row |= self.throughput.read(self.dist.size) | {"skipped_steps": self.monitor.total}
        row["schedule/learning_rate"] = state.synthesizer.optimizer.param_groups[0]["lr"]
        mas = mas_options(self.config.alignment, step - 1)
        row |= {f"schedule/alignment_{name}": value for name, value in mas._asdict().items()}
        if state.scaler.is_enabled():
            row["schedule/loss_scale"] = state.scaler.get_scale()
        if self.logger is not None:
            self.logger.add_metrics(step, row)
            self.console.print(step, row)

    def validate(self) -> None:
        """A stop signal ends the validation at the next clip, and then nothing is logged."""
        state, setup, stopping = self.state, self.setup, self.stop_signal.is_set
        with wrap_memory_errors(VALIDATION_MEMORY_HINT), state.ema_weights():
            metrics, samples = validate(state, setup, stopping)
            if self.logger is None or not metrics:
                return
            test_waves = {}
            if metrics["val/length_ratio"] <= MAX_LENGTH_RATIO:
                try:
                    self.scorer.max_seconds = self.planner.spare_seconds
                    metrics |= synthesis_metrics(state, setup, stopping, self.scorer)
                    test_waves = speak_test_sentences(state, setup, stopping)
                except BrokenVoiceError as error:
                    log.warning("Speech from text is not measured at this step: %s", error)
            else:
                log.warning("Speech from text is not measured, because it would be far too long.")
        if stopping():
            return
        step = state.progress.step
        self.logger.add_metrics(step, metrics)
        self.logger.add_samples(step, samples, test_waves)
        self.console.print_validation(metrics)
        if (name := self.config.train.keep_best) and self.saved_step == step:
            value = metrics.get(f"val/{name}", math.nan)
            result = BestCheckpoint(
                step=step, value=value, metric=name, clips=setup.val_fingerprint
            )
            self.best = after_validation(self.best, result)
            write_best(setup.folder, self.best)
            self.prune()
            if best := self.best.best:
                log.info("The best by val/%s is G_%d.pth.", best.metric, best.step)

    def save(self, *, last: bool = False) -> None:
        if not self.dist.is_main:
            return
        step = self.state.progress.step
        with self.throughput.paused():
            self.state.require_healthy()
            if not self.divergence.is_healthy():
                # One clip is weak evidence, so the set is kept where nothing resumes or prunes it.
                (aside := self.setup.folder / DIVERGED_FOLDER).mkdir(exist_ok=True)
                save_set(self.setup.with_metadata(self.state.state_dict(), self.best), aside)
                if last or self.divergence.failures > 1:
                    raise DivergenceError(
                        f"Training has diverged by step {step}, which is saved only in {aside}. "
                        "Lower optimizer.learning_rate or set optimizer.clip_norm, and run again."
                    )
                log.warning("The loss has jumped, so step %d is saved only in %s.", step, aside)
                return
            self.saver.wait()  # first, so that only one copy is in memory
            files = self.setup.with_metadata(self.state.state_dict(), self.best)
        self.saved_step = step

        def write() -> None:
            save_set(files, self.setup.folder)
            self.prune()
            log.info("Saved step %d.", step)

        self.saver.start(write)

    def prune(self) -> None:
        keep = self.config.train.keep_checkpoints
        prune(self.setup.folder, keep=keep, protected=self.best.kept_steps)


def _fit_posterior(fit: PosteriorFit, state: State, started: float) -> bool:
    """Only the main rank fits it, because that is brief. Return whether training may start."""
    deadline = started + 60 * (state.config.train.max_minutes or math.inf)
    with catch_stop_signals() as signal, wrap_memory_errors("Lower finetune.posterior_steps"):

        def should_stop() -> bool:
            return signal.is_set() or time.monotonic() >= deadline

        unfinished = state.dist.is_main and not fit.run(should_stop)
        if any(state.dist.any(unfinished, signal.is_set())):
            return False
    fit.load_result()
    return True
