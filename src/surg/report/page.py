"""Sections as a page that loads nothing, and the report as a file."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import date
from functools import cache
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from surg.errors import Problem
from surg.files import new_file
from surg.report import formats
from surg.report.names import Names
from surg.report.parts import Figure, Section
from surg.study.model import Study

FILE_NAME = "report.html"
ANONYMOUS_FILE_NAME = "report-anonymised.html"


def write_report(
    study: Study,
    kinds: Sequence[str],
    sections: Sequence[Section],
    problems: Sequence[Problem],
    runs_left_out: int,
    names: Names,
) -> Path:
    if names.anonymous:
        subject, note = f"codes {names.edition}", ""
        notices = _without_names(problems, runs_left_out)
    else:
        subject, note = study.root.name, study.settings.note
        notices = [problem.message for problem in problems]
    page = render(f"Surgical {' and '.join(kinds)}: {subject}", sections, note, notices)
    path = study.root / (ANONYMOUS_FILE_NAME if names.anonymous else FILE_NAME)
    with new_file(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace", newline="\n")
    return path


def _without_names(problems: Sequence[Problem], runs_left_out: int) -> list[str]:
    """Any problem may name a person, a video or a folder, so none is quoted."""
    notices = []
    if runs_left_out:
        notices.append(
            f"Left out as damaged or out of date: {formats.counted(runs_left_out, 'run')}."
        )
    if problems:
        notices.append("There are notices that may hold names. `surg evaluate` prints them.")
    return notices


def render(
    title: str,
    sections: Sequence[Section],
    note: str = "",
    notices: Sequence[str] = (),
    *,
    contents: bool = True,
) -> str:
    """The `note` stands under the title. The `notices` and the `contents` follow the answers."""
    jinja = templates()
    script = jinja.get_template("report.js").render()
    answers = [section for section in sections if section.is_answer] or list(sections[:1])
    return jinja.get_template("report.html").render(
        title=title,
        note=note,
        answers=answers,
        details=[section for section in sections if section not in answers],
        notices=notices,
        contents=contents,
        version=version("surg"),
        today=date.today(),
        formats=formats,
        script=script,
        # The page may run this one script, and load nothing.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


@cache
def templates() -> Environment:
    jinja = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters["kind"] = lambda block: type(block).__name__
    jinja.filters["gathered"] = _gathered
    return jinja


def _gathered(blocks: Sequence[object]) -> list[object]:
    """`blocks`, with each run of neighbouring figures of one size in a list."""

    def size(block: object) -> str | None:
        return ("small" if block.small else "large") if isinstance(block, Figure) else None

    gathered: list[object] = []
    for figure_size, neighbours in groupby(blocks, key=size):
        if figure_size:
            gathered.append(list(neighbours))
        else:
            gathered.extend(neighbours)
    return gathered
