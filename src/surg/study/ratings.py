"""From the rows of a rating sheet to `Ratings`, with every fault and its place."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from surg.errors import Problem, SurgError, some
from surg.study.columns import BLANKS, SETTINGS, TOTALS, Columns, find_columns, find_roles
from surg.study.entered import FILE_NAME, settings_for
from surg.study.facts import EXPECTED, fact_readers
from surg.study.model import Rating, Ratings
from surg.study.names import MissingVideo, VideoNames, folded
from surg.study.people import person_key, rater_key
from surg.study.settings.ratings import RatingsSettings
from surg.study.sheets import Sheet, SheetRow, heading_words, to_number

MAX_COMMENT = 10_000  # characters
_SUMMARY = re.compile(rf"(?i)((grand|overall|class) )?({'|'.join(TOTALS)})( scores?)?:?")


def read_ratings(
    sheets: list[Sheet], names: VideoNames, settings: RatingsSettings, entered: Sheet | None = None
) -> tuple[Ratings, list[Problem]]:
    """What some worksheets say, and what was `entered` in `surg review`. It may be no score yet."""
    of_entered = settings_for(entered, settings) if entered else RatingsSettings()
    reader = _Reader(names, settings, of_entered.scores)
    for sheet in sheets:
        reader.read(sheet, sheet.worksheet if len(sheets) > 1 else None)
    if entered:
        reader.read_entered(entered, of_entered)
    return reader.finish()


def _quoted(cell: str) -> str:
    return f"'{cell}'" if len(cell) <= 60 else f"'{cell[:60]}...'"


def _has_one_text(row: SheetRow) -> bool:
    return len({cell for cell in row.cells if cell}) == 1


class _Reader:
    def __init__(self, names: VideoNames, settings: RatingsSettings, entered: list[str]) -> None:
        self._names = names
        self._entered = entered  # the headings of the scores that `surg review` asks for
        self._settings = settings
        self._problems: list[Problem] = []
        self._dimensions: dict[str, str] = {}  # plain heading -> heading
        self._rows: dict[tuple[str, str | None], tuple[Rating, str]] = {}  # by video and rater
        self._facts: dict[str, dict[str, Any]] = defaultdict(dict)  # role -> video -> value
        self._spellings: dict[tuple[str, str], str] = {}
        self._respelt: dict[str, str] = {}
        self._videos: dict[tuple[str, str], str] = {}  # name and trainee -> video id
        self._first_cells: dict[tuple[str, str], tuple[str, Path]] = {}  # by role and video

    def read(self, sheet: Sheet, default_rater: str | None) -> None:
        roles = find_roles(sheet, self._settings)
        rows = [row for row in sheet.rows if not self._is_summary(row, roles["video"])]
        if skipped := sorted({row.number for row in sheet.rows} - {row.number for row in rows}):
            listed = some([str(number) for number in skipped])
            message = f"{sheet.source}: passed over as totals: row {listed}."
            self._problems.append(Problem(message, notice=True))
        self._sheet = sheet = replace(sheet, rows=rows)
        self._columns: Columns = find_columns(sheet, roles, self._settings)
        self._problems += sheet.problems + self._columns.problems
        # A column may be blank here, and filled in there.
        if blank := {*sheet.columns(*self._entered)} - {*self._columns.scores, *roles.values()}:
            self._columns.scores = sorted({*self._columns.scores, *blank})
        if not self._columns.scores and not self._entered:
            return
        other_headings = [
            f"{sheet.label(column)} as {role}"
            for role, column in roles.items()
            if heading_words(sheet.header[column]) != role
        ]
        if other_headings:
            message = f"{sheet.source}: read {', '.join(other_headings)}."
            self._problems.append(Problem(message, notice=True))
        by_heading = {
            heading_words(sheet.header[column]): column for column in self._columns.scores
        }
        if not self._dimensions:
            self._dimensions = {key: sheet.header[column] for key, column in by_heading.items()}
        if by_heading and by_heading.keys() != self._dimensions.keys():
            raise SurgError(
                f"{sheet.source} has other score columns than the worksheet before it. "
                f"List the common ones in `scores` {SETTINGS}."
            )
        self._read_rows(default_rater)

    def read_entered(self, sheet: Sheet, settings: RatingsSettings) -> None:
        """It may lack a score column that the user's sheet has gained since."""
        self._sheet = sheet
        self._columns = find_columns(sheet, find_roles(sheet, settings), settings)
        self._problems += sheet.problems + self._columns.problems
        for column in self._columns.scores if self._dimensions else ():
            is_filled = any(row.cells[column] for row in sheet.rows)
            if is_filled and heading_words(sheet.header[column]) not in self._dimensions:
                raise SurgError(
                    f"{sheet.source}, column {sheet.label(column)} holds scores that your rating "
                    "sheet has no column for. Give the two files the same score headings."
                )
        self._read_rows(None)

    def _read_rows(self, default_rater: str | None) -> None:
        sheet, columns = self._sheet, self._columns
        self._dimensions = self._dimensions or {heading_words(name): name for name in self._entered}
        by_heading = {heading_words(sheet.header[column]): column for column in columns.scores}
        self._fact_readers = fact_readers(sheet, columns.roles, self._settings.date_order)
        for row in self._named_rows():
            self._read_row(row, list(map(by_heading.get, self._dimensions)), default_rater)

    def finish(self) -> tuple[Ratings, list[Problem]]:
        trainees = self._facts["trainee"]
        finished, starts, ends = (self._facts[role] for role in ("finished", "start", "end"))
        rows = [rating for rating, _ in self._rows.values()]
        ratings = Ratings(
            tuple(self._dimensions.values()),
            self._settings.scale,
            tuple(row for row in rows if finished.get(row.video, True)),
            trainees,
            self._facts["attempt"],
            self._facts["split"],
            dates=self._facts["date"],
            finished=finished,
            spans={video: (starts.get(video), ends.get(video)) for video in starts | ends},
            listed=tuple(dict.fromkeys(self._videos.values())),
            unfinished_rows=tuple(row for row in rows if not finished.get(row.video, True)),
        )
        # A video of an unknown trainee could sit on the wrong side of a split.
        places = {rating.video: place for rating, place in self._rows.values()}
        for video, place in places.items():
            if trainees and video not in trainees:
                remedy = f"Fill it in, or list the column in `ignore` {SETTINGS}."
                if FILE_NAME in place:
                    remedy = "Fill it in, there or under New videos in `surg review`."
                message = f"{place}: the trainee of {video} is blank. {remedy}"
                self._problems.append(Problem(message))
        if pairs := [f"'{name}' and '{first}'" for name, first in self._respelt.items()]:
            self._problems.append(Problem(f"Taken as one person: {some(pairs)}.", notice=True))
        return ratings, self._problems

    def _fault(self, row: SheetRow, column: int, message: str, notice: bool = False) -> None:
        self._problems.append(Problem(f"{self._sheet.place(row, column)}: {message}", notice))

    def _cell(self, row: SheetRow, role: str) -> str:
        column = self._columns.roles.get(role)
        return "" if column is None else " ".join(row.cells[column].split())

    def _is_summary(self, row: SheetRow, video: int) -> bool:
        """A row of column means or sums under the table."""
        name = row.cells[video]
        labels = [name] if name else row.cells
        return any(map(_SUMMARY.fullmatch, labels)) and not self._names.knows(name)

    def _is_rated(self, row: SheetRow) -> bool:
        if _has_one_text(row) and to_number(max(row.cells)) is None:
            return False  # a note, perhaps merged across the table
        scores = (row.cells[column].lower() for column in self._columns.scores)
        return not BLANKS.issuperset(scores) or bool(self._cell(row, "comment"))

    def _gave_up(self, row: SheetRow) -> bool:
        read = self._fact_readers.get("finished")
        return read is not None and read(self._cell(row, "finished")) is False

    def _named_rows(self) -> Iterator[SheetRow]:
        """The rows with a video. Saved as CSV, a merged id stays only in its first rater's row."""
        column = self._columns.roles["video"]
        name, last_row = "", 0
        raters: set[str] = set()
        continued = []
        for row in self._sheet.rows:
            rater = folded(self._cell(row, "rater"))
            if row.cells[column]:
                if row.cells[column] != name:
                    raters = set()
                name = row.cells[column]
            elif name and rater and rater not in raters and row.number == last_row + 1:
                row.cells[column] = name
                continued.append(row.number)
            else:
                name = ""
                if self._is_rated(row) or self._gave_up(row):
                    self._fault(row, column, "the video is blank. Fill it in, or delete the row.")
                continue
            raters.add(rater)
            last_row = row.number
            yield row
        if continued:
            message = (
                f"{self._sheet.source}: a row with a further rater and no video, such as row "
                f"{continued[0]}, was read as the video above it."
            )
            self._problems.append(Problem(message, notice=True))

    def _read_row(
        self, row: SheetRow, columns: list[int | None], default_rater: str | None
    ) -> None:
        rated = self._is_rated(row)
        video = self._video(row, rated)
        if not rated and _has_one_text(row):
            return
        for role in ("trainee", *self._fact_readers):
            if cell := self._cell(row, role):
                self._read_fact(row, role, cell, video)
        self._check_span(row, video)
        if not rated:
            return
        rater = self._spelling("rater", self._cell(row, "rater")) or default_rater
        comment = self._cell(row, "comment")
        if len(comment) > MAX_COMMENT:
            message = f"the comment has more than {MAX_COMMENT:,} characters. Shorten it."
            self._fault(row, self._columns.roles["comment"], message)
            comment = ""
        scores = tuple(math.nan if at is None else self._score(row, at) for at in columns)
        rating = Rating(video, rater, scores, comment or None)
        first, place = self._rows.setdefault((video, rater), (rating, self._sheet.place(row)))
        if first is not rating:
            if rater:
                message = f"{video} is rated twice by {rater}: see {place}. Delete one row."
            else:
                message = (
                    f"{video} is rated twice: see {place}. Delete one row, or name their raters "
                    "in a rater column."
                )
            self._fault(row, self._columns.roles["video"], message)

    def _video(self, row: SheetRow, rated: bool) -> str:
        """The row's video id, or its name as typed if that fits none; reported once."""
        column = self._columns.roles["video"]
        name, trainee = row.cells[column], self._cell(row, "trainee")
        key = name, trainee
        if key not in self._videos:
            try:
                self._videos[key] = self._names.find(name, trainee)
            except SurgError as error:
                message, is_missing = str(error), isinstance(error, MissingVideo)
                # Few keep the video of a give-up. Without the row, its trainee might seem ready.
                needs_no_video = is_missing and self._gave_up(row)
                if needs_no_video:
                    message += " It counts as a give-up all the same."
                elif is_missing:
                    message += " Mend the name, add the video or delete the row."
                counts = rated or self._gave_up(row)
                self._fault(row, column, message, notice=needs_no_video or not counts)
                if not counts:
                    return name
                self._videos[key] = name
        return self._videos[key]

    def _spelling(self, role: str, name: str) -> str:
        """One spelling for a person who is typed in several ways."""
        key = person_key(name) if role == "trainee" else rater_key(name)
        first = self._spellings.setdefault((role, key), name)
        if folded(first) != folded(name):
            self._respelt[name] = first
        return first

    def _read_fact(self, row: SheetRow, role: str, cell: str, video: str) -> None:
        column = self._columns.roles[role]
        if role == "trainee":
            value = self._spelling(role, cell)
        elif cell.lower() in BLANKS:
            return
        elif (value := self._fact_readers[role](cell)) is None:
            message = f"{_quoted(cell)} is not {EXPECTED[role]}. Mend it, or list the column in"
            self._fault(row, column, f"{message} `ignore` {SETTINGS}.")
            return
        first = self._facts[role].setdefault(video, value)
        first_cell, first_path = self._first_cells.setdefault(
            (role, video), (cell, self._sheet.path)
        )
        if first == value:
            return
        where = "in a row above" if first_path == self._sheet.path else f"in {first_path.name}"
        message = f"{video} has the {role} {_quoted(cell)} here and '{first_cell}' {where}."
        if role == "date":  # a rater may have typed the day of the rating
            self._facts[role][video] = min(first, value)
            self._fault(row, column, f"{message} The earlier one is taken.", notice=True)
        elif role != "trainee" and self._sheet.path.name == FILE_NAME:
            # Raters who cannot see each other's entries will differ, and that must stop nothing.
            self._facts[role][video] = False if role == "finished" else value
            taken = "It counts as not finished." if role == "finished" else "This one is taken."
            self._fault(row, column, f"{message} {taken}", notice=True)
        else:
            self._fault(row, column, f"{message} Make them agree.")

    def _check_span(self, row: SheetRow, video: str) -> None:
        start, end = self._facts["start"].get(video, 0), self._facts["end"].get(video, math.inf)
        if self._cell(row, "end") and end <= start:
            message = f"{video} ends at {end:g} s, and starts at {start:g} s. Mend one of them."
            self._fault(row, self._columns.roles["end"], message)

    def _score(self, row: SheetRow, column: int) -> float:
        cell = row.cells[column]
        low, high = self._settings.scale
        value = to_number(cell)
        if value is not None and low <= value <= high:
            return value
        if value is not None:
            message = f"{cell} is off the scale, {low:g} to {high:g}. Mend it, or set `scale`"
            self._fault(row, column, f"{message} {SETTINGS}.")
        elif re.match(r"\d{4}-\d\d-\d\d", cell):
            message = f"{_quoted(cell)} is a date, as Excel makes of 3-4. Type one number instead."
            self._fault(row, column, message)
        elif cell.lower() not in BLANKS:
            self._fault(
                row, column, f"{_quoted(cell)} is not a score. Type one number, or nothing."
            )
        return math.nan
