"""Tables as text: for the terminal, for spreadsheets and for LaTeX."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import rich.table
from rich.cells import cell_len
from rich.console import Console
from rich.rule import Rule
from rich.text import Text

from surg.files import new_file, slug
from surg.metrics.intervals import Estimate
from surg.report.tables import Cell, Table
from surg.study.tables import write_csv

UNDEFINED = "\N{EN DASH}"
GAP = 2  # spaces between a terminal table's columns
TEXT_WIDTHS = (32, 28, 24, 20, 16)  # to which it folds its text, until it fits
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # a row's end would take these as its own
    | {"±": r"$\pm$", UNDEFINED: "--"}
)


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
    text = f"{value:,}" if isinstance(value, int) else f"{value:z.{digits}f}"
    if spread and isinstance(cell, Estimate) and not math.isnan(cell.spread):
        text += f" ±{cell.spread:.{digits}f}"
    return text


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
    lines = [wrapped(table.title, width), *_grid(table, width), wrapped(table.note, width)]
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
    with_spreads = [[shown(cell, table.digits, spread=True) for cell in line] for line in lines]
    without = [[shown(cell, table.digits) for cell in line] for line in lines]
    for kept in reversed(range(len(table.columns) + 1)):
        yield [
            long[:kept] + short[kept:] for long, short in zip(with_spreads, without, strict=True)
        ]
    for longest in TEXT_WIDTHS:
        yield [[_folded(text, longest) for text in line] for line in without]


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
    """Figures in full; an estimate's spread and interval get columns of their own."""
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
    write_csv(path, header, rows)


def _in_full(cell: Cell) -> list[Cell]:
    if not isinstance(cell, Estimate):
        return [cell, None, None, None]
    low, high = cell.interval or (None, None)
    return [cell.value, cell.spread, low, high]


def latex(table: Table) -> str:
    """A float for the booktabs package."""

    def line(row: Sequence[Cell]) -> str:
        cells = (shown(cell, table.digits, spread=True).translate(_LATEX) for cell in row)
        return " & ".join(cells) + r" \\"

    caption = printable(f"{table.title}. {table.note}".strip()).translate(_LATEX)
    alignment = "".join("r" if numeric else "l" for numeric in numeric_columns(table))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line(table.columns),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def export(tables: Sequence[Table], folder: Path) -> None:
    """Write each table as .csv and .tex, named after its title."""
    uses: Counter[str] = Counter()
    for table in tables:
        stem = slug(table.title).lower()
        uses[stem] += 1
        if uses[stem] > 1:
            stem += f"-{uses[stem]}"
        save_csv(table, folder / f"{stem}.csv")
        with new_file(folder / f"{stem}.tex") as draft:
            draft.write_text(latex(table), encoding="utf-8")
