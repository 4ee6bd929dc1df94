"""1-D convolutions that a CPU trains on channels-last memory, two to three times as fast.

They take and return [B, C, T], as torch's own layers do. A network should use only one of the two
kinds, because a sum of two layouts is slow. Networks with dropout keep torch's layers, because the
layout decides which values are dropped, and a stored run must resume as it would have.
"""

from torch import Tensor, nn
from torch.nn import functional as F


class Conv1d(nn.Conv1d):
    def forward(self, input: Tensor) -> Tensor:
        if not self.training or input.device.type != "cpu":
            return super().forward(input)
        if self.kernel_size == (1,):
            return F.linear(input.mT.contiguous(), self.weight[:, :, 0], self.bias).mT
        shape = (1, self.stride[0]), (0, int(self.padding[0])), (1, self.dilation[0])
        return _from_image(F.conv2d(_as_image(input), self.weight[:, :, None], self.bias, *shape))


class ConvTranspose1d(nn.ConvTranspose1d):
    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not self.training or input.device.type != "cpu":
            return super().forward(input, output_size)
        shape = (1, self.stride[0]), (0, int(self.padding[0])), (0, self.output_padding[0])
        weight = self.weight[:, :, None]
        return _from_image(F.conv_transpose2d(_as_image(input), weight, self.bias, *shape))


def conv(inputs: int, outputs: int, kernel_size: int = 1, dilation: int = 1) -> Conv1d:
    """A convolution that keeps the length."""
    return Conv1d(
        inputs, outputs, kernel_size, dilation=dilation, padding=dilation * (kernel_size // 2)
    )


def _as_image(hidden: Tensor) -> Tensor:
    """[B, C, T] -> [B, C, 1, T], without a copy if the channels are last already."""
    return hidden.mT.contiguous()[:, None].permute(0, 3, 1, 2)


def _from_image(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1).mT
