"""What to train, with the usual batches and learning-rate schedules."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

Schedule = Callable[[float], float]  # share of training done -> factor on the learning rates


@dataclass(frozen=True)
class Training:
    """What to train. Callbacks get the epoch, from 0, and must keep no state of their own."""

    title: str
    model: nn.Module  # on the engine's device
    optimiser: torch.optim.Optimizer
    epochs: int
    # The items of each step, as many steps in every epoch, and alike in every process.
    batches: Callable[[int], Sequence[np.ndarray]]
    load: Callable[[np.ndarray, int], Any]  # may run on another thread
    loss: Callable[[nn.Module, Any, int], Tensor]  # summed over the items; calls the model once
    seed: int = 0
    mean: bool = False  # descend the mean over a step's items, not their sum
    schedule: Schedule = lambda done: 1.0
    clip_norm: float | None = None
    average_decay: float | None = None  # per step, of a moving average of the weights
    # Measures the model, in eval mode, after each epoch. The average competes with it.
    validate: Callable[[int], Mapping[str, float]] = lambda epoch: {}
    keep: Mapping[str, Literal["highest", "lowest"]] = field(default_factory=dict)
    keep_from: int = 0  # the first epoch that may be kept
    folder: Path | None = None  # to resume from; it must belong to this very training
    save_minutes: float = 10.0


def shuffled(items: np.ndarray, size: int, seed: int) -> Callable[[int], list[np.ndarray]]:
    """Batches that hold every item once an epoch. They are equal in size, give or take one."""
    steps = math.ceil(len(items) / size)
    return lambda epoch: np.array_split(
        np.random.default_rng([seed, epoch]).permutation(items), steps
    )


def cosine(warm_up: float = 0.05) -> Schedule:
    """A linear rise over the first share of training, then half a cosine down to zero."""

    def factor(done: float) -> float:
        if done < warm_up:
            return done / warm_up
        return (1 + math.cos(math.pi * (done - warm_up) / (1 - warm_up))) / 2

    return factor


def one_cycle(share: float = 1.0, warm_up: float = 0.2) -> Schedule:
    """The first `share` of a cycle: half a cosine up from a 25th of the peak, and half one down."""

    def factor(done: float) -> float:
        of_cycle = done * share
        if of_cycle < warm_up:
            return 1 - (1 - 1 / 25) * cosine(0)(of_cycle / warm_up)
        return cosine(warm_up)(of_cycle)

    return factor
