"""Writes report.html."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import date
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from surg.cache import Cache
from surg.evaluate.names import Names
from surg.evaluate.rows import Scored
from surg.files import new_file
from surg.report import formats
from surg.report.background import attention_maps, provenance
from surg.report.parts import Figure, Section
from surg.runs.run import Run
from surg.study.model import Study

FILE_NAME = "report.html"


def write_report(
    study: Study,
    cache: Cache,
    runs: Sequence[Run],
    scored: Scored,
    notices: Sequence[str],
    names: Names,
    attention: Sequence[str],
) -> Path:
    pictures = [attention_maps(study, cache, attention, names)] if attention else []
    sections = [*scored.sections(), *pictures, provenance(cache, runs, names)]
    subject = f"codes {names.edition}" if names.anonymous else study.root.name
    title = f"Surgical {study.kind}: {subject}"
    page = _render(title, "" if names.anonymous else study.settings.note, sections, notices)
    with new_file(study.root / FILE_NAME) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace", newline="\n")
    return study.root / FILE_NAME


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
    script, style = (loader.get_source(jinja, f"report.{end}")[0] for end in ("js", "css"))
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
    runs = groupby(blocks, key=lambda block: isinstance(block, Figure))
    return [item for figures, own in runs for item in ([list(own)] if figures else own)]
