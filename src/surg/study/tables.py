"""Writing a table as CSV that Excel opens cleanly."""

import csv
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from surg.files import new_file

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text never runs as a formula; None and NaN are blank."""
    with (
        new_file(path) as draft,
        draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows(map(_written, row) for row in [header, *rows])
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave an empty file in the old one's place


def _written(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(FORMULA_STARTS) else value
    return None if isinstance(value, float) and math.isnan(value) else value
