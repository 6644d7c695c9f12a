"""The weights of several folds, stacked so that one operation serves them all."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from surg.study.settings.skill_heads import PaperRecipe

VECTORS = "vectors"  # every bias and gain, end to end: one tensor costs less than twelve


class _Product(torch.autograd.Function):
    """`rows @ weight`, with the weight's gradient written into a buffer that outlives the step.

    Allocating megabytes of gradients afresh at each step costs more than computing them.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, gradient: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        ctx.gradient = gradient
        return torch.bmm(rows, weight)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, None, None]:
        rows, weight = ctx.saved_tensors
        torch.bmm(rows.mT, upstream, out=ctx.gradient)
        return torch.bmm(upstream, weight.mT) if ctx.needs_input_grad[0] else None, None, None


class Weights:
    """Some neighbouring folds of a stack, as the network uses them. Use each matrix once a step."""

    def __init__(self, stack: Stack, folds: slice) -> None:
        def blocks(tensor: Tensor) -> Tensor:
            return tensor[folds].flatten(0, -3)

        self._matrices = {
            name: (blocks(value).requires_grad_(), blocks(stack.gradients[name]))
            for name, value in stack.values.items()
            if name != VECTORS
        }
        self._sizes = stack.sizes
        self._packed = stack.values[VECTORS][folds].requires_grad_()
        self._packed.grad = stack.gradients[VECTORS][folds]

    def vectors(self) -> dict[str, Tensor]:
        """Each bias and gain, as (folds, 1, size)."""
        parts = self._packed.split(list(self._sizes.values()), dim=2)
        return dict(zip(self._sizes, parts, strict=True))

    def times(self, rows: Tensor, name: str) -> Tensor:
        """(folds x blocks, rows, inputs) -> (folds x blocks, rows, outputs)."""
        return _Product.apply(rows, *self._matrices[name])

    def backward(self, loss: Tensor) -> None:
        assert self._packed.grad is not None
        self._packed.grad.zero_()
        loss.backward()


class Stack:
    """Weights, gradients and AdamW's moments, each with the fold as its first axis."""

    def __init__(self, folds: Sequence[Mapping[str, np.ndarray]], device: str) -> None:
        def stacked(name: str) -> Tensor:
            return torch.from_numpy(np.stack([fold[name] for fold in folds])).to(device)

        self.sizes = {name: len(value) for name, value in folds[0].items() if value.ndim == 1}
        self.values = {name: stacked(name) for name in folds[0] if name not in self.sizes}
        self.values[VECTORS] = torch.cat([stacked(name) for name in self.sizes], dim=1)[:, None]
        self.gradients, means, squares = (
            {name: torch.zeros_like(value) for name, value in self.values.items()} for _ in range(3)
        )
        self._by_fold = [
            [
                [t[fold] for t in kind.values()]
                for kind in (self.values, self.gradients, means, squares)
            ]
            for fold in range(len(folds))
        ]
        self._steps = [[torch.zeros((), device=device) for _ in self.values] for _ in folds]

    def step(self, fold: int, recipe: PaperRecipe) -> None:
        """Clip one fold's gradient and take an AdamW step; the fused kernel does the division."""
        values, gradients, means, squares = self._by_fold[fold]
        norm = torch.nn.utils.get_total_norm(gradients)
        adamw(
            values, gradients, means, squares, [], self._steps[fold],
            grad_scale=(norm / recipe.clip_norm).clamp_(min=1), fused=True,
            lr=recipe.learning_rate, weight_decay=recipe.weight_decay,
            beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip

    def copy(self, fold: int) -> dict[str, np.ndarray]:
        """One fold's weights as they are now, in the form that they were given."""
        weights = {name: value[fold].cpu().numpy().copy() for name, value in self.values.items()}
        vectors = np.split(weights.pop(VECTORS)[0], np.cumsum(list(self.sizes.values()))[:-1])
        return weights | dict(zip(self.sizes, vectors, strict=True))
