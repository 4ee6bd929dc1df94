import pytest
import torch
from helpers import SCRIPT, metrics_of, run_command

from sifivits import Voice
from sifivits.modules.monotonic_alignment import search
from sifivits.training.step import train_step

pytestmark = pytest.mark.cuda


def test_search_equals_the_cpu_search():
    scores, frames, symbols = torch.randn(2, 90, 30), torch.tensor([90, 41]), torch.tensor([17, 30])
    found = search(scores.cuda(), frame_lengths=frames.cuda(), symbol_lengths=symbols.cuda())
    assert torch.equal(found.cpu(), search(scores, frame_lengths=frames, symbol_lengths=symbols))


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_step_never_waits_for_the_gpu(project, precision):
    state, batch = project.state_and_batch(f"train.precision={precision}", device="cuda")
    train_step(state, batch)  # the first one copies the mel filters over
    torch.cuda.set_sync_debug_mode("error")
    try:
        metrics = train_step(state, batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert metrics["loss/generator"].isfinite()


def test_every_gpu_trains_and_the_voice_speaks_on_one(project):
    result = run_command(
        *SCRIPT, *project.arguments("train.processes=auto", "train.precision=auto")
    )
    assert result.returncode == 0, result.stderr
    assert metrics_of(project.root / "run")[-1]["val/mel"] > 0
    assert Voice.load(project.root / "run", device="cuda").say("ma").seconds > 0
