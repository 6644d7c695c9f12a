"""From the rows of a rating sheet to `Ratings`, with every fault and its place."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from surg.errors import Problem, SurgError, some
from surg.study.columns import BLANKS, SETTINGS, TOTALS, Columns, find_columns, find_roles
from surg.study.model import PART_NAMES, Rating, Ratings
from surg.study.names import MissingVideo, VideoNames, folded, without_zeros
from surg.study.settings.ratings import RatingsSettings
from surg.study.tables import Row, Table, plain, to_number

MAX_COMMENT = 10_000  # characters
_SUMMARY = re.compile(rf"(?i)((grand|overall|class) )?({'|'.join(TOTALS)})( scores?)?:?")


def read_ratings(
    tables: list[Table], names: VideoNames, settings: RatingsSettings
) -> tuple[Ratings | None, list[Problem]]:
    """The ratings in one or more worksheets; None if they hold no score yet."""
    reader = _Reader(names, settings)
    for table in tables:
        reader.read(table, table.worksheet if len(tables) > 1 else None)
    return reader.finish()


@lru_cache(maxsize=4096)
def _person(name: str) -> str:
    """The same for José and jose, or T01 and t-1: taking one person for two would leak."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", without_zeros(folded(name))))
    return " ".join(
        map(
            without_zeros, re.findall(r"\d+|\D+", re.sub(r"(?<!\d)[ ._-]+|[ ._-]+(?!\d)", "", bare))
        )
    )


def _short(cell: str) -> str:
    return f"'{cell}'" if len(cell) <= 60 else f"'{cell[:60]}...'"


class _Reader:
    def __init__(self, names: VideoNames, settings: RatingsSettings) -> None:
        self._names = names
        self._settings = settings
        self._problems: list[Problem] = []
        self._dimensions: dict[str, str] = {}  # plain heading -> heading
        self._rows: dict[tuple[str, str | None], tuple[Rating, str]] = {}  # by video and rater
        self._facts: dict[str, dict[str, Any]] = defaultdict(dict)  # role -> video -> value
        self._spellings: dict[tuple[str, str], str] = {}
        self._respelt: dict[str, str] = {}
        self._videos: dict[tuple[str, str], str] = {}  # name and trainee -> video id

    def read(self, table: Table, default_rater: str | None) -> None:
        roles = find_roles(table, self._settings)
        rows = [row for row in table.rows if not self._is_summary(row, roles["video"])]
        if skipped := sorted({row.number for row in table.rows} - {row.number for row in rows}):
            listed = some([str(number) for number in skipped])
            message = f"{table.source}: passed over as totals: row {listed}."
            self._problems.append(Problem(message, notice=True))
        self._table = table = replace(table, rows=rows)
        self._columns: Columns = find_columns(table, roles, self._settings)
        self._problems += table.problems + self._columns.problems
        if not self._columns.scores:
            return
        if others := [
            f"{table.label(c)} as {r}" for r, c in roles.items() if plain(table.header[c]) != r
        ]:
            self._problems.append(
                Problem(f"{table.source}: read {', '.join(others)}.", notice=True)
            )
        by_heading = {plain(table.header[column]): column for column in self._columns.scores}
        self._dimensions = self._dimensions or {k: table.header[c] for k, c in by_heading.items()}
        if by_heading.keys() != self._dimensions.keys():
            raise SurgError(
                f"{table.source} has other score columns than the worksheet before it. "
                f"List the common ones in `scores` {SETTINGS}."
            )
        for row in self._named_rows():
            self._read_row(row, [by_heading[key] for key in self._dimensions], default_rater)

    def finish(self) -> tuple[Ratings | None, list[Problem]]:
        trainees = self._facts["trainee"]
        ratings = Ratings(
            tuple(self._dimensions.values()),
            self._settings.scale,
            tuple(rating for rating, _ in self._rows.values()),
            trainees,
            self._facts["attempt"],
            self._facts["split"],
        )
        # A video of an unknown trainee could sit on the wrong side of a split.
        nameless = {r.video: at for r, at in self._rows.values() if r.video not in trainees}
        for video, place in nameless.items() if trainees else ():
            remedy = f"Fill it in, or list the column in `ignore` {SETTINGS}."
            self._problems.append(Problem(f"{place}: the trainee of {video} is blank. {remedy}"))
        if pairs := [f"'{name}' and '{first}'" for name, first in self._respelt.items()]:
            self._problems.append(Problem(f"Taken as one person: {some(pairs)}.", notice=True))
        return ratings if ratings.targets else None, self._problems

    def _fault(self, row: Row, column: int, message: str, notice: bool = False) -> None:
        self._problems.append(Problem(f"{self._table.place(row, column)}: {message}", notice))

    def _cell(self, row: Row, role: str) -> str:
        column = self._columns.roles.get(role)
        return "" if column is None else " ".join(row.cells[column].split())

    def _is_summary(self, row: Row, video: int) -> bool:
        """A row of column means or sums under the table."""
        name = row.cells[video]
        labels = [name] if name else row.cells
        return any(map(_SUMMARY.fullmatch, labels)) and not self._names.knows(name)

    def _is_rated(self, row: Row) -> bool:
        if len(set(row.cells) - {""}) == 1 and to_number(max(row.cells)) is None:
            return False  # a note, perhaps merged across the table
        scores = (row.cells[column].lower() for column in self._columns.scores)
        return not BLANKS.issuperset(scores) or bool(self._cell(row, "comment"))

    def _named_rows(self) -> Iterator[Row]:
        """The rows with a video. Saved as CSV, a merged id stays only in its first rater's row."""
        column = self._columns.roles["video"]
        name, above = "", 0
        raters: set[str] = set()
        continued = []
        for row in self._table.rows:
            rater = folded(self._cell(row, "rater"))
            if row.cells[column]:
                raters = raters if row.cells[column] == name else set()
                name = row.cells[column]
            elif name and rater and rater not in raters and row.number == above + 1:
                row.cells[column] = name
                continued.append(row.number)
            else:
                name = ""
                if self._is_rated(row):
                    self._fault(row, column, "the video is blank. Fill it in, or delete the row.")
                continue
            raters.add(rater)
            above = row.number
            yield row
        if continued:
            message = (
                f"{self._table.source}: a row with a further rater and no video, such as row "
                f"{continued[0]}, was read as the video above it."
            )
            self._problems.append(Problem(message, notice=True))

    def _read_row(self, row: Row, scores: list[int], default_rater: str | None) -> None:
        rated = self._is_rated(row)
        video = self._video(row, rated)
        if not rated and len(set(row.cells) - {""}) == 1:
            return
        for role in ("trainee", "attempt", "split"):
            if cell := self._cell(row, role):
                self._read_fact(row, role, cell, video)
        if not rated:
            return
        rater = self._spelling("rater", self._cell(row, "rater")) or default_rater
        comment = self._cell(row, "comment")
        if len(comment) > MAX_COMMENT:
            message = f"the comment has more than {MAX_COMMENT:,} characters. Shorten it."
            self._fault(row, self._columns.roles["comment"], message)
            comment = ""
        rating = Rating(video, rater, tuple(self._score(row, c) for c in scores), comment or None)
        first, place = self._rows.setdefault((video, rater), (rating, self._table.place(row)))
        if first is not rating:
            remedy = "Delete one row" + (
                "" if rater else ", or name their raters in a rater column"
            )
            message = f"{video} is rated twice{f' by {rater}' if rater else ''}: see {place}."
            self._fault(row, self._columns.roles["video"], f"{message} {remedy}.")

    def _video(self, row: Row, rated: bool) -> str:
        """The row's video id, or its name as typed if that fits none; reported once."""
        column = self._columns.roles["video"]
        name, trainee = key = row.cells[column], self._cell(row, "trainee")
        if key not in self._videos:
            try:
                self._videos[key] = self._names.find(name, trainee)
            except SurgError as error:
                remedy = " Mend the name, add the video or delete the row."
                message = f"{error}{remedy if isinstance(error, MissingVideo) else ''}"
                self._fault(row, column, message, notice=not rated)
                if not rated:
                    return name
                self._videos[key] = name
        return self._videos[key]

    def _spelling(self, role: str, name: str) -> str:
        """One spelling for a person who is typed in several ways."""
        key = _person(name) if role == "trainee" else without_zeros(folded(name))
        first = self._spellings.setdefault((role, key), name)
        if folded(first) != folded(name):
            self._respelt[name] = first
        return first

    def _read_fact(self, row: Row, role: str, cell: str, video: str) -> None:
        column = self._columns.roles[role]
        value: str | int | None
        if role == "trainee":
            value, remedy = self._spelling(role, cell), ""
        elif cell.lower() in BLANKS:
            return
        elif role == "split":
            value, remedy = PART_NAMES.get(cell.lower()), "train, val or test"
        else:
            number = re.fullmatch(r"[^\d-]*(\d{1,9})(?:[.,]0+)?\D*", cell)
            value = int(number[1]) if number else {"pre": 1, "post": 2}.get(cell.lower())
            remedy = "a whole number"
        if value is None:
            message = f"{_short(cell)} is not {remedy}. Mend it, or list the column in `ignore`"
            self._fault(row, column, f"{message} {SETTINGS}.")
        elif (first := self._facts[role].setdefault(video, value)) != value:
            message = f"{video} has the {role} {_short(cell)} here and '{first}' in a row above."
            self._fault(row, column, f"{message} Make them agree.")

    def _score(self, row: Row, column: int) -> float:
        cell = row.cells[column]
        low, high = self._settings.scale
        value = to_number(cell)
        if value is not None and low <= value <= high:
            return value
        if value is not None:
            message = f"{cell} is off the scale, {low:g} to {high:g}. Mend it, or set `scale`"
            self._fault(row, column, f"{message} {SETTINGS}.")
        elif re.match(r"\d{4}-\d\d-\d\d", cell):
            message = f"{_short(cell)} is a date, as Excel makes of 3-4. Type one number instead."
            self._fault(row, column, message)
        elif cell.lower() not in BLANKS:
            self._fault(row, column, f"{_short(cell)} is not a score. Type one number, or nothing.")
        return math.nan
