import pytest
import torch

from sifivits.modules.channels_last import Conv1d, ConvTranspose1d, conv


@pytest.mark.parametrize(
    "layer",
    [
        conv(3, 4),
        conv(3, 4, 5, dilation=2),
        Conv1d(3, 4, 8, 4, padding=3),
        ConvTranspose1d(3, 4, 6, 3, 2, output_padding=1),
    ],
    ids=repr,
)
def test_the_layout_for_training_gives_the_plain_result_and_gradients(layer):
    hidden, results = torch.randn(2, 3, 16, requires_grad=True), []
    for is_training in (True, False):
        output = layer.train(is_training)(hidden)
        results.append([output, *torch.autograd.grad(output.sin().sum(), [hidden, layer.weight])])
    torch.testing.assert_close(*results)
    assert results[0][0].mT.is_contiguous()
