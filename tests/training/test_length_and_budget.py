"""Schedules that follow the length of a run, its default length, and its budget."""

import json
import re
from functools import partial

import pytest
from helpers import TINY, assert_same_set, config_of, load, metrics_of

from sifivits import UserError
from sifivits.config.keys import settings_of
from sifivits.config.length import PHASES, fitted
from sifivits.config.parsing import read_tree
from sifivits.config.schema import RECIPE_NAMES
from sifivits.data_utils.sampler import TrainProgress
from sifivits.training import launch, loop
from sifivits.training.budget import Planner
from sifivits.training.loggers import console
from sifivits.training.optim.schedules import learning_rate, mas_options
from sifivits.training.run_config import load_launch_config
from sifivits.training.setup import set_up_run

PUBLISHED = ["22khz", "model.architecture=sifi_vits2"]


@pytest.mark.parametrize("recipe", [*([name] for name in RECIPE_NAMES), PUBLISHED])
@pytest.mark.parametrize("steps", [80, 20_000])
def test_every_recipe_ends_in_the_same_way_at_any_length(recipe, steps):
    config = config_of(*recipe, f"train.max_steps={steps}")
    for network in ("G", "D", "DUR"):
        rates = [learning_rate(config, TrainProgress(step), network) for step in range(steps)]
        peak, first = config.optimizer.of(network).learning_rate, next(filter(None, rates))
        assert max(rates) > (0.98 if network == "G" else 0.7) * peak  # the others start later
        assert first <= peak / config.schedule.warmup_steps * 1.001
        assert rates[-1] < 0.06 * peak
    assert all(settings_of(config)[key] <= steps / 3 for key in PHASES)
    assert mas_options(config.alignment, steps // 2).guide == 0
    assert 1 / (1 - config.train.average_decay) < steps / 4
    assert config.train.save_interval <= steps / 4


def test_values_of_the_user_win():
    config = config_of("cpu", "train.max_steps=80", "schedule.warmup_steps=70")
    assert fitted(config, 9000).schedule.warmup_steps == 70
    assert config_of("cpu", "train.average_decay=null").train.average_decay is None
    assert config_of(TINY, "train.budget_minutes=1").schedule.name == "cosine"
    own_decay = config_of(TINY, "train.budget_minutes=1", "schedule.epoch_decay=0.9")
    assert own_decay.schedule.name == "exponential"
    early = config_of("cpu", "train.max_steps=80", "schedule.steps=3600")
    assert early.schedule.waveform_adversarial_start == 300


def test_a_discriminator_that_has_started_stays_on():
    config = fitted(config_of("cpu", "train.max_steps=900"), 90_000, done=200)
    starts = config.schedule.waveform_adversarial_start, config.schedule.duration_adversarial_start
    assert starts == (150, 4000)


def test_the_default_length_follows_the_corpus_and_the_ranks(filelist, tmp_path, monkeypatch):
    monkeypatch.setattr("sifivits.config.length.MIN_DEFAULT_STEPS", 10)

    def end(*overrides, ranks=1):
        reading = [f"data.train={filelist}", "data.frontend=chars", "data.val_clips=1"]
        settings = [*reading, f"run.root={tmp_path}", "train.batch_size=1", *overrides]
        config = set_up_run(load_launch_config("22khz", settings, "run"), ranks).config
        assert config.train.default_epochs is None  # so that another launch does not divide again
        return config.train.max_steps, config.schedule.steps

    assert end() == (2750, 2750)  # 250 epochs of 11 clips
    assert end(ranks=2) == (1500, 1500)
    assert end("train.max_steps=7000", ranks=2) == (7000, 7000)
    assert end("train.max_epochs=3") == (100_000, 33)


class Machine:
    """A clock that only steps move, so that a budget is tested without timing anything."""

    def __init__(self, monkeypatch, seconds_at, killed_at=None):
        self.now, self.seconds_at, self.killed_at = 0.0, seconds_at, killed_at
        step = loop.train_step

        def timed_step(state, batch):
            if state.progress.step == self.killed_at:
                self.killed_at = None
                raise SystemExit
            self.now += self.seconds_at(state.progress.step)
            return step(state, batch)

        def planner(*arguments, **options):
            return Planner(*arguments, **options | {"started": self.now, "clock": lambda: self.now})

        monkeypatch.setattr(loop, "train_step", timed_step)
        monkeypatch.setattr(loop, "Planner", planner)
        monkeypatch.setattr(loop, "synthesis_metrics", lambda *_: {})


@pytest.fixture
def train(project, tmp_path):
    """The tiny model without a last step."""
    tiny = read_tree(TINY)
    del tiny["train"]["max_steps"]
    (path := tmp_path / "budget.json").write_text(json.dumps(tiny), encoding="utf-8")

    def train(*overrides, name="run"):
        launch.train(load_launch_config(str(path), [*project.settings, *overrides], name))
        return project.root / name

    return partial(train, "train.batch_size=1")


def assert_complete(run):
    rows = [row for row in metrics_of(run) if "schedule/learning_rate" in row]
    assert [row["step"] for row in rows] == list(range(1, len(rows) + 1))
    rates = [row["schedule/learning_rate"] for row in rows]
    assert rates[-1] < 0.1 * max(rates)
    assert rates[(peak := rates.index(max(rates))) :] == sorted(rates[peak:], reverse=True)
    for name in ("loss/discriminator", "loss/duration_discriminator"):
        assert sum(name in row for row in rows) > len(rows) / 2


@pytest.mark.parametrize("later_seconds", [15, 45, 7])
def test_a_run_is_complete_at_its_budget_even_if_its_speed_changes(
    train, monkeypatch, caplog, later_seconds
):
    machine = Machine(monkeypatch, lambda step: 15 if step < 25 else later_seconds)
    assert_complete(train("train.budget_minutes=10"))
    assert machine.now == pytest.approx(600, rel=0.1)
    planned = set(re.findall(r"the plan is to end at step (\d+)", caplog.text))
    assert (len(planned) > 1) == (later_seconds != 15)
    assert "by train.budget_minutes" in caplog.text


def test_the_time_left_is_that_of_the_plan(train, monkeypatch, caplog):
    """Steps get slower, and validations take a fifth of the time."""
    machine, validate = Machine(monkeypatch, lambda step: 10 if step < 8 else 20), loop.validate
    times = {}

    def slow_validation(*arguments):
        machine.now += 40
        return validate(*arguments)

    def log_step(step, *arguments):
        times[step] = machine.now
        console.log_step(step, *arguments)

    monkeypatch.setattr(loop, "validate", slow_validation)
    monkeypatch.setattr(loop, "log_step", log_step)
    train("train.budget_minutes=15", "train.eval_interval=8")
    pairs = re.findall(r"in about ([\d:]+)\.\n.*  ([\d:]+) left", caplog.text)
    assert len(pairs) > 1
    assert all(planned == shown for planned, shown in pairs)
    lines = re.findall(r"step (2\d)/.* 0:(\d+):(\d+) left", caplog.text)
    ends = [times[int(step)] + 60 * int(minutes) + int(seconds) for step, minutes, seconds in lines]
    assert ends == pytest.approx([machine.now] * 10, rel=0.07)


def test_a_run_that_ends_at_its_pause_is_finished(project, caplog):
    project.train("train.max_steps=1", "train.max_minutes=1e-6")
    assert "by train.max_steps" in caplog.text
    assert "not finished" not in caplog.text


def test_a_paused_run_resumes_exactly_by_its_plan(train, monkeypatch, caplog):
    machine = Machine(monkeypatch, lambda _: 20)
    unbroken = train("train.budget_minutes=10", name="unbroken")
    last = metrics_of(unbroken)[-1]["step"]
    machine.now = 0
    with monkeypatch.context() as patch:
        patch.setattr(loop.Loop, "is_out_of_time", property(lambda _: machine.now >= 280))
        train("train.budget_minutes=10")
    assert_same_set(unbroken, run := train(), last)
    train()
    assert "already reached train.budget_minutes" in caplog.text
    assert metrics_of(run)[-1]["step"] == last


def test_a_killed_run_uses_only_the_rest_of_its_budget(train, monkeypatch):
    machine = Machine(monkeypatch, lambda _: 15, killed_at=19)
    with pytest.raises(SystemExit):
        train("train.budget_minutes=10")
    run = train()
    assert_complete(run)
    assert machine.now == pytest.approx(600, rel=0.1)
    assert metrics_of(run)[-1]["step"] < 33  # the steps after the checkpoint were paid for twice

    train("train.budget_minutes=15")
    assert machine.now == pytest.approx(900, rel=0.1)
    last = metrics_of(run)[-1]["step"]
    assert load(run, "G", last)["config"]["schedule"]["steps"] == last
    (run / "plan.json").write_text("{", encoding="utf-8")
    with pytest.raises(UserError, match=r"plan\.json: .*Remove it"):
        train("train.budget_minutes=20")


def test_a_step_limit_ends_a_budgeted_run_with_its_schedule(train, monkeypatch):
    Machine(monkeypatch, lambda _: 1)
    run = train("train.budget_minutes=10", "train.max_steps=15")
    assert_complete(run)
    assert metrics_of(run)[-1]["step"] == 15


@pytest.mark.parametrize(
    ("first", "second", "end"),
    [
        (["train.budget_minutes=10", "train.max_steps=8"], "train.max_steps=20", 20),
        (["train.budget_minutes=10", "train.max_epochs=1"], "train.max_epochs=2", 22),
    ],
)
def test_raising_a_limit_stretches_the_cosine(train, monkeypatch, first, second, end):
    Machine(monkeypatch, lambda _: 1)
    done = metrics_of(train(*first))[-1]["step"]
    rates = [row["schedule/learning_rate"] for row in metrics_of(train(second))]
    assert len(rates) == end
    assert rates[done] > 4 * max(rates[done - 1], rates[-1])


def test_a_slow_start_leaves_half_of_the_budget(train, monkeypatch, caplog):
    machine = Machine(monkeypatch, lambda step: 20 if step else 700)
    run = train("train.budget_minutes=10")
    assert machine.now == pytest.approx(700 + 300, abs=60)
    assert_complete(run)
    with pytest.raises(UserError, match="has already used"):
        train("train.budget_minutes=2")
    train("train.budget_minutes=null")
    assert "already reached train.max_steps" in caplog.text
