"""The class list as an Excel workbook."""

import zipfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from surg.classlist.peers import Peers
from surg.classlist.records import ClassList
from surg.files import new_file
from surg.report.classlist import tables
from surg.report.tables import Cell, Table

# The archive's comment. Excel drops it on saving, so a workbook that has it holds nobody's edits.
MARK = b"A class list by surg"
WIDEST = 70  # characters; longer text wraps
COLOURS = {"ready": "#cdebd3", "needs a rating": "#fde9b8"}


def is_unedited(path: Path) -> bool:
    return path.is_file() and path.read_bytes().endswith(MARK)


def save_workbook(class_list: ClassList, peers: Peers, path: Path) -> None:
    from xlsxwriter import Workbook

    about = [
        class_list.note,
        tables.headline(class_list).replace("`", ""),
        tables.standard_in_words(class_list.rubric),
        *tables.cautions(class_list),
        tables.checked_table(class_list).note,
        tables.examples_table(peers).note,
        "These are research scores, and no grounds for certifying anyone.",
    ]
    worksheets = [
        tables.trainees_table(class_list),
        tables.attempts_table(class_list, in_full=True),
        tables.to_rate_table(class_list),
        tables.checked_table(class_list),
        tables.examples_table(peers),
        Table("Notes", ["Notes"], [[sentences] for sentences in about if sentences]),
    ]
    dates = {tables.day(attempt): attempt.date for attempt in class_list.attempts if attempt.date}
    with new_file(path) as draft:
        with draft.open("wb") as file, Workbook(file, {"in_memory": True}) as book:
            for table in worksheets:
                _add_worksheet(book, table, dates)
        with zipfile.ZipFile(draft, "a") as archive:
            archive.comment = MARK


def _add_worksheet(book: Any, table: Table, dates: dict[str, datetime]) -> None:
    def style(**properties: object) -> Any:
        return book.add_format({"valign": "top", **properties})

    text, decimal, whole = style(num_format="@", text_wrap=True), style(num_format="0.0"), style()
    date, heading = style(num_format="d mmm yyyy", align="left"), style(bold=True, bottom=1)
    standings = {word: style(bg_color=colour) for word, colour in COLOURS.items()}
    sheet = book.add_worksheet(table.title)
    for column, title in enumerate(table.columns):
        cells = [row[column] for row in table.rows]
        sheet.set_column(column, column, _width(title, cells))
        sheet.write_string(0, column, title, heading)
        for row, cell in enumerate(cells, 1):
            if cell is None or cell == "":
                continue
            if not isinstance(cell, str):
                sheet.write_number(row, column, cell, whole if isinstance(cell, int) else decimal)
            elif title == "Date":
                sheet.write_datetime(row, column, dates[cell].date(), date)
            else:  # never a formula, a number or a link
                colours = standings if title == "Standing" else {}
                sheet.write_string(row, column, cell, colours.get(cell, text))
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(table.rows), len(table.columns) - 1)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.repeat_rows(0)


def _width(title: str, cells: Sequence[Cell]) -> int:
    longest = max((len(cell) for cell in cells if isinstance(cell, str)), default=0)
    return min(max(len(title) + 4, longest + 2), WIDEST)  # a heading has a filter's button
