"""The time of a run: its speed, the time that is left, and how many steps fit in a budget."""

import logging
import math
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from pydantic import BaseModel

from sifivits.checkpoint.files import StateDict
from sifivits.config.keys import settings_of
from sifivits.config.schema import Config
from sifivits.utils.files import read_json, write_json

log = logging.getLogger(__name__)

PLAN_FILE = "plan.json"
FIRST_TIMED_STEPS = 5  # after a step that is not timed, because it allocates memory
REVIEW_SHARE, MAX_REVIEW_SECONDS, TIMED_REVIEWS = 0.02, 30.0, 8
# A plan stands while its end is off by less than either share: of the budget, or of the time left.
BUDGET_TOLERANCE, REMAINING_TOLERANCE = 0.02, 0.05
# These stand in for a validation until one is timed.
VALIDATION_SECONDS, MAX_VALIDATION_SHARE = 20.0, 0.1
MIN_STEPS_LEFT, MAX_STEPS = 2, 10**9  # two, so that the last update has a low learning rate
MAX_OVERRUN_SHARE = 0.04
MAX_START_SHARE = 0.5  # a long preparation must leave time for training


class Plan(BaseModel, frozen=True):
    steps: int  # at which the budget is used up
    budget_minutes: float
    spent_minutes: float
    # The step of the last correction, and the share of the cosine that was done by then. The rest
    # of the cosine is spread over the remaining steps, so that the learning rate does not jump.
    corrected_step: int = 0
    corrected_share: float = 0.0

    def cosine_share(self, step: int, end: int) -> float:
        rest = (step - self.corrected_step) / max(1, end - self.corrected_step)
        return min(1, self.corrected_share + (1 - self.corrected_share) * rest)


class Planner:
    """Times one launch. Only the main rank's figures count, and the other ranks take its plan."""

    def __init__(
        self,
        budget_minutes: float | None,
        *,
        spent_minutes: float,
        started: float,
        device: torch.device,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`started` is the clock's time at the launch, so that the budget includes the start."""
        self.budget = 60 * (budget_minutes or math.inf)
        self.device, self.clock, self.origin = device, clock, started - 60 * spent_minutes
        self.validation_seconds = min(VALIDATION_SECONDS, MAX_VALIDATION_SHARE * self.budget)
        self.validating = 0.0  # the seconds of all validations
        self.marks = deque[tuple[int, float]](maxlen=TIMED_REVIEWS)  # steps, and training seconds
        self.step_seconds = 0.0  # between the marks. It is 0 until the first steps are timed

    @property
    def spent(self) -> float:
        return self.clock() - self.origin

    @property
    def seconds_left(self) -> float:
        return self.budget - self.spent

    def spare_seconds(self) -> float:
        """The time that optional work may take. The plan is corrected for it if enough is left."""
        return self.seconds_left + self.budget * MAX_OVERRUN_SHARE

    def is_due(self, step: int, *, has_new_speed: bool) -> bool:
        """Call this after each step, to learn whether the plan needs a review."""
        if step == 1 and (excess := self.spent - MAX_START_SHARE * self.budget) > 0:
            log.info("The start took over half of the budget. Training gets the other half.")
            self.origin += excess
        if has_new_speed or not self.marks:
            self.marks.clear()
            self.mark(step)
            return False
        if len(self.marks) == 1:
            return step >= self.marks[0][0] + FIRST_TIMED_STEPS or self.seconds_left < 0
        period = min(REVIEW_SHARE * self.budget, MAX_REVIEW_SECONDS)
        return self.clock() - self.validating >= self.marks[-1][1] + period

    def mark(self, step: int) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        self.marks.append((step, now := self.clock() - self.validating))
        first_step, first = self.marks[0]
        if step > first_step:
            self.step_seconds = max(now - first, 1e-6) / (step - first_step)

    @contextmanager
    def timing_validation(self) -> Iterator[None]:
        started = self.clock()
        yield
        self.validation_seconds = self.clock() - started
        self.validating += self.validation_seconds

    def seconds_between(self, step: int, end: int, config: Config) -> float:
        """The time from `step`, before any validation there, to the end of a run of `end` steps."""
        interval = config.train.eval_interval
        validations = 1 + (end - 1) // interval - (step - 1) // interval
        return (end - step) * self.step_seconds + validations * self.validation_seconds

    def review(self, config: Config, plan: Plan | None) -> Plan:
        """Return the plan at the last mark. It has new steps only if the old ones do not fit."""
        step, left = self.marks[-1][0], self.seconds_left
        record = {"budget_minutes": config.train.budget_minutes, "spent_minutes": self.spent / 60}
        if plan is not None and plan.budget_minutes == config.train.budget_minutes:
            tolerance = max(BUDGET_TOLERANCE * self.budget, REMAINING_TOLERANCE * left)
            error = abs(self.seconds_between(step, plan.steps, config) - left)
            if step >= plan.steps or error < tolerance:
                return plan.model_copy(update=record)
            if "schedule.steps" in config.schedule.fitted and (end := config.schedule.steps):
                record |= {"corrected_step": step, "corrected_share": plan.cosine_share(step, end)}
        ends = range(step + MIN_STEPS_LEFT, step + MIN_STEPS_LEFT + MAX_STEPS)
        fitting = bisect_right(ends, left, key=lambda end: self.seconds_between(step, end, config))
        return Plan.model_validate(record | {"steps": ends[max(0, fitting - 1)]})


def saved_plan(generator: StateDict) -> Plan | None:
    return Plan.model_validate(generator["plan"]) if "plan" in generator else None


def write_plan(folder: Path, plan: Plan, config: Config) -> None:
    """This is written more often than checkpoints, so that the time before a kill is counted."""
    values = settings_of(config)
    settings = {key: values[key] for key in config.schedule.fitted}
    write_json(folder / PLAN_FILE, plan.model_dump() | {"settings": settings})


def spent_minutes(folder: Path, saved: Plan | None) -> float:
    """How much of its budget a run has used, whose newest checkpoint has the plan `saved`."""
    if saved is None or not (path := folder / PLAN_FILE).exists():
        return saved.spent_minutes if saved else 0.0
    written = read_json(path, Plan, "Remove it, and the run uses the plan in its checkpoint.")
    return max(saved.spent_minutes, written.spent_minutes)
