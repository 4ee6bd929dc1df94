"""The training loop of one rank."""

import logging
import math
import time
from contextlib import ExitStack, closing
from statistics import fmean
from threading import Event

import torch

from sifivits.batch import Batch
from sifivits.checkpoint.files import wrap_weight_errors
from sifivits.config.length import fitted
from sifivits.config.schema import Config
from sifivits.data_utils.loader import BatchDataset, load_batches, wrap_worker_errors
from sifivits.data_utils.sampler import BatchIndices, BucketSampler, speaker_repeats
from sifivits.training.accumulation import Metrics
from sifivits.training.budget import Planner, spent_minutes, write_plan
from sifivits.training.checkpointer import Checkpointer
from sifivits.training.checkpointing import load_set
from sifivits.training.device import count_workers, describe_device
from sifivits.training.distributed import DistContext
from sifivits.training.finetune.fit_posterior import PosteriorFit
from sifivits.training.finetune.warm_start import warm_start
from sifivits.training.guards import NonFiniteMonitor, check_disk, wrap_memory_errors
from sifivits.training.length import last_step, reached_limit
from sifivits.training.loggers.console import Throughput, log_step, log_validation
from sifivits.training.loggers.writers import MetricsLogger
from sifivits.training.optim.schedules import mas_options
from sifivits.training.setup import RunSetup
from sifivits.training.state import State
from sifivits.training.step import train_step
from sifivits.training.trial import run_trials
from sifivits.training.validation import (
    MAX_LENGTH_RATIO,
    SpeechScorer,
    StopCheck,
    speak_test_sentences,
    synthesis_metrics,
    validate,
)
from sifivits.utils.allocator import keep_freed_memory, release_freed_memory
from sifivits.utils.errors import BrokenVoiceError
from sifivits.utils.signals import catch_stop_signals, die_on_stop_signals
from sifivits.utils.terminal import format_duration, progress_bar

log = logging.getLogger(__name__)

TRAINING_MEMORY_HINT = (
    "Stop other programs that use it, lower data.max_seconds, or set train.compile=false"
)
VALIDATION_MEMORY_HINT = "Validation vocodes whole clips, so lower data.max_seconds"
SIGNAL, PAUSE = "a signal", "train.max_minutes"


def run(setup: RunSetup, dist: DistContext) -> State:
    """Train until a limit or a signal, and return the final state."""
    if dist.device.type == "cpu":
        keep_freed_memory()
    state = starting_state(setup, dist)
    check_disk(state, setup.folder)
    deadline = time.monotonic() + 60 * (setup.config.train.max_minutes or math.inf)
    if setup.base and setup.base.lacks_posterior:
        fit = PosteriorFit(state.synthesizer.network, setup, setup.base.checkpoint.path)
        if not _fit_posterior(fit, dist, deadline):
            log.info("Stopped while fitting the posterior encoder. Run again to continue.")
            return state
    with wrap_memory_errors(TRAINING_MEMORY_HINT), wrap_worker_errors():
        reason = Loop(setup, state, deadline).run()
    log.info(
        "Stopped at step %d by %s. The voice is %s.", state.progress.step, reason, setup.folder
    )
    if reason in (SIGNAL, PAUSE):
        log.info("The run is not finished. To continue it, run the same command again.")
    return state


def starting_state(setup: RunSetup, dist: DistContext) -> State:
    voice = setup.voice
    state = State(setup.config, dist, symbols=len(voice.symbols), speakers=len(voice.speakers))
    log.info("%s", describe_device(dist.device, dist.size, state.precision))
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
        warm_start(state, setup.base, voice, setup.train)
    return state


class Loop:
    def __init__(self, setup: RunSetup, state: State, deadline: float = math.inf) -> None:
        """`deadline` is the monotonic time at which `train.max_minutes` pauses the run."""
        self.setup, self.state, self.deadline = setup, state, deadline
        self.sampler = _make_sampler(setup, state)
        self.dataset = BatchDataset(setup.train, self.config, setup.audio_only)
        self.epoch_steps = len(self.sampler.epoch(state.progress.epoch))
        self.planner = Planner(
            self.config.train.budget_minutes,
            spent_minutes=spent_minutes(setup.folder, state.plan),
            started=setup.started,
            device=state.dist.device,
        )
        self.checkpointer = Checkpointer(setup, state)
        self.monitor = NonFiniteMonitor(state, self.dataset)
        self.scorer = SpeechScorer(self.config, spare_seconds=self.planner.spare_seconds)
        self.throughput = Throughput(self.config, state.dist.device)
        self.logger: MetricsLogger | None = None  # only the main rank has one

    @property
    def config(self) -> Config:
        return self.state.config

    @property
    def last_step(self) -> int | None:
        return last_step(self.config.train, self.state.progress, self.epoch_steps, self.state.plan)

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def epochs_at(self, step: int) -> float:
        done, epoch, batch = self.state.progress
        return epoch + (batch + step - done) / self.epoch_steps

    def time_left(self) -> str:
        """The time to the end of the run, and to the pause at `train.max_minutes` before it."""
        left, parts = math.inf, []
        if self.planner.step_seconds and (last := self.last_step):
            left = self.planner.seconds_between(self.state.progress.step, last, self.config)
            parts.append(f"{format_duration(max(0, left))} left")
        if (pause := self.deadline - time.monotonic()) < left:
            parts.append(f"pause in {format_duration(max(0, pause))}")
        return ", ".join(parts)

    def run(self) -> str:
        """Return what stopped the run."""
        folder, dist, start = self.setup.folder, self.state.dist, self.state.progress
        log.info("Steps in an epoch: %d. Watch: tensorboard --logdir %s", self.epoch_steps, folder)
        if (last := self.last_step) and not self.config.train.budget_minutes:
            log.info("The run ends at step %d, after %.1f epochs.", last, self.epochs_at(last))
        workers = count_workers(self.config.train, dist.device)
        batches = load_batches(self.dataset, self.sampler, start, dist.device, workers)
        if self.sampler.shapes:
            self.run_trials()
        bar = progress_bar(estimate=False)
        task = bar.add_task("Training", total=last, completed=start.step, note="")
        with catch_stop_signals() as signal, closing(batches), ExitStack() as stack:
            stack.enter_context(self.checkpointer.running())
            if dist.is_main:
                self.logger = MetricsLogger(folder, self.config, start.step)
                stack.enter_context(closing(self.logger))
                stack.enter_context(bar)
            while True:
                self.checkpointer.writer.check()
                with self.checkpointer.saving_on_failure():
                    if self.logger is not None:
                        self.logger.check()
                    batch, indices = next(batches)
                metrics = self.step(batch, indices)
                reason = self.reason_to_stop(signal)
                done, note = indices.after.step, self.time_left()
                bar.update(task, completed=done, total=self.last_step, note=note)
                self.log_save_validate(metrics, reason, signal)
                if reason is not None:
                    return reason

    def reason_to_stop(self, signal: Event) -> str | None:
        """All ranks give the same answer. The plan is reviewed first, if that is due."""
        dist, step = self.state.dist, self.state.progress.step
        is_slower = step == self.config.schedule.waveform_adversarial_start + 1
        is_due = self.planner.is_due(step, has_new_speed=is_slower) and dist.is_main
        is_signalled, is_late, is_due = dist.any(signal.is_set(), self.is_out_of_time, is_due)
        if is_due:
            with self.checkpointer.saving_on_failure():
                self.review_plan()
        if is_signalled:
            return SIGNAL
        limit = reached_limit(self.config.train, self.state.progress, self.state.plan)
        return limit or (PAUSE if is_late else None)

    def run_trials(self) -> None:
        with self.throughput.paused(), die_on_stop_signals():
            started = time.monotonic()
            batches = map(self.dataset.collate, self.sampler.trial_draws())
            run_trials(self.state, [batch.to(self.state.dist.device) for batch in batches])
            log.info("The trials took %.0f s.", time.monotonic() - started)

    def step(self, batch: Batch, indices: BatchIndices) -> Metrics:
        metrics = train_step(self.state, batch)
        self.state.progress = indices.after
        self.monitor.add(indices, metrics)
        self.throughput.count(batch.frame_lengths)
        return metrics

    def review_plan(self) -> None:
        """Say how long the run will take. With a budget, also fit the run to the time left."""
        state, planner, step = self.state, self.planner, self.state.progress.step
        planner.mark(step)
        is_news = len(planner.marks) == 2
        if self.config.train.budget_minutes:
            before = self.last_step
            state.plan = state.dist.broadcast(planner.review(self.config, state.plan))
            if (last := self.last_step) and (last != before or is_news):
                state.config, is_news = fitted(self.config, last, done=step), True
            self.store_plan()
        if is_news and (last := self.last_step) and last > step:
            log.info(
                "At %.2f steps/s, the plan is to end at step %d, after %.1f epochs, in about %s.",
                *(1 / planner.step_seconds, last, self.epochs_at(last)),
                format_duration(planner.seconds_between(step, last, self.config)),
            )

    def store_plan(self) -> None:
        if self.state.plan is not None and self.state.dist.is_main:
            spent = {"spent_minutes": self.planner.spent / 60}
            self.state.plan = self.state.plan.model_copy(update=spent)
            write_plan(self.setup.folder, self.state.plan, self.config)

    def log_save_validate(self, metrics: Metrics, reason: str | None, signal: Event) -> None:
        """Do whichever of the three is due. Saving comes before validation, which may fail."""
        train, step, last = self.config.train, self.state.progress.step, reason is not None
        validating = (last or step % train.eval_interval == 0) and reason != SIGNAL
        saving = last or step % train.save_interval == 0 or (validating and bool(train.keep_best))
        logging_due = last or validating or step % train.log_interval == 0
        if logging_due or saving or self.monitor.is_due:
            self.monitor.check()
        with self.checkpointer.saving_on_failure():
            if logging_due:
                self.log(metrics)
            if saving and self.logger is not None:
                self.store_plan()
                self.logger.flush()
        if saving:
            with self.throughput.paused():
                self.checkpointer.save(last=last)
        if validating:
            with (
                self.throughput.paused(),
                self.planner.timing_validation(),
                self.checkpointer.saving_on_failure(),
            ):
                self.checkpointer.writer.wait()
                self.validate(signal.is_set)
        if saving or validating:
            release_freed_memory()
            self.state.dist.barrier()  # the other ranks wait here, because NCCL would time out

    def log(self, metrics: Metrics) -> None:
        state, (step, epoch, _) = self.state, self.state.progress
        values = torch.stack([value.float() for value in metrics.values()]).tolist()
        means = map(fmean, zip(*state.dist.gather(values), strict=True))
        row = {"epoch": epoch, **dict(zip(metrics, means, strict=True))}
        if not all(map(math.isfinite, row.values())):
            state.require_healthy()
        row |= self.throughput.read(state.dist.size) | {"skipped_steps": self.monitor.total}
        row["schedule/learning_rate"] = state.synthesizer.optimizer.param_groups[0]["lr"]
        mas = mas_options(self.config.alignment, step - 1)
        row |= {f"schedule/alignment_{name}": value for name, value in mas._asdict().items()}
        if state.scaler.is_enabled():
            row["schedule/loss_scale"] = state.scaler.get_scale()
        if self.logger is not None:
            self.logger.add_metrics(step, row)
            log_step(step, self.last_step, row, self.time_left())

    def validate(self, stopping: StopCheck) -> None:
        """A stop signal ends the validation at the next clip, and then nothing is logged."""
        state, setup = self.state, self.setup
        with wrap_memory_errors(VALIDATION_MEMORY_HINT), state.ema_weights():
            metrics, samples = validate(state, setup, stopping)
            if self.logger is None or not metrics:
                return
            test_waves = {}
            if metrics.get("val/length_ratio", 1) <= MAX_LENGTH_RATIO:
                try:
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
        log_validation(metrics)
        self.checkpointer.add_validation(metrics)


def _make_sampler(setup: RunSetup, state: State) -> BucketSampler:
    train, dist, clips = state.config.train, state.dist, setup.train.clips
    # The CPU raises no error when memory runs out, and gains nothing from fixed shapes.
    has_fixed_shapes = dist.device.type == "cuda" or state.has_fast_path
    sampler = BucketSampler(
        clips.frame_counts(),
        train,
        repeats=speaker_repeats(setup.train.speakers(), train.min_speaker_share),
        symbols=clips.symbol_counts() if has_fixed_shapes else None,
        piece_frames=setup.audio_only.clips.frame_counts(),
        rank=dist.rank,
        ranks=dist.size,
    )
    if sampler.shapes:
        padding = 100 * sampler.padding_share(state.progress.epoch)
        log.info("Batches have %d shapes, and %.1f%% padding.", len(sampler.shapes), padding)
    return sampler


def _fit_posterior(fit: PosteriorFit, dist: DistContext, deadline: float) -> bool:
    """Only the main rank fits it, because that is brief. Return whether training may start."""
    with catch_stop_signals() as signal, wrap_memory_errors("Lower finetune.posterior_steps"):

        def should_stop() -> bool:
            return signal.is_set() or time.monotonic() >= deadline

        unfinished = dist.is_main and not fit.run(should_stop)
        if any(dist.any(unfinished, signal.is_set())):
            return False
    fit.load_result()
    return True
