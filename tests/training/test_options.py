import json

import numpy as np
import torch
import wandb
from helpers import (
    NO_RANDOMNESS,
    assert_same_set,
    gradients_of,
    load,
    metrics_of,
)
from torch.utils._python_dispatch import TorchDispatchMode

from sifivits import Voice
from sifivits.cli import main
from sifivits.commons import Noise
from sifivits.data_utils.sampler import BucketSampler, TrainProgress
from sifivits.training import accumulation
from sifivits.training.accumulation import MicroBatch
from sifivits.training.optim.schedules import learning_rate

NO_MUON = "optimizer.muon_learning_rate=null"


def test_the_waveform_discriminator_has_its_own_rate_and_shares_the_rest(project):
    state, batch = project.state_and_batch(
        "optimizer.D.learning_rate=0.1", "optimizer.weight_decay=1"
    )
    weight = state.waveform_discriminator.parameters[-1]
    twin = weight.detach().clone().requires_grad_()
    optimizer = torch.optim.AdamW([twin], lr=0.1, betas=(0.8, 0.99), eps=1e-9, weight_decay=1)
    for _ in range(8):
        MicroBatch(batch).update(state, state.waveform_discriminator, weight.sin().sum())
        optimizer.zero_grad()
        twin.sin().sum().backward()
        optimizer.step()
    torch.testing.assert_close(weight, twin)
    assert state.duration_discriminator.optimizer.config.muon_learning_rate is None
    assert state.duration_discriminator.config.learning_rate == 2e-4


def test_each_network_warms_up_from_its_own_first_step(project):
    config = project.config(
        *("optimizer.learning_rate=1", "schedule.warmup_steps=2"),
        *("schedule.waveform_adversarial_start=1", "schedule.duration_adversarial_start=2"),
    )
    positions = [TrainProgress(step) for step in range(4)]
    rates = {n: [learning_rate(config, at, n) for at in positions] for n in ("G", "D", "DUR")}
    assert rates == {"G": [0.5, 1, 1, 1], "D": [0, 0.5, 1, 1], "DUR": [0, 0, 0.5, 1]}


def test_accumulated_batches_equal_one_large_one(project, monkeypatch):
    monkeypatch.setattr(accumulation, "Noise", lambda: Noise(0))
    clips = np.argsort(project.setup().train.clips.frame_counts())[[0, 1, 9, 10]].tolist()
    whole = gradients_of(*project.state_and_batch(*NO_RANDOMNESS, clips=clips))
    parts = gradients_of(
        *project.state_and_batch(*NO_RANDOMNESS, "train.accumulation=2", clips=clips)
    )
    torch.testing.assert_close(parts, whole, rtol=1e-3, atol=1e-4)


def test_accumulation_multiplies_the_batch_but_not_the_budget(project):
    config = project.config("train.accumulation=2", "train.max_batch_frames=300").train
    sampler = BucketSampler([100] * 100 + [150] * 100, config, ranks=2)
    # Padded to 104 and 152 frames, two clips and one clip fit into each of four micro-batches.
    sizes = {(sampler.frames[batch].max(), len(batch)) for batch in sampler.epoch(0)}
    assert sizes == {(100, 8), (100, 4), (150, 4)}  # four short clips are left over


def test_every_option_together_resumes_exactly_and_speaks_with_the_average(project, tmp_path):
    settings = [NO_MUON, "train.average_decay=0.15", "shifted_targets.share=0.5"]
    settings += ["train.accumulation=2", "train.deterministic=true", "train.save_interval=1"]
    unbroken = project.train(*settings, "train.max_steps=3", name="unbroken")
    project.train(*settings)
    run = project.train(*settings, "train.max_steps=3")
    assert_same_set(run, unbroken, 3)

    saved, key = [load(run, "G", each) for each in (1, 2, 3)], "embeddings.speakers.weight"
    first, second, third = (each["model"][key] for each in saved)
    expected = 0.15 * (0.1 * first + 0.9 * second) + 0.85 * third
    torch.testing.assert_close(saved[2]["average"][key], expected, rtol=0, atol=1e-6)
    assert not torch.equal(saved[2]["average"][key], third)
    torch.testing.assert_close(
        saved[2]["average"], load(unbroken, "G", 3)["average"], rtol=0, atol=0
    )
    assert main(["export", str(run), "-o", str(tmp_path / "a.pth")]) == 0
    for path in (run, tmp_path / "a.pth"):
        spoken_with = Voice.load(path)._backend.synthesizer.state_dict()
        torch.testing.assert_close(spoken_with, saved[2]["average"], rtol=0, atol=0)


def test_deterministic_mode_avoids_what_cuda_cannot_repeat_and_changes_no_result(project):
    def step_with(*settings):
        names = set()

        class Watch(TorchDispatchMode):
            def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
                names.add(operator.__name__)
                return operator(*args, **(kwargs or {}))

        state, batch = project.state_and_batch(*settings)
        with Watch():
            gradients = gradients_of(state, batch)
        return gradients, {name for name in names if "reflection" in name and "backward" in name}

    (expected, usual), (found, strict) = step_with(), step_with("train.deterministic=true")
    assert torch.are_deterministic_algorithms_enabled()
    assert usual
    assert not strict
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


def test_weights_and_biases_gets_the_records_of_one_run_offline(project, tmp_path, monkeypatch):
    folders = {f"WANDB_{kind}_DIR": str(tmp_path) for kind in ("CONFIG", "CACHE", "DATA")}
    for name, value in (
        folders | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    ).items():
        monkeypatch.setenv(name, value)
    try:
        for steps in (1, 2):
            run = project.train(
                "run.wandb_project=a", "train.eval_samples=1", f"train.max_steps={steps}"
            )
    finally:
        wandb.teardown()
    logs = sorted(run.glob("wandb/offline-run-*/*.wandb"))
    assert {log.name for log in logs} == {f"run-{(run / 'wandb/run_id').read_text('utf-8')}.wandb"}
    mel = metrics_of(run)[-1]["val/mel"]
    assert json.dumps(mel).encode() in b"".join(log.read_bytes() for log in logs)
    assert {path.suffix for path in run.glob("wandb/offline-run-*/files/media/**/*.*")} == {
        ".png",
        ".wav",
    }
