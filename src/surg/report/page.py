"""Writes report.html."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import date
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
    page = _render(f"Surgical {' and '.join(kinds)}: {subject}", note, sections, notices)
    with new_file(study.root / FILE_NAME) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace", newline="\n")
    return study.root / FILE_NAME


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


def _render(title: str, note: str, sections: Sequence[Section], notices: Sequence[str]) -> str:
    loader = PackageLoader(__package__)
    jinja = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters["kind"] = lambda block: type(block).__name__
    jinja.filters["gathered"] = _gathered
    script, _, _ = loader.get_source(jinja, "report.js")
    style, _, _ = loader.get_source(jinja, "report.css")
    return jinja.get_template("report.html").render(
        title=title,
        note=note,
        sections=sections,
        notices=notices,
        version=version("surg"),
        today=date.today(),
        formats=formats,
        style=style,
        script=script,
        # The page may run this one script, and load nothing.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _gathered(blocks: Sequence[object]) -> list[object]:
    """`blocks`, with each run of neighbouring figures in a list."""
    gathered: list[object] = []
    for are_figures, neighbours in groupby(blocks, key=lambda block: isinstance(block, Figure)):
        if are_figures:
            gathered.append(list(neighbours))
        else:
            gathered.extend(neighbours)
    return gathered
