"""Which labels a row of a user's sheet gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from surg.errors import SurgError
from surg.study.sheets import Sheet, SheetRow
from surg.study.workflow.vocabulary import Vocabulary

NO_LABEL = ("none", "-")
FLAGS = dict.fromkeys(("1", "1.0", "1,0", "x", "yes", "true"), True)
FLAGS |= dict.fromkeys(("", "0", "0.0", "0,0", "no", "false"), False)


@dataclass(frozen=True)
class TaskColumns:
    """A task's column of label names, or its 0/1 column for each label."""

    vocabulary: Vocabulary
    named: int | None
    flags: Sequence[int] = ()

    @classmethod
    def of(cls, sheet: Sheet, vocabulary: Vocabulary) -> TaskColumns:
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

    @property
    def columns(self) -> Sequence[int]:
        return self.flags if self.named is None else [self.named]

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
