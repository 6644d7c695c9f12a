"""What scoring a study gives: rows of results, and the tables and report made from them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surg.errors import Problem
from surg.metrics.intervals import Estimate
from surg.report.parts import Section
from surg.report.tables import Table
from surg.runs.run import Model


@dataclass(frozen=True)
class Row:
    """One model on one task and part, averaged over folds and seeds. Undefined values are NaN."""

    model: Model
    task: str  # "skill", "phase", "cvs", "triplet" or the user's own
    part: str  # "val" or "test"
    n: int  # distinct videos (skill) or frames (workflow) that were scored
    folds: int
    epochs: int | None
    metrics: Mapping[str, Estimate]  # fractions, never percentages
    details: Mapping[str, Any] = field(default_factory=dict)  # further keys of the JSON row

    def to_json(self) -> dict[str, Any]:
        keys = ["head", "backbone", "sampler", "setting", "split"]
        if self.model.kind == "workflow":
            keys += ["loss", "labels", "checkpoint"]
        return _plain(
            {
                "task": self.task,
                **{key: getattr(self.model, key) for key in keys},
                "part": self.part,
                "n": self.n,
                "folds": self.folds,
                "epochs": self.epochs,
                "metrics": {name: metric.value for name, metric in self.metrics.items()},
                "spread": {name: metric.spread for name, metric in self.metrics.items()},
                "intervals": {name: metric.interval for name, metric in self.metrics.items()},
                **self.details,
            }
        )


@dataclass(frozen=True)
class Scored:
    rows: Sequence[Row]
    tables: Sequence[Table]  # for the terminal, CSV and LaTeX
    sections: Callable[[], Sequence[Section]]  # the report's body; drawn only on request
    summary: Sequence[str]  # sentences that follow the tables in the terminal
    problems: Sequence[Problem]
    per_video: Callable[[], Table]  # what `--per-video` writes
    more_tables: Sequence[Table] = ()  # for CSV and LaTeX alone


def _plain(value: Any) -> Any:
    """`value` as strict JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
