import copy
from unittest.mock import patch

import pytest
import torch
from torch import nn

from sifivits.config.schema import OptimizerConfig
from sifivits.training import state
from sifivits.training.optim.optimizer import MOMENTUM, MuonWithAdamW

FAST = OptimizerConfig(learning_rate=0.1, muon_learning_rate=0.1)


def test_it_equals_torchs_muon_on_matrices_and_adamw_on_the_rest():
    torch.manual_seed(0)
    layers = [nn.Linear(20, 48), nn.Linear(48, 20), nn.Linear(48, 20), nn.Linear(20, 2)]
    ours = nn.ModuleList([*layers, nn.Embedding(20, 20)])
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours)
    config = OptimizerConfig(learning_rate=0.01, muon_learning_rate=0.03, weight_decay=2)
    matrices = [layer.weight for layer in theirs[:3]]
    others = [p for p in theirs.parameters() if p not in set(matrices)]
    optimizers = [
        MuonWithAdamW(ours, config),
        torch.optim.Muon(matrices, 0.03, 2, MOMENTUM, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, 0.01, config.betas, config.eps, 2),
    ]
    for _ in range(4):
        for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimizer in optimizers:
            optimizer.step()
    for one, other, first in zip(
        *(each.parameters() for each in (ours, theirs, start)), strict=True
    ):
        assert (one - other).norm() < 0.03 * (other - first).norm()  # torch's works in bf16


def test_without_muon_it_is_exactly_torchs_adamw():
    ours = nn.Sequential(nn.Linear(20, 48), nn.Linear(48, 20), nn.Linear(20, 20))
    theirs, config = copy.deepcopy(ours), OptimizerConfig(muon_learning_rate=None)
    settings = config.learning_rate, config.betas, config.eps, config.weight_decay
    reference = torch.optim.AdamW(theirs.parameters(), *settings, fused=True)
    inputs = torch.randn(3, 4, 20)
    for network, optimizer in [(ours, MuonWithAdamW(ours, config)), (theirs, reference)]:
        for batch in inputs:
            network[:2](batch).square().sum().backward()  # the last layer gets no gradient
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


def test_a_convolution_is_a_matrix_of_its_outputs():
    convolution, linear = nn.Conv1d(8, 32, 3, bias=False), nn.Linear(24, 32, bias=False)
    linear.weight.data = convolution.weight.data.flatten(1).clone()
    gradient = torch.randn(32, 24)
    for layer in (convolution, linear):
        layer.weight.grad = gradient.view_as(layer.weight)
        MuonWithAdamW(layer, FAST).step()
    torch.testing.assert_close(convolution.weight.flatten(1), linear.weight)


def test_the_size_of_the_batches_does_not_change_the_update(monkeypatch):
    results = []
    for elements in (1, 2 * 20 * 24, 2**20):
        monkeypatch.setattr("sifivits.training.optim.optimizer.CPU_BATCH_ELEMENTS", elements)
        torch.manual_seed(0)
        layers = nn.ModuleList(nn.Linear(20, 24) for _ in range(3))
        for weight in layers.parameters():
            weight.grad = torch.randn_like(weight)
        MuonWithAdamW(layers, FAST).step()
        results.append(layers.state_dict())
    torch.testing.assert_close(results[:2], results[1:])


@pytest.mark.parametrize(("precision", "in_bf16"), [("fp32", False), ("auto", True)])
def test_muon_obeys_the_precision(project, precision, in_bf16):
    settings = f"train.precision={precision}", "optimizer.muon_learning_rate=1e-3"
    with patch.object(state, "has_bf16", return_value=True):
        assert project.state_and_batch(*settings)[0].synthesizer.optimizer.in_bf16 == in_bf16
