"""The rows of a user's label sheet: which frames of which video show which labels."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from surg.errors import SurgError
from surg.study.sheets import Sheet, SheetRow, to_number
from surg.study.workflow.reading import MAX_FRAME
from surg.study.workflow.vocabulary import Vocabulary

NO_LABEL = ("none", "-")
FLAGS = dict.fromkeys(("1", "1.0", "1,0", "x", "yes", "true"), True)
FLAGS |= dict.fromkeys(("", "0", "0.0", "0,0", "no", "false"), False)
_STARTS, _ENDS = ("start", "from", "begin", "first"), ("end", "to", "stop", "last")
_TIME_HEADINGS = ("{}", "{} time", "{} s", "{} sec", "{} seconds", "{} time s")
_CLOCK = re.compile(r"(?:(\d{1,3}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")


class TimeColumns(NamedTuple):
    """The columns that say when. A sheet of single frames has one column for both ends."""

    unit: Literal["frame", "second"]
    start: int
    end: int

    @classmethod
    def of(cls, sheet: Sheet) -> "TimeColumns":
        frame = sheet.column("frame", "frame number", "frame index", "frame id")
        frame_range = _range_columns(sheet, ["{} frame"])
        time_range = _range_columns(sheet, _TIME_HEADINGS)
        if frame is not None:
            return cls("frame", frame, frame)
        if frame_range:
            return cls("frame", *frame_range)
        if time_range:
            return cls("second", *time_range)
        raise SurgError(
            f"{sheet.source} needs a column `frame`, or `start` and `end` (in seconds or as "
            "h:mm:ss), or `start frame` and `end frame`."
        )

    def frames(self, sheet: Sheet, row: SheetRow, rate: float, every: int) -> range:
        """The frames that a row labels: the first and last included, or the times before `end`."""
        read = _frame if self.unit == "frame" else _seconds
        with sheet.errors_at(row, self.start):
            start = read(row.cells[self.start])
        with sheet.errors_at(row, self.end):
            end = read(row.cells[self.end])
        if end < start:
            raise SurgError(f"{sheet.place(row)} ends before it starts.")
        if self.unit == "second":
            return range(_first_step_from(start, rate), _first_step_from(end, rate))
        return range(math.ceil(start / every) * every, int(end) + 1, every)


def _range_columns(sheet: Sheet, forms: Sequence[str]) -> tuple[int, int] | None:
    """The start and end columns whose headings have one of these forms."""
    start = sheet.column(*(form.format(word) for form in forms for word in _STARTS))
    end = sheet.column(*(form.format(word) for form in forms for word in _ENDS))
    return None if start is None or end is None else (start, end)


def _first_step_from(seconds: float, rate: float) -> int:
    return math.ceil(round(seconds * rate, 6))  # 0.1 x 30 must be 3, and not a little more


def _frame(cell: str) -> float:
    number = to_number(cell)
    # 1,000 and 1.000 may be one or a thousand.
    if (
        number is None
        or not number.is_integer()
        or not 0 <= number <= MAX_FRAME
        or re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell)
    ):
        raise SurgError(f"'{cell[:40]}' is not a frame number. Write plain digits, as 1250.")
    return number


def _seconds(cell: str) -> float:
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = clock.groups("0")
        return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    number = to_number(cell.removesuffix("s").strip())
    if number is None or not 0 <= number <= MAX_FRAME:
        raise SurgError(f"'{cell[:40]}' is not a time. Write seconds, m:ss or h:mm:ss.")
    return number


@dataclass(frozen=True)
class TaskColumns:
    """A task's column of label names, or its 0/1 column for each label."""

    vocabulary: Vocabulary
    named: int | None
    flags: Sequence[int] = ()

    @classmethod
    def of(cls, sheet: Sheet, vocabulary: Vocabulary) -> "TaskColumns":
        task = vocabulary.task
        if (named := sheet.column(task)) is not None:
            return cls(vocabulary, named)
        found = [sheet.column(label, f"{task} {label}") for label in vocabulary.labels]
        if None in found:
            raise SurgError(
                f"{sheet.source} has no column '{task}', nor a 0/1 column for its label "
                f"'{vocabulary.labels[found.index(None)]}'. Add one, or mend surg.toml."
            )
        return cls(vocabulary, None, [column for column in found if column is not None])

    def labels(self, sheet: Sheet, row: SheetRow) -> set[int] | None:
        """The row's positive labels; None if its cells are blank."""
        if self.named is None:
            labels = self._flagged(sheet, row)
        else:
            labels = self._named(sheet, row, self.named)
        if self.vocabulary.kind == "several-of":
            return labels
        if labels and len(labels) > 1:
            task = self.vocabulary.task
            raise SurgError(f"{sheet.place(row)} has several labels for the one-of task '{task}'.")
        return labels or None

    def _named(self, sheet: Sheet, row: SheetRow, column: int) -> set[int] | None:
        cell = row.cells[column]
        if not cell:
            return None
        if cell in self.vocabulary:
            return {self.vocabulary.column(cell)}
        if cell.casefold() in NO_LABEL:
            return set()
        names: list[str] = []
        for piece in re.split(r"[;|+\n]", cell):
            # A comma separates labels, unless it is part of one, as in a triplet.
            names += [piece] if piece in self.vocabulary else piece.split(",")
        with sheet.errors_at(row, column):
            return {self.vocabulary.column(name.strip()) for name in names if name.strip()}

    def _flagged(self, sheet: Sheet, row: SheetRow) -> set[int] | None:
        cells = [row.cells[column].casefold() for column in self.flags]
        for column, cell in zip(self.flags, cells, strict=True):
            if cell not in FLAGS:
                raise SurgError(f"{sheet.place(row, column)}: write 1 or 0, not '{cell[:40]}'.")
        return {label for label, cell in enumerate(cells) if FLAGS[cell]} if any(cells) else None
