"""`surg evaluate`: scores the runs that are up to date, and writes what was asked for."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from surg.errors import Problem, SurgError, raise_errors
from surg.evaluate.names import Names, coded_names
from surg.evaluate.rows import Row, Scored
from surg.heads.catalogue import Catalogue
from surg.report.formats import export, for_terminal, save_csv, wrapped
from surg.report.tables import Table
from surg.runs.run import Run
from surg.runs.store import RunStore
from surg.runs.survey import survey
from surg.workspace import study_problems


@dataclass(frozen=True)
class Evaluation:
    rows: Sequence[Row]
    tables: Sequence[Table]
    summary: Sequence[str]  # for a skill study, the verdict
    problems: Sequence[Problem]
    written: Sequence[Path]
    next_step: str = ""

    def to_json(self) -> list[dict[str, Any]]:
        return [row.to_json() for row in self.rows]

    def __str__(self) -> str:
        width = shutil.get_terminal_size().columns
        paragraphs = [for_terminal(table, width) for table in self.tables]
        paragraphs += [wrapped(sentences, min(width, 100)) for sentences in self.summary]
        ending = [f"Wrote {path}" for path in self.written]
        ending += [f"Next: {self.next_step}"] if self.next_step else []
        return "\n\n".join(filter(None, [*paragraphs, "\n".join(ending)]))


def evaluate_runs(
    folder: str | Path = ".",
    *,
    report: bool = False,
    predictions: str | Path | None = None,
    anonymise: bool = False,
    per_video: str | Path | None = None,
    tables: str | Path | None = None,
    attention: Sequence[str] = (),
) -> Evaluation:
    """Score a study's saved runs, or an outside model's `predictions` file.

    `report` writes report.html, with attention maps of the videos named in `attention`.
    `per_video` is a CSV file to write, and `tables` a folder for every table as CSV and LaTeX.
    `anonymise` replaces names with codes, and writes their key to runs/.
    """
    store = RunStore(folder)
    study, cache = store.study, store.cache
    raise_errors(study.problems if predictions else study_problems(study, cache))
    names = coded_names(study, cache.keys) if anonymise else Names()
    runs, nameless = ([], []) if predictions else _current_runs(store)
    scored = _score(store, runs, Path(predictions) if predictions else None, names)
    problems = [*nameless, *scored.problems]

    written = []
    if per_video:
        written.append(_write_per_video(scored, Path(per_video)))
    if tables:
        export([*scored.tables, *scored.more_tables], Path(tables))
        written.append(Path(tables))
    if report or attention:
        from surg.report.page import write_report  # matplotlib

        notices = [problem.message for problem in (nameless if anonymise else problems)]
        if anonymise and scored.problems:
            notices.append("There are notices that may hold names. `surg evaluate` prints them.")
        written.append(write_report(study, cache, runs, scored, notices, names, attention))
    if anonymise and written:
        written.append(study.runs_dir / f"codes-{names.edition}.csv")
        save_csv(names.key(), written[-1])
    next_step = "surg predict VIDEO" if report or attention else "surg evaluate --report"
    return Evaluation(
        scored.rows,
        scored.tables,
        scored.summary,
        problems,
        written,
        "" if predictions else next_step,
    )


def _current_runs(store: RunStore) -> tuple[list[Run], list[Problem]]:
    found = survey(store, Catalogue(store.study).method)
    if not found.runs:
        none = f"There are no trained models in {store.folder}. Run `surg train-heads`."
        raise SurgError("\n".join(map(str, found.problems)) or none)
    return found.runs, found.problems


def _score(store: RunStore, runs: list[Run], outside: Path | None, names: Names) -> Scored:
    study = store.study
    if study.kind == "workflow":
        from surg.evaluate.workflow import results as workflow

        if outside:
            return workflow.score_outside(store, outside, names)
        return workflow.score_workflow(store, runs, names)
    from surg.evaluate.skill import results as skill

    if outside:
        return skill.score_outside(store, outside, names)
    return skill.score_skill(store, runs, names)


def _write_per_video(scored: Scored, path: Path) -> Path:
    if path.suffix.lower() != ".csv":
        raise SurgError(
            f"--per-video writes CSV. Give it a name that ends in .csv, not {path.name}."
        )
    table = scored.per_video()
    if path.exists() and not path.read_bytes().startswith(_header(table)):
        raise SurgError(f"{path} exists, and --per-video did not write it. Choose another name.")
    save_csv(table, path)
    return path


def _header(table: Table) -> bytes:
    return ",".join(table.columns[:5]).encode("utf-8-sig")
