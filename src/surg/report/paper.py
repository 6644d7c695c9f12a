"""Tables for a paper: LaTeX, and the folder that `--tables` keeps up to date."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence
from itertools import batched, zip_longest
from pathlib import Path

from surg.files import digest, new_file, slug
from surg.metrics.intervals import Estimate
from surg.report.formats import (
    TIED,
    UNDEFINED,
    caption,
    numeric_columns,
    printable,
    save_csv,
    shown,
)
from surg.report.tables import Cell, Table

STAMP = "% Written by surg, which replaces or removes this file and its CSV. Checksum: "
PAGE_LINES = 36
TEXT_WIDTH = 36  # longer names fold, or they would shrink the whole table
_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # a row's end would take these as its own
    | {"±": r"$\pm$", UNDEFINED: "--", TIED: r"\dag{}"}
)
_OPENING_QUOTE = re.compile(r"(?<!\S)'")


def export(tables: Sequence[Table], folder: Path, *, prune: bool = True) -> list[Path]:
    """Write each table as .csv and .tex, and `prune` those that an earlier call left behind.

    Returns what was removed. One that the user has renamed or edited is never removed.
    """
    uses: Counter[str] = Counter()
    obsolete = {path for path in folder.glob("*.tex") if prune and _is_as_written(path)}
    for table in tables:
        # A slug is cut short, and the split comes late in a title.
        stem = "-".join(slug(clause) for clause in table.title.rsplit(",", 3)).lower()
        uses[stem] += 1
        path = folder / (f"{stem}-{uses[stem]}.tex" if uses[stem] > 1 else f"{stem}.tex")
        save_csv(table, path.with_suffix(".csv"))
        text = latex(table, path.stem)
        with new_file(path) as draft:
            draft.write_text(f"{text}{STAMP}{_checksum(path, text)}\n", encoding="utf-8")
        obsolete.discard(path)
    for path in obsolete:
        path.with_suffix(".csv").unlink(missing_ok=True)
        path.unlink(missing_ok=True)
    return sorted(obsolete)


def latex(table: Table, label: str) -> str:
    """A float for the booktabs package, and more if the rows would not fit one page."""
    rows = [_row(row, table.digits) for row in table.rows]
    rows_a_page = max(1, PAGE_LINES // max(map(len, rows), default=1))
    first, *rest = list(batched(rows, rows_a_page, strict=False)) or [()]
    words = _text(f"{table.title}. {caption(table)}".strip())
    floats = [_float(table, rf"\caption{{{words}}}\label{{tab:{label}}}", first)]
    # No caption, which would take a number of its own.
    floats += [
        _float(table, rf"Table~\ref{{tab:{label}}}, continued.\par\smallskip", r) for r in rest
    ]
    return "".join(floats)


def _float(table: Table, heading: str, rows: Sequence[list[str]]) -> str:
    """With graphicx, a wide table shrinks to fit."""
    lines = [
        r"\begin{table}",
        r"\centering\setlength{\belowcaptionskip}{4pt}",
        heading,
        r"\small\setlength{\tabcolsep}{4pt}",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{_alignment(table)}}}",
        r"\toprule",
        _line([_text(column) for column in table.columns]),
        r"\midrule",
        *(line for row in rows for line in row),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _row(row: Sequence[Cell], digits: int) -> list[str]:
    cells = [_lines_of(cell, digits) for cell in row]
    lines = [_line(line) for line in zip_longest(*cells, fillvalue="")]
    if len(lines) > 1:
        lines[-1] += "[2pt]"
    return lines


def _alignment(table: Table) -> str:
    return "".join("r" if is_numeric else "l" for is_numeric in numeric_columns(table))


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _text(text: str) -> str:
    return _OPENING_QUOTE.sub("`", printable(text).translate(_ESCAPES))


def _lines_of(cell: Cell, digits: int) -> list[str]:
    """A figure has its interval beneath it."""
    if isinstance(cell, str):
        first, *rest = textwrap.wrap(
            printable(cell), TEXT_WIDTH, break_long_words=False, break_on_hyphens=False
        ) or [""]
        return [_text(first), *(rf"\quad {_text(line)}" for line in rest)]
    figure, space, spread = shown(cell, digits, spread=True).partition(" ")
    figure = _signed(figure)
    if not isinstance(cell, Estimate):
        return [figure]
    if cell.rank:
        figure = rf"\textbf{{{figure}}}" if cell.rank == "best" else rf"{figure}$^\dagger$"
    lines = [f"{figure}{space}{_text(spread)}"]
    if cell.interval:
        low, high = (_signed(shown(end, digits)) for end in cell.interval)
        lines.append(rf"{{\scriptsize [{low}, {high}]}}")
    return lines


def _signed(figure: str) -> str:
    return f"$-${_text(figure[1:])}" if figure.startswith("-") else _text(figure)


def _checksum(path: Path, text: str) -> str:
    sheet = path.with_suffix(".csv")
    return digest([path.name, text, sheet.read_bytes().hex() if sheet.is_file() else None])


def _is_as_written(path: Path) -> bool:
    if not path.is_file():
        return False
    text, _, checksum = path.read_text(encoding="utf-8", errors="replace").rpartition(STAMP)
    return checksum.strip() == _checksum(path, text)
