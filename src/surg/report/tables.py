"""One table type, shown in the terminal and the report and written as CSV and LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass

from surg.metrics.intervals import Estimate


class PValue(float):
    """It has three decimals, whatever its table has."""


Cell = str | int | float | Estimate | None  # None and NaN are shown as undefined


@dataclass(frozen=True)
class Table:
    """Every string is plain text: each format escapes it for itself."""

    title: str  # also names the exported files
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    digits: int = 2
    shaded: bool = False  # a matrix of percentages, which a page shades by value
    resampled: str = ""  # what the intervals of its estimates resample, as in "trainees"
