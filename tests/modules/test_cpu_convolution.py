import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from sifivits.modules.cpu_convolution import convolve
from sifivits.modules.wavenet import WaveNet


@pytest.mark.parametrize(("size", "stride"), [(5, 1), (5, 3), (3, 1), (1, 1)])
@pytest.mark.parametrize("length", [1, 3, 4, 5, 18])
def test_outputs_and_gradients_equal_the_built_in_convolution(size, stride, length):
    torch.manual_seed(0)
    layer = nn.Conv1d(6, 10, size, stride, size // 2)
    hidden = torch.randn(3, length, 6, requires_grad=True)
    results = [
        (output, torch.autograd.grad(output.sin().sum(), [hidden, *layer.parameters()]))
        for output in (convolve(layer, hidden), layer(hidden.mT).mT)
    ]
    torch.testing.assert_close(*results, atol=5e-5, rtol=0)


def test_a_wide_wavenet_trains_with_fewer_operations_and_the_same_result():
    torch.manual_seed(0)
    network = WaveNet(channels=128, layers=2, kernel_size=5, speaker_channels=4)
    inputs = (torch.randn(2, 128, 200), torch.ones(2, 1, 200), torch.randn(2, 4, 1))
    outputs, operations = [], []
    for training in (True, False):
        with FlopCounterMode(display=False) as counter:
            outputs.append(network.train(training)(*inputs))
        operations.append(counter.get_total_flops())
    torch.testing.assert_close(*outputs)
    assert operations[0] < 0.6 * operations[1]


@pytest.mark.parametrize(("size", "stride"), [(5, 1), (5, 3), (3, 1)])
def test_bf16_stays_close_to_the_built_in_convolution(size, stride):
    torch.manual_seed(0)
    layer = nn.Conv1d(6, 10, size, stride, size // 2)
    hidden = torch.randn(3, 18, 6)
    with torch.autocast("cpu", torch.bfloat16):
        output = convolve(layer, hidden)
    assert output.dtype == torch.bfloat16
    torch.testing.assert_close(output.float(), layer(hidden.mT).mT, atol=0.02, rtol=0)
