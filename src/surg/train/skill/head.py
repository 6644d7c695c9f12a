"""What it takes to be a skill head. `registry.py` lists those that there are."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surg.study.model import Study
from surg.study.settings import Settings
from surg.train.runs import Tensors
from surg.train.skill.examples import Examples

SETTINGS = ("video", "comments")


@dataclass(frozen=True)
class Job:
    """One fold and seed. A head may read the targets of these rows, and of no others."""

    fold: int
    seed: int
    train: np.ndarray
    val: np.ndarray


@dataclass(frozen=True)
class Lesson:
    """One head's work on one feature set in one setting."""

    examples: Examples
    setting: str
    recipe: dict[str, Any]
    device: str = "auto"  # as the user gave it: only a head that needs one resolves it


@dataclass(frozen=True)
class Fitted:
    scores: np.ndarray  # (videos, dimensions) for every example
    weights: Tensors
    epochs: int | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Head:
    name: str
    # One result for each job, in order. A result may not depend on which other jobs were given.
    fit: Callable[[Lesson, Sequence[Job]], Iterable[Fitted]]
    # Its settings as plain JSON. A saved run with another recipe is trained again, and
    # `--epochs` replaces the key "epochs" where there is one.
    recipe: Callable[[Settings], dict[str, Any]] = lambda _: {}
    settings: tuple[str, ...] = SETTINGS
    baseline: bool = False  # sees no features, and is trained beside whatever was asked for
    validates: bool = False  # chooses something by `Job.val`, which it therefore never learns from
    # Fits on all rated videos and saves the model. Called after the folds, every time.
    fit_all: Callable[[Study, Lesson], None] | None = None
