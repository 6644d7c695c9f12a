"""The rows of a user's label sheet: which frames of which video show which labels."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple

from surg.errors import SurgError
from surg.study.settings.workflow import WorkflowSettings
from surg.study.tables import Row, Table, to_number
from surg.study.workflow.reading import MAX_FRAME
from surg.study.workflow.vocabulary import Vocabulary

NO_LABEL = ("none", "-")
FLAGS = dict.fromkeys(("1", "1.0", "1,0", "x", "yes", "true"), True)
FLAGS |= dict.fromkeys(("", "0", "0.0", "0,0", "no", "false"), False)
_STARTS, _ENDS = ("start", "from", "begin", "first"), ("end", "to", "stop", "last")
_TIMES = ("{}", "{} time", "{} s", "{} sec", "{} seconds", "{} time s")
_CLOCK = re.compile(r"(?:(\d{1,3}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")


@contextmanager
def at(table: Table, row: Row, column: int | None) -> Iterator[None]:
    """Put the cell's place before the message of an error."""
    try:
        yield
    except SurgError as error:
        raise SurgError(f"{table.place(row, column)}: {error}") from None


def one_column(table: Table, *headings: str) -> int | None:
    columns = table.columns(*headings)
    if len(columns) > 1:
        both = " and ".join(map(table.label, columns))
        raise SurgError(f"{table.source}: the columns {both} mean the same. Rename or remove one.")
    return columns[0] if columns else None


class Clock(NamedTuple):
    """The columns that say when. A sheet of single frames has one column for both ends."""

    unit: Literal["frame", "second"]
    start: int
    end: int

    @classmethod
    def of(cls, table: Table) -> "Clock":
        def ends(*forms: str) -> list[int | None]:
            return [
                one_column(table, *(f.format(w) for f in forms for w in words))
                for words in (_STARTS, _ENDS)
            ]

        frame = one_column(table, "frame", "frame number", "frame index", "frame id")
        options = [
            ("frame", frame, frame),
            ("frame", *ends("{} frame")),
            ("second", *ends(*_TIMES)),
        ]
        for option in options:
            if None not in option:
                return cls._make(option)
        raise SurgError(
            f"{table.source} needs a column `frame`, or `start` and `end` (in seconds or as "
            "h:mm:ss), or `start frame` and `end frame`."
        )

    def frames(self, table: Table, row: Row, settings: WorkflowSettings) -> range:
        """The frames that a row labels: the first and last included, or the times before `end`."""
        ends = []
        for column in (self.start, self.end):
            with at(table, row, column):
                ends.append((_frame if self.unit == "frame" else _seconds)(row.cells[column]))
        start, end = ends
        if end < start:
            raise SurgError(f"{table.place(row)} ends before it starts.")
        if self.unit == "second":
            return range(*(math.ceil(round(time * settings.rate, 6)) for time in ends))
        return range(int(start + -start % settings.every), int(end) + 1, settings.every)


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
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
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
    def of(cls, table: Table, vocabulary: Vocabulary) -> "TaskColumns":
        task = vocabulary.task
        if (named := one_column(table, task)) is not None:
            return cls(vocabulary, named)
        found = [one_column(table, label, f"{task} {label}") for label in vocabulary.labels]
        if None in found:
            raise SurgError(
                f"{table.source} has no column '{task}', nor a 0/1 column for its label "
                f"'{vocabulary.labels[found.index(None)]}'. Add one, or mend surg.toml."
            )
        return cls(vocabulary, None, [column for column in found if column is not None])

    def labels(self, table: Table, row: Row) -> set[int] | None:
        """The row's positive labels; None if its cells are blank."""
        labels = (
            self._flagged(table, row) if self.named is None else self._named(table, row, self.named)
        )
        if self.vocabulary.kind == "several-of":
            return labels
        if labels and len(labels) > 1:
            task = self.vocabulary.task
            raise SurgError(f"{table.place(row)} has several labels for the one-of task '{task}'.")
        return labels or None

    def _named(self, table: Table, row: Row, column: int) -> set[int] | None:
        cell = row.cells[column]
        if not cell:
            return None
        if cell in self.vocabulary:
            return {self.vocabulary.column(cell)}
        if cell.casefold() in NO_LABEL:
            return set()
        names = [
            name.strip()
            for piece in re.split(r"[;|+\n]", cell)
            for name in ([piece] if piece in self.vocabulary else piece.split(","))
        ]
        with at(table, row, column):
            return {self.vocabulary.column(name) for name in names if name}

    def _flagged(self, table: Table, row: Row) -> set[int] | None:
        cells = [row.cells[column].casefold() for column in self.flags]
        for column, cell in zip(self.flags, cells, strict=True):
            if cell not in FLAGS:
                raise SurgError(f"{table.place(row, column)}: write 1 or 0, not '{cell[:40]}'.")
        return {label for label, cell in enumerate(cells) if FLAGS[cell]} if any(cells) else None
