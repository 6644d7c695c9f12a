"""What a rating sheet says about a video, beside its scores."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from surg.errors import SurgError
from surg.study import dates
from surg.study.columns import BLANKS
from surg.study.model import PART_NAMES
from surg.study.sheets import Sheet, heading_words
from surg.study.times import to_seconds

_FINISHED = {
    **dict.fromkeys(("yes", "y", "true", "1", "1 0", "finished", "completed", "done"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0 0", "unfinished", "not finished"), False),
    **dict.fromkeys(("incomplete", "gave up", "dnf"), False),
}
_WHOLE_MINUTES = re.compile(r"\d+:\d\d:00( [AP]M)?")

FactReader = Callable[[str], Any]  # a cell's value, or None if it is not what the column holds
EXPECTED = {
    "attempt": "a whole number",
    "split": "train, val or test",
    "finished": "yes or no",
    "date": "a date with its year, such as 2027-03-04",
    "start": "a time in the video, in seconds or as m:ss",
    "end": "a time in the video, in seconds or as m:ss",
}


def fact_readers(
    sheet: Sheet, roles: Mapping[str, int], date_order: str | None
) -> dict[str, FactReader]:
    """For each such column that the sheet has. Raises if a column as a whole is ambiguous."""
    readers: dict[str, FactReader] = {
        "attempt": _attempt,
        "split": lambda cell: PART_NAMES.get(cell.lower()),
        "finished": is_finished,
        "start": to_seconds,
        "end": to_seconds,
    }
    _refuse_excels_hours(sheet, [roles[role] for role in ("start", "end") if role in roles])
    if "date" in roles:
        readers["date"] = _date_reader(sheet, roles["date"], date_order)
    return {role: reader for role, reader in readers.items() if role in roles}


def is_finished(cell: str) -> bool | None:
    return _FINISHED.get(heading_words(cell))


def _attempt(cell: str) -> int | None:
    number = re.fullmatch(r"[^\d-]*(\d{1,9})(?:[.,]0+)?\D*", cell)
    return int(number[1]) if number else {"pre": 1, "post": 2}.get(cell.lower())


def _filled(sheet: Sheet, column: int) -> list[str]:
    cells = (" ".join(row.cells[column].split()) for row in sheet.rows)
    return list(dict.fromkeys(cell for cell in cells if cell.lower() not in BLANKS))


def _date_reader(sheet: Sheet, column: int, order: str | None) -> Callable[[str], datetime | None]:
    cells = [cell for cell in _filled(sheet, column) if dates.readings(cell)]
    place = f"{sheet.source}, column {sheet.label(column)}"
    if sheet.worksheet and (left := dates.half_converted(cells)):
        raise SurgError(
            f"{place}: Excel did not take '{left}' as a date, so it may have swapped day and month "
            "in the others. Check them, and type that one again as 2027-03-04."
        )
    try:
        settled = order or dates.settle_order(cells)
    except SurgError as error:
        raise SurgError(f"{place}: {error}") from None
    return lambda cell: dates.readings(cell).get(settled)


def _refuse_excels_hours(sheet: Sheet, columns: list[int]) -> None:
    """Excel stores a typed 1:30 as an hour and a half."""
    clocks = [
        (cell, column) for column in columns for cell in _filled(sheet, column) if ":" in cell
    ]
    clocks = [(cell, column) for cell, column in clocks if to_seconds(cell) != 0]
    if clocks and all(_WHOLE_MINUTES.fullmatch(cell) for cell, _ in clocks):
        cell, column = clocks[0]
        raise SurgError(
            f"{sheet.source}, column {sheet.label(column)}: '{cell}' may be minutes and seconds "
            "that Excel took for hours and minutes. Type the times in seconds, in cells of the "
            "format General. If they are times of day, list the columns in `ignore` under "
            "[ratings] in surg.toml."
        )
