"""The Muon optimizer (Keller Jordan and others, 2024): momentum with orthogonalized steps.

PyTorch's own takes only matrices and computes in bfloat16, which most CPUs have to emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9


class Muon(torch.optim.Optimizer):
    """For convolution kernels. Its steps are as large as AdamW's at the same `lr`."""

    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group["params"]:
                gradient = kernel.grad.flatten(1)
                velocity = self.state[kernel].setdefault("velocity", torch.zeros_like(gradient))
                velocity.lerp_(gradient, 1 - MOMENTUM)
                direction = _orthogonalized(gradient.lerp(velocity, MOMENTUM))
                size = 0.2 * max(direction.shape) ** 0.5
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(direction.view_as(kernel), alpha=group["lr"] * size)


def _orthogonalized(matrix: Tensor) -> Tensor:
    """Moves every singular value close to 1, by Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
