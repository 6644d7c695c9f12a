"""Muon (Jordan and others, 2024), with which the temporal heads learn more in fewer steps."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
ADAMS_STEP = 0.2  # the usual size of AdamW's update of a weight, so that one rate suits both
NEWTON_SCHULZ, ROUNDS = (3.4445, -4.775, 2.0315), 5


class Muon(torch.optim.AdamW):
    """Moves each of the `matrices` by its orthogonalised momentum, and other weights by AdamW.

    torch's own Muon takes one matrix at a time, in bfloat16, which is slow for many small ones.
    """

    def __init__(
        self, weights: Sequence[Tensor], matrices: set[Tensor], rate: float, decay: float
    ) -> None:
        by_shape = defaultdict(list)
        for matrix in (weight for weight in weights if weight in matrices):
            by_shape[matrix.shape].append(matrix)
        others = [weight for weight in weights if weight not in matrices]
        groups: list[dict[str, Any]] = [
            {"params": [weight for weight in others if weight.ndim > 1]},
            {"params": [weight for weight in others if weight.ndim <= 1], "weight_decay": 0.0},
            *(
                {"params": alike, "momenta": torch.stack(alike).detach() * 0}
                for alike in by_shape.values()
            ),
        ]
        super().__init__(groups, rate, weight_decay=decay, fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in (group for group in self.param_groups if "momenta" in group):
            matrices, rate = group["params"], group["lr"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            ahead = gradients.lerp(group["momenta"].lerp_(gradients, 1 - MOMENTUM), MOMENTUM)
            size = rate * ADAMS_STEP * max(matrices[0].shape) ** 0.5
            for matrix, update in zip(matrices, orthogonalised(ahead), strict=True):
                matrix.mul_(1 - rate * group["weight_decay"]).sub_(update, alpha=size)
                matrix.grad = None  # so that AdamW passes over it
        super().step()


def orthogonalised(matrices: Tensor) -> Tensor:
    """A batch of matrices, with their singular values brought near to 1."""
    first, third, fifth = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(ROUNDS):
        square = matrices @ matrices.mT
        powers = square.baddbmm(square, square, beta=third, alpha=fifth)
        matrices = matrices.baddbmm(powers, matrices, beta=first)
    return matrices
