"""Which columns of a label sheet say when, and in what unit."""

import math
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from surg.errors import SurgError
from surg.study.columns import ROLES
from surg.study.names import HEADINGS
from surg.study.sheets import Sheet, SheetRow, heading_words, read_sheet, to_number
from surg.study.times import DAY, Notation, clock_time, dotted_seconds
from surg.study.workflow.reading import MAX_FRAME

# How a heading may name its unit. Of several pairs of columns, the first in this order is read.
UNITS = {
    "frame": r"frames?( ?(number|no|index|id))?",
    "s": r"s|secs?|seconds?",
    "": "",
    "h:mm:ss": r"hh? ?mm? ?ss?( (ms|s+|f+|0+))?",
    "mm:ss": r"(mm ?ss|m ss?|min(ute)?s? ?s(ec|econd)?s?)( (ms|s+|f+|0+))?",
    "ms": r"ms|msecs?|milliseconds?",
    "min": r"m|mins?|minutes?",
    "h:mm": r"hh? ?mm",
    "h": r"h|hrs?|hours?",
}
ENDS = ("start|from|begin|first|onset", "end|to|stop|last|finish|offset")


@dataclass(frozen=True)
class TimeColumns:
    """A sheet of single frames has one column for both ends."""

    start: int
    end: int
    notations: tuple[Notation, Notation]

    @classmethod
    def of(cls, sheet: Sheet, taken: Container[int]) -> TimeColumns:
        start, end, units = _find_columns(sheet, taken)
        cells: dict[str, set[str]] = {unit: set() for unit in units}
        for column, unit in zip((start, end), units, strict=True):
            cells[unit].update(row.cells[column] for row in sheet.rows)
        of_start, of_end = (Notation.of(unit, cells[unit]) for unit in units)
        return cls(start, end, (of_start, of_end))

    @property
    def unit(self) -> Literal["frame", "second"]:
        return "frame" if self.notations[0].unit == "frame" else "second"

    def bounds(self, sheet: Sheet, row: SheetRow) -> tuple[float, float]:
        """A row's start and end, in frames or seconds."""
        bounds = []
        for column, notation in zip((self.start, self.end), self.notations, strict=True):
            read = notation.frame if self.unit == "frame" else notation.seconds
            with sheet.errors_at(row, column):
                bounds.append(read(row.cells[column]))
                if bounds[-1] > MAX_FRAME:
                    raise SurgError(f"'{row.cells[column][:40]}' is past the end of any video.")
        start, end = bounds
        if end < start:
            raise SurgError(f"{sheet.place(row)} ends before it starts.")
        return start, end

    def frames(self, start: float, end: float, rate: float, every: int) -> range:
        """The frames that a row labels: the first and last included, or the times before `end`."""
        if self.unit == "second":
            return range(_first_step_from(start, rate), _first_step_from(end, rate))
        return range(math.ceil(start / every) * every, int(end) + 1, every)

    def undone(self) -> list[str]:
        """What Excel had made of the times, and how they were read."""
        notation, notices = self.notations[1], []
        if notation.day_shares:
            notices.append("times were read as shares of a day, as Excel's format General has them")
        if notation.sixty_fold:
            notices.append(
                "the headings say mm:ss, so the 1:30:00 that Excel makes of a typed 1:30 was read "
                "as 90 seconds"
            )
        return notices

    def other_reading(self, rows: Sequence[SheetRow], last: SheetRow) -> str | None:
        """If a video's bare numbers need not be seconds: what else its `last` end may be."""
        notation = self.notations[1]
        cells = {row.cells[column] for row in rows for column in (self.start, self.end)}
        numbers = [number for number in map(to_number, cells) if number is not None]
        end = last.cells[self.end]
        if notation.unit or notation.day_shares or len(numbers) < len(cells):
            return None
        if all(number.is_integer() for number in numbers):
            return None
        seconds = notation.seconds(end)
        if None not in map(dotted_seconds, cells):
            other = f"{clock_time(dotted_seconds(end) or 0)} in minutes and seconds"
            remedy = "head the columns `start (mm:ss)` and `end (mm:ss)`"
        elif seconds < 5 and any(round(number, 3) != number for number in numbers):
            other = f"{clock_time(seconds * DAY)} as Excel's share of a day"
            remedy = "give the columns the format [h]:mm:ss in Excel"
        elif re.fullmatch(r"[1-9]\d*[.,]\d{3}", end):
            other, remedy = f"{1000 * seconds:g} seconds", "write it without the separator"
        else:
            other = f"{seconds:g} minutes"
            remedy = "head the columns `start (min)` and `end (min)`"
        return (
            f"'{end}' may be {seconds:g} seconds or {other}. For seconds, head the columns "
            f"`start (s)` and `end (s)`. Otherwise {remedy}."
        )


def is_by_time(path: Path) -> bool:
    """Does the sheet give a video several times, as labels do and ratings do not?"""
    try:
        sheet = read_sheet(path, HEADINGS)
        _, end, _ = _find_columns(sheet, ())
    except SurgError:
        return False
    video = sheet.columns(*HEADINGS)[0]
    timed = {(row.cells[video], row.cells[end]) for row in sheet.rows if row.cells[end]}
    has_raters = bool(sheet.columns(*ROLES["rater"]))  # who may each give their own trim
    return not has_raters and len(timed) > len({name for name, _ in timed})


def _first_step_from(seconds: float, rate: float) -> int:
    return math.ceil(round(seconds * rate, 6))  # 0.1 x 30 must be 3, and not a little more


def _find_columns(sheet: Sheet, taken: Container[int]) -> tuple[int, int, tuple[str, str]]:
    frame = sheet.column("frame", "frame number", "frame index", "frame id")
    if frame is not None:
        return frame, frame, ("frame", "frame")
    starts, ends = (_headings_by_unit(sheet, words, taken) for words in ENDS)
    pairs = [(unit, unit) for unit in UNITS]
    pairs += [(a, b) for a in UNITS for b in UNITS if "frame" not in (a, b) or "" in (a, b)]
    for start_unit, end_unit in pairs:
        if start_unit in starts and end_unit in ends:
            start = sheet.required_column(*starts[start_unit])
            end = sheet.required_column(*ends[end_unit])
            return start, end, (start_unit or end_unit, end_unit or start_unit)
    raise SurgError(
        f"{sheet.source} needs a column `frame`, or `start` and `end` (in seconds or as h:mm:ss), "
        "or `start frame` and `end frame`. A heading may name its unit: s, ms, min, mm:ss or "
        f"h:mm:ss. Its columns are: {sheet.listed_headings}."
    )


def _headings_by_unit(sheet: Sheet, words: str, taken: Container[int]) -> dict[str, list[str]]:
    """The headings of one end: `Start`, `start_time_ms`, `Time from (mm:ss)` or `frame start`."""
    found: dict[str, list[str]] = {}
    for unit, spelling in UNITS.items():
        form = rf"(time ?)?({words}) ?(time ?)?(in )?({spelling})"
        if unit == "frame":
            form += rf"|frame ?({words})"
        for column, heading in enumerate(sheet.header):
            if column not in taken and re.fullmatch(form, heading_words(heading)):
                found.setdefault(unit, []).append(heading)
    return found
