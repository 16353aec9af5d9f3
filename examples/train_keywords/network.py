"""A TC-ResNet: a residual network that convolves along time, with the MFCCs as channels.

Tensors are [windows, frames, channels] and kernels [outputs, frames, inputs], as in TFLite.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from features import COEFFICIENTS

WIDTHS = (48, 56, 72, 96)
KERNEL = 5
POOL = 3

# Digital silence has a first coefficient of -247, but all audible sound lies in this range.
# Ignoring the rest makes the steps of the int8 input three times finer.
INPUT_RANGE = (-64.0, 32.0)


def convolve(x: Tensor, kernel: Tensor) -> Tensor:
    """Convolves as one matrix product, which trains twice as fast as `conv1d` on a CPU.

    Both ends are padded alike. So does TFLite's SAME, as every kernel's size is odd.
    """
    size = kernel.shape[1]
    taps = torch.arange(x.shape[1])[:, None] + torch.arange(size)
    patches = nn.functional.pad(x, (0, 0, size // 2, size // 2)).index_select(1, taps.flatten())
    return patches.view(len(x), len(taps), -1) @ kernel.flatten(1).T


def halve(x: Tensor) -> Tensor:
    """Keeps every second frame, averaged with its neighbours, as TFLite's SAME pooling does for
    an odd number of frames: here 49, 25 and 13.

    With a bare stride, the scores of a doubtful word swing between 0 and 1 from frame to frame.
    """
    frames = torch.arange(x.shape[1])
    near = (frames[::2, None] - frames).abs() <= POOL // 2
    return (near / near.sum(dim=1, keepdim=True)).expand(len(x), -1, -1) @ x


class Rescale(nn.Module):
    """Brings each coefficient's useful range to 0..6, and clamps it there."""

    def __init__(self) -> None:
        super().__init__()
        low, high = torch.tensor([INPUT_RANGE, (-16, 16), *[(-10, 10)] * (COEFFICIENTS - 2)]).T
        self.kernel = torch.diag(6 / (high - low))[:, None, :]
        self.bias = -6 * low / (high - low)

    def forward(self, x: Tensor) -> Tensor:
        return torch.clamp(convolve(x, self.kernel) + self.bias, 0, 6)


class Convolution(nn.Module):
    """A convolution along time, and its batch norm."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__()
        self.kernel = nn.Parameter(torch.randn(outputs, size, inputs) / (size * inputs) ** 0.5)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        y = convolve(x, self.kernel)
        normal: Tensor = self.norm(y.flatten(0, 1))
        return normal.view_as(y)

    def folded(self) -> tuple[Tensor, Tensor]:
        """The kernel and bias of one convolution that does the work of both layers."""
        assert self.norm.running_mean is not None and self.norm.running_var is not None
        gain = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        return self.kernel * gain[:, None, None], self.norm.bias - gain * self.norm.running_mean


class Block(nn.Module):
    """Halves the number of frames."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = Convolution(inputs, outputs, KERNEL)
        self.second = Convolution(outputs, outputs, KERNEL)
        self.shortcut = Convolution(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = halve(x)
        return torch.relu(self.second(self.first(x).relu()) + self.shortcut(x))


class Network(nn.Module):
    """From [windows, 49, 10] to a logit for each label."""

    def __init__(self, labels: int) -> None:
        super().__init__()
        self.rescale = Rescale()
        self.stem = Convolution(COEFFICIENTS, WIDTHS[0], KERNEL)
        self.blocks = nn.Sequential(*(Block(a, b) for a, b in pairwise(WIDTHS)))
        self.dropout = nn.Dropout(0.1)
        self.classifier = nn.Linear(WIDTHS[-1], labels)

    def forward(self, windows: Tensor) -> Tensor:
        x = self.blocks(self.stem(self.rescale(windows)).relu())
        logits: Tensor = self.classifier(self.dropout(x.mean(dim=1)))
        return logits
