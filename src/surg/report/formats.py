"""Tables as text: for the terminal, for spreadsheets and for LaTeX."""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, starmap, zip_longest
from pathlib import Path

from rich.cells import cell_len

from surg.files import new_file, slug
from surg.metrics.intervals import Estimate
from surg.report.tables import Cell, Table
from surg.study.tables import write_csv

UNDEFINED = "\N{EN DASH}"
FOLDS = (32, 28, 24, 20, 16)  # the widths of text that a terminal table tries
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
    return None if value is None or isinstance(value, str) or math.isnan(value) else value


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
    return f"{count} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """`text` on one line, without the control codes that could steer a terminal."""
    return "".join(sign if sign.isprintable() else " " for sign in text)


def numeric_columns(table: Table) -> list[bool]:
    columns = range(len(table.columns))
    return [not any(isinstance(row[at], str) for row in table.rows) for at in columns]


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, break_on_hyphens=False)


def for_terminal(table: Table, width: int) -> str:
    lines = _grid(table, width)
    return "\n".join([wrapped(table.title, width), *lines, wrapped(table.note, width)]).rstrip()


def _grid(table: Table, width: int) -> list[str]:
    """Where room is short, spreads give way from the right, then text folds, then figures halve."""
    numeric = numeric_columns(table)
    layouts = [(spreads, width) for spreads in range(len(numeric), -1, -1)]
    for spreads, longest in layouts + [(0, longest) for longest in FOLDS]:
        rows = [_lines(row, table.digits, spreads, longest) for row in [table.columns, *table.rows]]
        widths = [max(map(cell_len, column)) for column in zip(*chain(*rows), strict=True)]
        if fits := sum(widths) + 2 * (len(widths) - 1) <= width:
            break
    figures = [at for at, own in enumerate(numeric) if own]
    if not fits and len(figures) > 1:
        half = len(figures) // 2
        first, second = _without(table, figures[half:]), _without(table, figures[:half])
        return [*_grid(first, width), "", *_grid(second, width)]

    def padded(at: int, text: str) -> str:
        space = " " * (widths[at] - cell_len(text))
        return space + text if numeric[at] else text + space

    rows.insert(1, [["-" * own for own in widths]])
    return ["  ".join(starmap(padded, enumerate(line))).rstrip() for line in chain(*rows)]


def _lines(row: Sequence[Cell], digits: int, spreads: int, longest: int) -> list[Sequence[str]]:
    """A row as lines of cells. Text that is too long goes on below, indented."""
    fold = textwrap.TextWrapper(
        max(longest, FOLDS[-1]), subsequent_indent=" ", break_long_words=False,
        break_on_hyphens=False,
    ).wrap  # fmt: skip
    cells = [fold(shown(cell, digits, spread=at < spreads)) or [""] for at, cell in enumerate(row)]
    return list(zip_longest(*cells, fillvalue=""))


def _without(table: Table, dropped: list[int]) -> Table:
    kept = [at for at in range(len(table.columns)) if at not in dropped]
    rows = [[row[at] for at in kept] for row in table.rows]
    return replace(table, columns=[table.columns[at] for at in kept], rows=rows)


def save_csv(table: Table, path: Path) -> None:
    """Figures in full; an estimate's spread and interval get columns of their own."""
    columns: list[tuple[str, list[Cell]]] = []
    for at, heading in enumerate(table.columns):
        cells = [row[at] for row in table.rows]
        columns.append((heading, [c.value if isinstance(c, Estimate) else c for c in cells]))
        if any(isinstance(cell, Estimate) for cell in cells):
            full = [cell if isinstance(cell, Estimate) else Estimate(math.nan) for cell in cells]
            columns.append((f"{heading} sd", [cell.spread for cell in full]))
            for end, name in enumerate(["low", "high"]):
                columns.append(
                    (f"{heading} {name}", [c.interval and c.interval[end] for c in full])
                )
    header, values = zip(*columns, strict=True)
    write_csv(path, header, zip(*values, strict=True))


def latex(table: Table) -> str:
    """A float for the booktabs package."""

    def line(row: tuple[Cell, ...]) -> str:
        cells = (shown(cell, table.digits, spread=True).translate(_LATEX) for cell in row)
        return " & ".join(cells) + r" \\"

    caption = printable(f"{table.title}. {table.note}".strip()).translate(_LATEX)
    alignment = "".join("r" if numeric else "l" for numeric in numeric_columns(table))
    lines = [
        *(r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"),
        *(rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(tuple(table.columns))),
        *(r"\midrule", *(line(tuple(row)) for row in table.rows), r"\bottomrule"),
        *(r"\end{tabular}", r"\end{table}", ""),
    ]
    return "\n".join(lines)


def export(tables: list[Table], folder: Path) -> None:
    """Write each table as .csv and .tex, named after its title."""
    uses: Counter[str] = Counter()
    for table in tables:
        stem = slug(table.title).lower()
        uses[stem] += 1
        stem += f"-{uses[stem]}" * (uses[stem] > 1)
        save_csv(table, folder / f"{stem}.csv")
        with new_file(folder / f"{stem}.tex") as draft:
            draft.write_text(latex(table), encoding="utf-8")
