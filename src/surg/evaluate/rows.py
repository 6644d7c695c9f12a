"""A row of results, and its form in JSON."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from surg.metrics.intervals import Estimate
from surg.runs.run import Model

FACETS = ("head", "backbone", "sampler", "setting", "split")  # name every row
OUTSIDE = "outside"  # the head of a file's predictions, and their split, where it names neither


@dataclass(frozen=True)
class ResultRow(ABC):
    """One model on one task and part, averaged over folds and seeds. Undefined values are NaN."""

    model: Model
    task: str  # "skill", "phase", "cvs", "triplet" or the user's own
    part: str  # "val" or "test"
    n: int  # distinct videos (skill) or frames (workflow) that were scored
    folds: int
    epochs: int | None
    metrics: Mapping[str, Estimate]  # fractions, never percentages

    def to_json(self) -> dict[str, Any]:
        return strict(
            {
                "task": self.task,
                **{facet: getattr(self.model, facet) for facet in self._facets()},
                "set": self.model.set,
                "part": self.part,
                "n": self.n,
                "folds": self.folds,
                "epochs": self.epochs,
                "metrics": {name: metric.value for name, metric in self.metrics.items()},
                "spread": {name: metric.spread for name, metric in self.metrics.items()},
                "intervals": {name: metric.interval for name, metric in self.metrics.items()},
                **self._further_keys(),
            }
        )

    @abstractmethod
    def _facets(self) -> tuple[str, ...]:
        """The fields of the model that name the row."""

    @abstractmethod
    def _further_keys(self) -> dict[str, Any]: ...


def strict(value: Any) -> Any:
    """`value` as strict JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
