"""`surg evaluate`: scores the runs that are up to date, and writes what was asked for."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache as remembered
from functools import partial
from pathlib import Path
from typing import Any

from surg.cache import Cache
from surg.errors import Problem, SurgError, raise_errors, some
from surg.evaluate.formats import export, for_terminal, save_csv, wrapped
from surg.evaluate.names import Names, coded_names
from surg.evaluate.rows import Row, Scored
from surg.evaluate.tables import Table
from surg.study.model import Study
from surg.study.splits import UNSEEN
from surg.train.runs import Run, fingerprints, load_runs
from surg.workspace import load_study, study_problems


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
    study, cache = load_study(folder)
    raise_errors(study.problems if predictions else study_problems(study, cache))
    names = coded_names(study, cache.keys) if anonymise else Names()
    runs, stale = ([], []) if predictions else _current_runs(study, cache)
    scored = _score(study, cache, runs, Path(predictions) if predictions else None, names)
    notes = dict.fromkeys(note for run in runs for note in run.details.get("notes", ()))
    nameless = [*stale, *(Problem(note, notice=True) for note in notes)]
    problems = [*nameless, *scored.problems]

    written = []
    if per_video:
        written.append(_write_per_video(scored, Path(per_video)))
    if tables:
        export([*scored.tables, *scored.more_tables], Path(tables))
        written.append(Path(tables))
    if report or attention:
        from surg.evaluate.report.page import write_report  # matplotlib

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


def _current_runs(study: Study, cache: Cache) -> tuple[list[Run], list[Problem]]:
    """The runs made from today's labels and features, and a notice of the others."""
    runs = load_runs(study.runs_dir)
    if not runs:
        raise SurgError(f"There are no trained models in {study.runs_dir}. Run `surg train-heads`.")
    today = remembered(partial(fingerprints, study, cache))
    current: list[Run] = []
    stale: list[Run] = []
    changed = set()
    for run in runs:
        inputs = today(replace(run.model, split="", setting=None))  # neither changes the inputs
        changed |= {name for name, _ in inputs.items() ^ run.inputs.items()}
        (current if inputs == run.inputs else stale).append(run)
    if not stale:
        return current, []
    models = {" on ".join(filter(None, [r.model.head, r.model.backbone])) for r in stale}
    splits = sorted({run.model.split for run in stale} - {UNSEEN})
    steps = [] if changed == {"labels"} else ["extract"]
    steps += [f"train-heads --split {split}" for split in splits] or ["train-heads"]
    steps += ["finetune"] * any(not run.details.get("frozen", True) for run in stale)
    message = (
        f"{len(stale)} of {len(runs)} runs are out of date and left out ({some(sorted(models))}): "
        f"the {' and '.join(sorted(changed))} changed after they were trained. "
        f"Run {', then '.join(f'`surg {step}`' for step in steps)}. "
        "If a model is no longer wanted, delete its folder in runs/."
    )
    if not current:
        raise SurgError(message)
    return current, [Problem(message, notice=True)]


def _score(
    study: Study, cache: Cache, runs: list[Run], outside: Path | None, names: Names
) -> Scored:
    if study.kind == "workflow":
        from surg.evaluate.workflow import results as workflow

        if outside:
            return workflow.score_outside(study, outside, names)
        return workflow.score_workflow(study, cache, runs, names)
    from surg.evaluate.skill import results as skill

    if outside:
        return skill.score_outside(study, cache, outside, names)
    return skill.score_skill(study, cache, runs, names)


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
