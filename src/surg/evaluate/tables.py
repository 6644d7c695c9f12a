"""One table type, shown in the terminal and the report and written as CSV and LaTeX."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from surg.evaluate.intervals import Interval


@dataclass(frozen=True)
class Estimate:
    """A figure with its standard deviation over folds or seeds, and its 95% interval."""

    value: float
    spread: float = math.nan
    interval: Interval | None = None

    def times(self, factor: float) -> "Estimate":
        ends = self.interval and (self.interval[0] * factor, self.interval[1] * factor)
        return Estimate(self.value * factor, self.spread * factor, ends)


Cell = str | int | float | Estimate | None  # None and NaN are shown as undefined


@dataclass(frozen=True)
class Table:
    """Every string is plain text: each format escapes it for itself."""

    title: str  # also names the exported files
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    digits: int = 2
