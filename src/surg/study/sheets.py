"""Reading spreadsheets: workbooks, .csv and .tsv as people save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from surg.errors import Problem, SurgError, some
from surg.study.tables import FORMULA_STARTS
from surg.study.workbooks import MAX_CELLS, refuse_over, worksheets_in

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*WORKBOOK_SUFFIXES, ".csv", ".tsv")
OTHER_SUFFIXES = (".numbers", ".xlsb")  # found, so that their owners are told what to do
MAX_BYTES = 32 * 2**20
MAX_COLUMNS = 1_000
HEADER_WITHIN = 50  # filled rows from the top

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # a few accents cannot tell more apart
_PADDING = " \t\r\n\xa0\u2007\u2009\u202f\u3000\u200b\u200e\u200f\ufeff"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_TYPESET_SIGNS = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,")


class SheetRow(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: list[str]  # trimmed; as many as the header has


@dataclass(frozen=True)
class Sheet:
    """The filled rows under a header, as text."""

    path: Path
    header: list[str]
    rows: list[SheetRow]
    problems: list[Problem]  # rows that could not be split into the header's columns
    worksheet: str = ""
    lettered: bool = True  # do the columns stand in the file as they do here?
    row_names: Mapping[int, str] = field(default_factory=dict)  # where the file has no rows

    @property
    def source(self) -> str:
        return f"{self.path}, sheet '{self.worksheet}'" if self.worksheet else str(self.path)

    @property
    def listed_headings(self) -> str:
        return some([heading for heading in self.header if heading], 30)

    def unused(self, used: Container[int]) -> list[str]:
        """The labels of the other columns that have a heading or a filled cell."""
        return [
            self.label(column)
            for column, heading in enumerate(self.header)
            if column not in used and (heading or any(row.cells[column] for row in self.rows))
        ]

    def columns(self, *headings: str) -> list[int]:
        """The columns with one of these headings, whatever their case, spacing or punctuation."""
        wanted = set(map(_key, headings))
        return [column for column, heading in enumerate(self.header) if _key(heading) in wanted]

    def column(self, *headings: str, prefer_exact: bool = False) -> int | None:
        """The one column with any of these headings, if there is one. Two are an error.

        With `prefer_exact`, a heading that is spelt just as given wins over the others.
        """
        found = self.columns(*headings)
        if prefer_exact:
            found = [column for column in found if self.header[column] in headings] or found
        if len(found) > 1:
            rivals = " and ".join(map(self.label, found))
            raise SurgError(
                f"{self.source}: the columns {rivals} mean the same. Rename or remove one."
            )
        return found[0] if found else None

    def required_column(self, *headings: str, remedy: str = "Add it.") -> int:
        column = self.column(*headings)
        if column is None:
            raise SurgError(
                f"{self.source} needs one column named '{headings[0]}'. {remedy} "
                f"Its columns are: {self.listed_headings}."
            )
        return column

    @contextmanager
    def errors_at(self, row: SheetRow, column: int | None = None) -> Iterator[None]:
        """Put the row's or cell's place before the message of an error."""
        try:
            yield
        except SurgError as error:
            raise SurgError(f"{self.place(row, column)}: {error}") from None

    def place(self, row: SheetRow, column: int | None = None) -> str:
        """Where a row or cell is, for a message."""
        if row.number in self.row_names:
            return f"{self.source}, {self.row_name(row)}"
        cell = "" if column is None else f", column {self.label(column)}"
        return f"{self.source}, {self.row_name(row)}{cell}"

    def row_name(self, row: SheetRow) -> str:
        return self.row_names.get(row.number, f"row {row.number}")

    def label(self, column: int) -> str:
        """A column as the user sees it: "C (Flow)"."""
        if not self.lettered:
            return self.header[column]
        letters, rest = "", column + 1
        while rest:
            rest, letter = divmod(rest - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"{letters} ({self.header[column]})" if self.header[column] else letters


def heading_words(text: str) -> str:
    """`text` as lower-case words, for comparing headings."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


@lru_cache(maxsize=4096)
def _key(heading: str) -> str:
    return heading_words(heading).replace(" ", "")


@lru_cache(maxsize=4096)
def to_number(cell: str) -> float | None:
    """The number in a cell, or None. A comma is a decimal comma."""
    cell = cell.translate(_TYPESET_SIGNS)
    return float(cell.replace(",", ".")) if len(cell) < 40 and _NUMBER.fullmatch(cell) else None


def converted(paths: list[Path]) -> list[Path]:
    """The original of a sheet that was saved again as .xlsx or as text may stay beside it."""
    return [
        path for path in paths if path.suffix.lower() in (".xlsx", ".csv", ".tsv", ".txt")
    ] or paths


def read_sheet(
    path: Path, keys: Collection[str], *, worksheet: str | None = None, encoding: str | None = None
) -> Sheet:
    """The one sheet in a file whose header has a column named as one of `keys`."""
    sheets = read_sheets(path, keys, worksheets=[worksheet] if worksheet else [], encoding=encoding)
    if len(sheets) > 1:
        listed = "; ".join(sheet.source for sheet in sheets)
        raise SurgError(
            f"More than one worksheet could be meant: {listed}. "
            "Hide the others in Excel, or save the right one as a file of its own."
        )
    return sheets[0]


def read_sheets(
    path: Path,
    keys: Collection[str],
    *,
    worksheets: Sequence[str] = (),
    encoding: str | None = None,
) -> list[Sheet]:
    """Every visible or named worksheet that has a column named as one of `keys`; at least one."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        found = worksheets_in(path, _read_bytes(path), worksheets)
        grids = {name: _filled_rows(path, grid) for name, grid in found}
    elif path.suffix.lower() in (*SUFFIXES, ".txt"):  # Excel saves "Unicode text" as .txt
        grids = {"": _read_delimited(path, encoding)}
    else:
        raise SurgError(f"surg cannot read the format of {path}. Save it as .xlsx or .csv.")
    wanted = set(map(_key, keys))
    sheets = [_under_header(path, worksheet, rows, wanted) for worksheet, rows in grids.items()]
    if not any(sheets):
        raise NoHeader(f"{path} has no header row with a column named '{next(iter(keys))}'.")
    return [sheet for sheet in sheets if sheet]


def read_text(path: Path, encoding: str | None = None) -> str:
    from charset_normalizer import from_bytes

    encodings = [encoding] if encoding else _ENCODINGS
    decoded = from_bytes(_read_bytes(path), cp_isolation=encodings, threshold=1.0).best()
    if decoded is None or "\0" in str(decoded):
        raise SurgError(
            f"{path} is damaged or not text that surg can read. Save it as .xlsx or 'CSV UTF-8'."
        )
    return str(decoded)


class NoHeader(SurgError):
    """No row near the top names the column that was asked for."""


def _read_bytes(path: Path) -> bytes:
    try:
        refuse_over(path, path.stat().st_size, MAX_BYTES, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise SurgError(
            f"{path} cannot be read: {error.strerror}. Check its path and permissions."
        ) from None


def _filled_rows(path: Path, grid: Iterable[Sequence[Any]]) -> list[SheetRow]:
    """The rows that hold something, as trimmed text."""
    rows: list[SheetRow] = []
    width = 0
    for number, values in enumerate(grid, 1):
        if values.count("") < len(values):
            width = max(width, len(values))
            refuse_over(path, width * (len(rows) + 1), MAX_CELLS, "cells")
            if any(cells := [_text(value) for value in values]):
                rows.append(SheetRow(number, cells))
    return rows


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # all the digits that Excel keeps
    text = str(getattr(value, "value", value)).strip(_PADDING)  # an error cell has a value
    if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS):  # as `write_csv` guards it
        text = text[1:]
    return unicodedata.normalize("NFC", text)


def _read_delimited(path: Path, encoding: str | None) -> list[SheetRow]:
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    text = read_text(path, encoding)
    dialects = [SimpleDialect(delimiter, '"', "") for delimiter in ",;\t|"]
    fit = ConsistencyDetector(skip=False).compute_consistency_scores(text[:8000], dialects)
    delimiter = str(max(dialects, key=lambda dialect: fit[dialect].Q or 0).delimiter)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        return _filled_rows(path, reader)
    except csv.Error as error:
        raise SurgError(
            f"{path}, line {reader.line_num}: {error}. Look there and above for a quotation mark "
            "that is not closed or a cell that is far too long, or save the sheet as .xlsx."
        ) from None


def _under_header(path: Path, worksheet: str, rows: list[SheetRow], keys: set[str]) -> Sheet | None:
    candidates = [row for row in rows[:HEADER_WITHIN] if keys & set(map(_key, row.cells))]
    if not candidates:
        return None
    # A title may hold the key too, but the header has more headings.
    top = max(candidates, key=_count_headings)
    header = [" ".join(cell.split()) for cell in top.cells]
    refuse_over(path, sum(map(bool, header)), MAX_COLUMNS, "columns")
    sheet = Sheet(path, header, [], [], worksheet)
    for row in rows[rows.index(top) + 1 :]:
        if any(row.cells[len(header) :]):
            sheet.problems.append(
                Problem(
                    f"{sheet.place(row)} has more cells than the header. Put quotation marks "
                    "around a comment or number that holds the separator, or name the column."
                )
            )
        elif row.cells != top.cells:  # pasted lists repeat their header
            padded = row.cells + [""] * len(header)
            sheet.rows.append(SheetRow(row.number, padded[: len(header)]))
    return sheet


def _count_headings(row: SheetRow) -> int:
    return len({cell for cell in row.cells if cell and to_number(cell) is None})
