"""The cells of Excel's and LibreOffice's workbooks, within limits on their size."""

import io
import lzma
import re
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from surg.errors import SurgError, require_known

Grid = list[list[Any]]
Merged = tuple[tuple[int, int], tuple[int, int]]  # its first and last row and column

MAX_UNPACKED_BYTES = 128 * 2**20
MAX_CELLS = 5_000_000

_AREA = "cells up to its last filled one (Ctrl+End shows it)"
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>/]*>""")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_XLS = b"\xd0\xcf\x11\xe0"
# The reader loads an .xls file at once. For a damaged one it may ask for gigabytes, and abort.
_TRY_XLS = """
import io, sys, python_calamine
if sys.platform == "linux":
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
"""
_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, ElementTree.ParseError),
    *(EOFError, OSError, RuntimeError, LookupError, ValueError),
)


def refuse_over(path: Path, amount: int, most: int, unit: str) -> None:
    if amount > most:
        raise SurgError(
            f"{path} is too large: it has more than {most:,} {unit}. "
            "Copy just the table into a new file."
        )


def worksheets_in(path: Path, content: bytes, named: Sequence[str]) -> Iterator[tuple[str, Grid]]:
    """The `named` worksheets, or else the visible ones, whatever format the suffix claims."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        ods_merges = None
        if content.startswith(_XLS):
            _try_apart(content)
        else:
            ods_merges = _survey_archive(path, content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            require_known(f"worksheet of {path}:", named, book.sheet_names)
            shown = [
                worksheet.name
                for worksheet in book.sheets_metadata
                if worksheet.visible == SheetVisibleEnum.Visible
            ]
            for name in named or shown:
                worksheet = book.get_sheet_by_name(name, load_merged_cells=ods_merges is None)
                last_row, last_column = worksheet.end or (0, 0)
                refuse_over(path, last_row * last_column, MAX_CELLS, _AREA)
                merges = worksheet.merged_cell_ranges if ods_merges is None else ods_merges[name]
                grid = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
                yield name, _unmerged(grid, merges)
    except BaseException as error:
        is_panic = type(error).__name__ == "PanicException"  # Rust's, which cannot be imported
        if not is_panic and not isinstance(error, (CalamineError, *_UNREADABLE)):
            raise
        raise SurgError(
            f"{path} is not a readable workbook ({error}). Open it in Excel and save it again "
            "as .xlsx, without a password."
        ) from None


def _try_apart(content: bytes) -> None:
    command = [sys.executable, "-P", "-c", _TRY_XLS]
    if subprocess.run(command, input=content, capture_output=True, check=False).returncode:
        raise ValueError("it is damaged or locked")


def _survey_archive(path: Path, content: bytes) -> dict[str, list[Merged]] | None:
    """The reader holds every cell up to the last filled one: a far-off cell costs gigabytes.

    Of an OpenDocument file this gives the merged cells, which the reader does not.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.infolist()
        unpacked = sum(part.file_size for part in parts)
        refuse_over(path, unpacked, MAX_UNPACKED_BYTES, "bytes when unpacked")
        if "content.xml" in archive.namelist():
            with archive.open("content.xml") as tables:
                return _survey_ods(path, tables)
        area = 0
        for part in parts:
            last_row, columns = 0, {b""}
            for cell in _FILLED_CELL.finditer(archive.read(part)):
                columns.add(cell[1])
                last_row = max(last_row, int(cell[2][:9]))
            area += last_row * max(map(_column_number, columns))
        refuse_over(path, area, MAX_CELLS, _AREA)
    return None


def _survey_ods(path: Path, tables: IO[bytes]) -> dict[str, list[Merged]]:
    """Cells have no address here. Each follows the one before, and may be repeated."""

    def count(element: ElementTree.Element, what: str) -> int:
        return max(1, int(element.get(f"{_ODS}number-{what}", 1)))

    by_table: dict[str, list[Merged]] = {}
    merges: list[Merged] = []
    row = height = width = area = 0
    for _, element in ElementTree.iterparse(tables):
        if element.tag == f"{_ODS}table-row":
            column, next_row = 0, row + count(element, "rows-repeated")
            for cell in element:
                down, across = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                if down * across > 1:
                    merges.append(((row, column), (row + down - 1, column + across - 1)))
                column += count(cell, "columns-repeated")
                if cell.get(_ODS_TYPE) or cell.get(f"{_ODS}formula"):
                    height, width = next_row, max(width, column)
            refuse_over(path, area + height * width, MAX_CELLS, _AREA)
            row = next_row
            element.clear()
        elif element.tag == f"{_ODS}table":
            by_table[element.get(f"{_ODS}name", "")], merges = merges, []
            area += height * width
            row = height = width = 0
    return by_table


def _column_number(letters: bytes) -> int:
    """A is 1 and AA is 27. Four letters are already past Excel's last column."""
    number = 0
    for letter in letters[:4]:
        number = 26 * number + letter - ord("A") + 1
    return number


def _unmerged(grid: Grid, merges: Sequence[Merged]) -> Grid:
    """With a merged cell's value in every cell that it covers."""
    for (top, left), (bottom, right) in merges:
        for row in grid[top : bottom + 1]:
            for column in range(left, min(right + 1, len(row))):
                row[column] = grid[top][left]
    return grid
