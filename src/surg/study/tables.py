"""Spreadsheets in and out: .xlsx, .csv and .tsv as people save them, and CSV that Excel opens."""

import csv
import io
import math
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from surg.errors import Problem, SurgError, unknown
from surg.files import new_file

SUFFIXES = (".xlsx", ".csv", ".tsv")
MAX_BYTES = 32 * 2**20
MAX_UNPACKED_BYTES = 128 * 2**20
MAX_CELLS = 5_000_000
MAX_COLUMNS = 1_000
HEADER_WITHIN = 50  # filled rows from the top

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # a few accents cannot tell more apart
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PADDING = " \t\r\n\xa0\u2007\u2009\u202f\u3000\u200b\u200e\u200f\ufeff"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_TYPESET_SIGNS = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,")
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>/]*>""")


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: list[str]  # trimmed; as many as the header has


@dataclass(frozen=True)
class Table:
    """The filled rows under a header, as text."""

    path: Path
    header: list[str]
    rows: list[Row]
    problems: list[Problem]  # rows that could not be split into the header's columns
    worksheet: str = ""
    lettered: bool = True  # do the columns stand in the file as they do here?

    @property
    def source(self) -> str:
        return f"{self.path}, sheet '{self.worksheet}'" if self.worksheet else str(self.path)

    def columns(self, *names: str) -> list[int]:
        """The columns with one of these headings, whatever their case, spacing or punctuation."""
        wanted = set(map(_key, names))
        return [column for column, name in enumerate(self.header) if _key(name) in wanted]

    def place(self, row: Row, column: int | None = None) -> str:
        """Where a row or cell is, for a message."""
        cell = "" if column is None else f", column {self.label(column)}"
        return f"{self.source}, row {row.number}{cell}"

    def label(self, column: int) -> str:
        if not self.lettered:
            return self.header[column]
        letters, rest = "", column + 1
        while rest:
            rest, letter = divmod(rest - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"{letters} ({self.header[column]})" if self.header[column] else letters


def plain(text: str) -> str:
    """`text` as lower-case words, for comparing headings."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


@lru_cache(maxsize=4096)
def _key(heading: str) -> str:
    return plain(heading).replace(" ", "")


@lru_cache(maxsize=4096)
def to_number(cell: str) -> float | None:
    """The number in a cell, or None. A comma is a decimal comma."""
    cell = cell.translate(_TYPESET_SIGNS)
    return float(cell.replace(",", ".")) if len(cell) < 40 and _NUMBER.fullmatch(cell) else None


def read_table(
    path: Path, keys: Collection[str], *, worksheet: str | None = None, encoding: str | None = None
) -> Table:
    """The one table in a file whose header has a column named as one of `keys`."""
    tables = read_tables(path, keys, worksheets=[worksheet] if worksheet else [], encoding=encoding)
    if len(tables) > 1:
        raise SurgError(
            f"More than one worksheet could be meant: {'; '.join(t.source for t in tables)}. "
            "Hide the others in Excel, or save the right one as a file of its own."
        )
    return tables[0]


def read_tables(
    path: Path,
    keys: Collection[str],
    *,
    worksheets: Sequence[str] = (),
    encoding: str | None = None,
) -> list[Table]:
    """Every visible or named worksheet that has a column named as one of `keys`; at least one."""
    if path.suffix.lower() == ".xlsx":
        grids = _workbook(path, worksheets)
    elif path.suffix.lower() in (*SUFFIXES, ".txt"):  # Excel saves "Unicode text" as .txt
        grids = {"": _delimited(path, encoding)}
    else:
        raise SurgError(f"surg cannot read the format of {path}. Save it as .xlsx or .csv.")
    wanted = set(map(_key, keys))
    tables = [_table(path, worksheet, rows, wanted) for worksheet, rows in grids.items()]
    if not any(tables):
        raise NoHeader(f"{path} has no header row with a column named '{next(iter(keys))}'.")
    return [table for table in tables if table]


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


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV that Excel opens cleanly. Text never runs as a formula; None and NaN are blank."""
    with new_file(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(_written, row) for row in [header, *rows])


def _written(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def _limit(path: Path, amount: int, most: int, unit: str) -> None:
    if amount > most:
        raise SurgError(
            f"{path} is too large: it has more than {most:,} {unit}. "
            "Copy just the table into a new file."
        )


def _read_bytes(path: Path) -> bytes:
    try:
        _limit(path, path.stat().st_size, MAX_BYTES, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise SurgError(
            f"{path} cannot be read: {error.strerror}. Check its path and permissions."
        ) from None


def _filled(path: Path, grid: Iterable[Sequence[Any]]) -> list[Row]:
    """The rows that hold something, as trimmed text."""
    rows: list[Row] = []
    width = 0
    for number, values in enumerate(grid, 1):
        if values.count("") < len(values):
            width = max(width, len(values))
            _limit(path, width * (len(rows) + 1), MAX_CELLS, "cells")
            if any(cells := [_text(value) for value in values]):
                rows.append(Row(number, cells))
    return rows


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # all the digits that Excel keeps
    text = str(getattr(value, "value", value)).strip(_PADDING)  # an error cell has a value
    if text[:1] == "'" and text[1:].startswith(_FORMULA_STARTS):  # as `write_csv` guards it
        text = text[1:]
    return unicodedata.normalize("NFC", text)


def _delimited(path: Path, encoding: str | None) -> list[Row]:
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
        return _filled(path, reader)
    except csv.Error as error:
        raise SurgError(
            f"{path}, line {reader.line_num}: {error}. Look there and above for a quotation mark "
            "that is not closed or a cell that is far too long, or save the sheet as .xlsx."
        ) from None


def _workbook(path: Path, named: Sequence[str]) -> dict[str, list[Row]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    content = _read_bytes(path)
    try:
        _check_unpacked_size(path, content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            for name in named:
                if name not in book.sheet_names:
                    raise unknown(f"worksheet of {path}:", name, book.sheet_names)
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            return {
                name: _filled(path, _unmerged(book.get_sheet_by_name(name, load_merged_cells=True)))
                for name in named or shown
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise SurgError(
            f"{path} is not a readable workbook ({error}). Open it in Excel and save it again "
            "as .xlsx, without a password."
        ) from None


def _check_unpacked_size(path: Path, content: bytes) -> None:
    """The reader holds every cell up to the last filled one: a far-off cell costs gigabytes."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.infolist()
        unpacked = sum(part.file_size for part in parts)
        _limit(path, unpacked, MAX_UNPACKED_BYTES, "bytes when unpacked")
        area = 0
        for part in parts:
            last_row, columns = 0, {b""}
            for cell in _FILLED_CELL.finditer(archive.read(part)):
                columns.add(cell[1])
                last_row = max(last_row, int(cell[2][:9]))
            last = max(columns, key=lambda letters: (len(letters), letters))[:4]
            area += last_row * sum((letter - 64) * 26**at for at, letter in enumerate(last[::-1]))
        _limit(path, area, MAX_CELLS, "cells up to its last filled one (Ctrl+End shows it)")


def _unmerged(sheet: Any) -> list[list[Any]]:
    """A worksheet's values, with a merged cell's value in every cell that it covers."""
    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        for row in grid[top : bottom + 1]:
            for column in range(left, min(right + 1, len(row))):
                row[column] = grid[top][left]
    return grid


def _table(path: Path, worksheet: str, rows: list[Row], keys: set[str]) -> Table | None:
    candidates = [row for row in rows[:HEADER_WITHIN] if keys & set(map(_key, row.cells))]
    if not candidates:
        return None
    # A title may hold the key too, but the header has more headings.
    top = max(
        candidates, key=lambda row: sum(to_number(cell) is None for cell in {*row.cells} - {""})
    )
    header = [" ".join(cell.split()) for cell in top.cells]
    _limit(path, sum(map(bool, header)), MAX_COLUMNS, "columns")
    table = Table(path, header, [], [], worksheet)
    for row in rows[rows.index(top) + 1 :]:
        if any(row.cells[len(header) :]):
            table.problems.append(
                Problem(
                    f"{table.place(row)} has more cells than the header. Put quotation marks "
                    "around a comment or number that holds the separator, or name the column."
                )
            )
        elif row.cells != top.cells:  # pasted lists repeat their header
            table.rows.append(Row(row.number, (row.cells + [""] * len(header))[: len(header)]))
    return table
