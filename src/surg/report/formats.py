"""Tables as text: for the terminal and for spreadsheets."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.rule import Rule
from rich.text import Text

from surg.metrics.intervals import Estimate
from surg.report.tables import Cell, PValue, Table
from surg.study.tables import write_csv

UNDEFINED = "\N{EN DASH}"
GAP = 2  # spaces between a terminal table's columns
TEXT_WIDTHS = (32, 28, 24, 20, 16)  # to which it folds its text, until it fits
TIED = "\N{DAGGER}"
_MARKS = {"best": "*", "tied": TIED, None: ""}  # in the terminal


def number(cell: Cell) -> float | None:
    """The figure in a cell, if it holds a defined one."""
    value = cell.value if isinstance(cell, Estimate) else cell
    if value is None or isinstance(value, str) or math.isnan(value):
        return None
    return value


def shown(cell: Cell, digits: int, *, spread: bool = False) -> str:
    if isinstance(cell, str):
        return printable(cell)
    if (value := number(cell)) is None:
        return UNDEFINED
    if isinstance(cell, PValue):
        return "<0.001" if cell < 0.001 else f"{cell:.3f}"
    text = f"{value:,}" if isinstance(value, int) else f"{value:z.{digits}f}"
    if spread and isinstance(cell, Estimate) and not math.isnan(cell.spread):
        text += f" ±{cell.spread:.{digits}f}"
    return text


def caption(table: Table, *, in_terminal: bool = False) -> str:
    """The table's note, and a key to the intervals and marks that are shown."""
    estimates = [cell for row in table.rows for cell in row if isinstance(cell, Estimate)]
    ranks, sentences = {estimate.rank for estimate in estimates}, [table.note]
    if not in_terminal and any(estimate.interval for estimate in estimates):
        source = f", from resampling {table.resampled}" if table.resampled else ""
        sentences.append(f"Beneath a figure is its 95% interval{source}.")
    if "best" in ranks:
        mark = "*" if in_terminal else "Bold"
        sentences.append(f"{mark} marks the best, where a paired test tells it from every other.")
    if "tied" in ranks:
        sentences.append(f"{TIED} marks the best and those that a paired test cannot tell from it.")
    return " ".join(filter(None, sentences))


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def either(words: Sequence[str]) -> str:
    """As in "a, b or c"."""
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def printable(text: str) -> str:
    """`text` on one line, without the control codes that could steer a terminal."""
    return "".join(sign if sign.isprintable() else " " for sign in text)


def numeric_columns(table: Table) -> list[bool]:
    columns = range(len(table.columns))
    return [not any(isinstance(row[column], str) for row in table.rows) for column in columns]


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, break_on_hyphens=False)


def for_terminal(table: Table, width: int) -> str:
    note = caption(table, in_terminal=True)
    lines = [wrapped(table.title, width), *_grid(table, width), wrapped(note, width)]
    return "\n".join(lines).rstrip()


def _grid(table: Table, width: int) -> list[str]:
    """No figure is ever cut: if no layout fits, the columns of figures are split in two."""
    numeric = numeric_columns(table)
    for texts in _layouts(table):
        if _width_of(texts) <= width:
            return _drawn(texts, numeric)
    figures = [column for column, is_numeric in enumerate(numeric) if is_numeric]
    if len(figures) < 2:
        return _drawn(texts, numeric)
    half = len(figures) // 2
    first, second = _without(table, figures[half:]), _without(table, figures[:half])
    return [*_grid(first, width), "", *_grid(second, width)]


def _layouts(table: Table) -> Iterator[list[list[str]]]:
    """The text of every cell, ever narrower: spreads give way from the right, then text folds."""
    lines = [table.columns, *table.rows]
    with_spreads = [[_marked(cell, table.digits, spread=True) for cell in line] for line in lines]
    without = [[_marked(cell, table.digits, spread=False) for cell in line] for line in lines]
    for kept in reversed(range(len(table.columns) + 1)):
        yield [
            long[:kept] + short[kept:] for long, short in zip(with_spreads, without, strict=True)
        ]
    for longest in TEXT_WIDTHS:
        yield [[_folded(text, longest) for text in line] for line in without]


def _marked(cell: Cell, digits: int, spread: bool) -> str:
    """The mark goes in front, so that the digits stay in line."""
    mark = _MARKS[cell.rank] if isinstance(cell, Estimate) else ""
    return mark + shown(cell, digits, spread=spread)


def _folded(text: str, width: int) -> str:
    """What goes on below is indented, so that it is not taken for another row."""
    return textwrap.fill(
        text, width, subsequent_indent=" ", break_long_words=False, break_on_hyphens=False
    )


def _column_widths(texts: list[list[str]]) -> list[int]:
    return [
        max(map(cell_len, "\n".join(column).split("\n"))) for column in zip(*texts, strict=True)
    ]


def _width_of(texts: list[list[str]]) -> int:
    widths = _column_widths(texts)
    return sum(widths) + GAP * (len(widths) - 1)


def _drawn(texts: list[list[str]], numeric: Sequence[bool]) -> list[str]:
    """As `Text`, a cell is never read as markup."""
    grid = rich.table.Table.grid(padding=(0, GAP))
    for is_numeric, width in zip(numeric, _column_widths(texts), strict=True):
        grid.add_column(justify="right" if is_numeric else "left", width=width, no_wrap=True)
    headings, *rows = texts
    grid.add_row(*map(Text, headings))
    grid.add_row(*(Rule(characters="-") for _ in headings))
    for row in rows:
        grid.add_row(*map(Text, row))
    console = Console()
    lines = console.render_lines(grid, console.options.update_width(_width_of(texts)))
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def _without(table: Table, dropped: list[int]) -> Table:
    kept = [column for column in range(len(table.columns)) if column not in dropped]
    rows = [[row[column] for column in kept] for row in table.rows]
    return replace(table, columns=[table.columns[column] for column in kept], rows=rows)


def save_csv(table: Table, path: Path) -> None:
    """Figures in full; an estimate's spread and interval get columns of their own, and
    the ranks come last."""
    header: list[str] = []
    rows: list[list[Cell]] = [[] for _ in table.rows]
    for column, heading in enumerate(table.columns):
        cells = [row[column] for row in table.rows]
        has_estimates = any(isinstance(cell, Estimate) for cell in cells)
        header.append(heading)
        if has_estimates:
            header += [f"{heading} sd", f"{heading} low", f"{heading} high"]
        for row, cell in zip(rows, cells, strict=True):
            row += _in_full(cell) if has_estimates else [cell]
    for column, heading in enumerate(table.columns):
        ranks = [getattr(row[column], "rank", None) for row in table.rows]
        if any(ranks):
            header.append(f"{heading} rank")
            for row, rank in zip(rows, ranks, strict=True):
                row.append(rank)
    write_csv(path, header, rows)


def _in_full(cell: Cell) -> list[Cell]:
    if not isinstance(cell, Estimate):
        return [cell, None, None, None]
    low, high = cell.interval or (None, None)
    return [cell.value, cell.spread, low, high]
