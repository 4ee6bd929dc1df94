"""Several ranks, launchers and signals, in real processes."""

import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from helpers import ROOT, SCRIPT, assert_same_set, checkpoint_names, load, metrics_of, run_command

from sifivits.training import loop
from sifivits.training.validation import validate
from sifivits.training.world import World, joined_world


def train_and_keep_weights(rank, plan, meeting):
    with joined_world(rank=rank, size=2, local_rank=rank, meeting=meeting) as world:
        state = loop.run(plan, world)
        weights = {name: learner.network.state_dict() for name, learner in state.learners.items()}
        torch.save({"weights": weights, "seed": torch.initial_seed()}, plan.folder / f"{rank}.pt")


def test_two_ranks_train_validate_and_save_with_equal_weights(project, filelist, tmp_path):
    plan = project.plan("train.max_steps=5", f"data.val={filelist}", "train.eval_samples=1")
    torch.multiprocessing.spawn(train_and_keep_weights, (plan, (tmp_path / "meet").as_uri()), 2)
    first, second = (torch.load(plan.folder / f"{rank}.pt", weights_only=True) for rank in (0, 1))
    assert first["seed"] != second["seed"]
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    for name, weights in second["weights"].items():
        torch.testing.assert_close(load(plan.folder, name, 5)["model"], weights, rtol=0, atol=0)

    rows = metrics_of(plan.folder)
    assert [row["step"] for row in rows] == [1, 2, 3, 4, 5]
    assert len(list(plan.folder.glob("events.*"))) == 1
    alone = loop.starting_state(plan, World(torch.device("cpu")))
    alone.synthesizer.network.load_state_dict(first["weights"]["G"])
    figures, _ = validate(alone, plan.val)
    assert {name: rows[-1][name] for name in figures} == pytest.approx(figures, rel=1e-4)


def interrupt(project, send, *overrides):
    """Start an endless run, signal it once it has logged, and return the step that it saved."""
    command = [*SCRIPT, *project.arguments("train.max_steps=null", *overrides)]
    metrics = project.root / "run" / "metrics.jsonl"
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + 300
            while not metrics.exists() and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
            send(process.pid)
            output = process.communicate(timeout=120)[1].decode()
        finally:
            process.kill()
    assert process.returncode == 0, output
    assert "by a signal" in output
    assert "Traceback" not in output
    step = metrics_of(metrics.parent)[-1]["step"]
    assert checkpoint_names(metrics.parent) == [f"{n}_{step}.pth" for n in ("DUR", "D", "G")]
    return step


def test_ctrl_c_saves_while_loader_workers_run(project):
    step = interrupt(project, lambda pid: os.killpg(pid, signal.SIGINT), "train.num_workers=1")
    unbroken = project.train(f"train.max_steps={step}", name="unbroken")
    assert_same_set(unbroken, project.root / "run", step)


def test_spawned_ranks_stop_on_sigterm_and_resume_to_equal_an_unbroken_torchrun(project):
    step = 2 + interrupt(project, lambda pid: os.kill(pid, signal.SIGTERM), "train.processes=2")
    settings = ["train.processes=2", f"train.max_steps={step}"]
    resumed = run_command(*SCRIPT, *project.arguments(*settings, "train.num_workers=1"))
    assert resumed.returncode == 0, resumed.stderr
    assert resumed.stderr.count("Device: CPU, 2 processes") == 1

    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    arguments = project.arguments(*settings, name="unbroken")
    unbroken = run_command(*torchrun, "--", ROOT / "train_tts_synthesizer.py", *arguments)
    assert unbroken.returncode == 0, unbroken.stderr
    assert_same_set(project.root / "unbroken", project.root / "run", step)


def test_mistake_found_by_a_spawned_rank_has_no_traceback(project, trained):
    wrong = [f"finetune.base={trained}", f"finetune.discriminator={trained}/DUR_2.pth"]
    result = run_command(*SCRIPT, *project.arguments("train.processes=2", *wrong))
    assert result.returncode == 2
    assert "none of its weights fit D" in result.stderr
    assert "Traceback" not in result.stderr
