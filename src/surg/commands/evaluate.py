"""`surg evaluate`: scores the runs that are up to date, and writes what was asked for.

Only a report needs matplotlib, so what draws is imported late.
"""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from surg.errors import Damaged, Problem, Result, SurgError, raise_errors, require_known
from surg.evaluate.compare import Comparison, comparisons_of
from surg.evaluate.rows import ResultRow
from surg.evaluate.scored import Scored
from surg.evaluate.skill import results as skill_scoring
from surg.evaluate.workflow import results as workflow_scoring
from surg.evaluate.workflow.labels import label_graph
from surg.heads.catalogue import Catalogue
from surg.prediction.in_use import model_in_use
from surg.report.comparison import Style, comparison_tables
from surg.report.formats import for_terminal, save_csv, wrapped
from surg.report.glossary import skill_terms, workflow_terms
from surg.report.names import Names, coded_names
from surg.report.paper import export
from surg.report.parts import Glossary, Section
from surg.report.skill import first_screen as skill_wording
from surg.report.skill import tables as skill_tables
from surg.report.tables import Table
from surg.report.workflow import answer as workflow_wording
from surg.report.workflow import tables as workflow_tables
from surg.runs.run import Run
from surg.runs.store import RunStore
from surg.runs.survey import Survey, survey
from surg.study.model import Kind, Study
from surg.study.names import HEADINGS, VideoNames
from surg.study.sheets import read_sheets
from surg.study.splits import FOR_VERDICT
from surg.workspace import study_problems

LONGEST_LINE = 100  # of prose in the terminal


@dataclass(frozen=True)
class Evaluation(Result):
    rows: Sequence[ResultRow]
    tables: Sequence[Table]
    summary: Sequence[str]  # the answers, in words
    problems: Sequence[Problem]
    written: Sequence[Path]
    next_step: str = ""
    comparisons: Sequence[Comparison] = ()
    removed: Sequence[Path] = ()  # tables that an earlier call wrote, and this one does not

    def to_json(self) -> list[dict[str, Any]]:
        """The rows, or the paired differences if two models were compared."""
        if self.comparisons:
            return [row for comparison in self.comparisons for row in comparison.to_json()]
        return [row.to_json() for row in self.rows]

    def text(self) -> str:
        width = shutil.get_terminal_size().columns
        paragraphs = [for_terminal(table, width) for table in self.tables]
        paragraphs += [wrapped(sentences, min(width, LONGEST_LINE)) for sentences in self.summary]
        ending = [f"Wrote {path}" for path in self.written]
        ending += [f"Removed {path} and its CSV" for path in self.removed]
        if self.next_step:
            ending.append(f"Next: {self.next_step}")
        if ending:
            paragraphs.append("\n".join(ending))
        return "\n\n".join(paragraphs)


@dataclass(frozen=True)
class _Findings:
    """What one question about a study, skill or workflow, adds to each output."""

    rows: Sequence[ResultRow]
    problems: Sequence[Problem]
    tables: Sequence[Table]
    summary: Sequence[str]
    sections: Sequence[Section]  # of the report, if one was asked for
    terms: Mapping[str, str]  # for its glossary
    further_tables: Callable[[], Sequence[Table]]  # for CSV and LaTeX alone
    per_video: Callable[[], Table]
    comparable: Sequence[Scored]
    style: Style


def evaluate_runs(
    folder: str | Path = ".",
    *,
    report: bool = False,
    compare: Sequence[str] | None = None,
    predictions: str | Path | None = None,
    split: str | None = None,
    anonymise: bool = False,
    per_video: str | Path | None = None,
    tables: str | Path | None = None,
    attention: Sequence[str] = (),
) -> Evaluation:
    """Score a study's saved runs, or an outside model's `predictions` file.

    `compare` names two models by backbone, head or variant, and gives their paired differences.
    `split` keeps to that split's runs, and scores `predictions` on its folds beside them.
    `report` writes report.html, with attention maps of the videos named in `attention`.
    `per_video` is a CSV file to write, and `tables` a folder for every table as CSV and LaTeX.
    `anonymise` replaces names with codes, and writes their key to runs/. Its report is
    report-anonymised.html.
    """
    report = report or bool(attention)
    if compare is not None and len(compare) != 2:
        raise SurgError('`compare` takes two names, as in compare=("dinov2", "clip").')
    store = RunStore(folder)
    study = store.study
    raise_errors(study.problems if predictions else study_problems(study, store.cache))
    names = coded_names(study, store.cache.keys) if anonymise else Names()
    outside = Path(predictions) if predictions else None
    asked_for = [] if outside and not split else _runs_on(store, split)
    if split and store.runs and not outside:
        require_known("trained split", [split], sorted({run.model.split for run in store.runs}))
    current = _current_runs(store, asked_for, required=not outside)
    trained = {run.model.kind for run in current.runs}
    kinds = [_kind_of(outside, study)] if outside else [k for k in study.kinds if k in trained]
    # The matrices are many and small. Threads would spend their time waiting for each other,
    # above all where NumPy's meet SciPy's, or where another program keeps a core busy.
    with threadpool_limits(1, user_api="blas"):
        findings = []
        for kind in kinds:
            runs = [run for run in current.runs if run.model.kind == kind]
            ask = _skill if kind == "skill" else _workflow
            findings.append(ask(store, runs, outside, split, names, report))
        results = [result for found in findings for result in found.comparable]
        comparisons, notices = comparisons_of(results, *compare) if compare else ([], [])
        paired_tables = [
            table
            for kind, found in zip(kinds, findings, strict=True)
            for table in comparison_tables(
                [pair for pair in comparisons if pair.a.model.kind == kind], found.style
            )
        ]
    problems = [*current.problems, *(problem for found in findings for problem in found.problems)]
    problems = list(dict.fromkeys([*problems, *notices]))
    main_tables = [table for found in findings for table in found.tables]

    written, removed = [], []
    if per_video:
        # The two tables have other columns, so the second has a file of its own.
        paths = [Path(per_video), Path(per_video).with_stem(f"{Path(per_video).stem}-workflow")]
        for found, path in zip(findings, paths, strict=False):
            written.append(_write_per_video(found.per_video(), path))
    if tables:
        further = [table for found in findings for table in found.further_tables()]
        is_whole = not split and not outside  # or else other tables may still be current
        removed = export([*main_tables, *further, *paired_tables], Path(tables), prune=is_whole)
        written.append(Path(tables))
    if report:
        from surg.report.background import provenance
        from surg.report.page import write_report

        sections = [section for found in findings for section in found.sections]
        if paired_tables:
            sections.insert(0, Section("Paired differences", paired_tables))
        if attention:
            sections.append(_attention(store, attention, names))
        terms = {term: meaning for found in findings for term, meaning in found.terms.items()}
        sections.append(Section("What the words mean", [Glossary(terms)]))
        sections.append(provenance(store.cache, current.runs, names))
        left_out = len(asked_for) + len(store.unreadable) - len(current.runs) if asked_for else 0
        written.append(write_report(study, kinds, sections, problems, left_out, names))
    if anonymise and written:
        written.append(study.runs_dir / f"codes-{names.edition}.csv")
        save_csv(names.key(), written[-1])

    next_step = "surg predict VIDEO" if report else "surg evaluate --report"
    if outside or compare:
        next_step = ""
    rows = [row for found in findings for row in found.rows]
    summary = [paragraph for found in findings for paragraph in found.summary]
    if compare:
        main_tables, summary = paired_tables, []
    return Evaluation(
        rows, main_tables, summary, problems, written, next_step, comparisons, removed
    )


def _kind_of(predictions: Path, study: Study) -> Kind:
    """Predictions of labels are by frame, and those of ratings by video."""
    if len(study.kinds) == 1:
        return study.kind
    if predictions.suffix.lower() == ".npz":
        return "workflow"
    by_frame = any(sheet.columns("frame") for sheet in read_sheets(predictions, HEADINGS))
    return "workflow" if by_frame else "skill"


def _runs_on(store: RunStore, split: str | None) -> list[Run]:
    """The verdict's runs go with those of any split."""
    return [run for run in store.runs if not split or run.model.split in (split, *FOR_VERDICT)]


def _current_runs(store: RunStore, runs: Sequence[Run], required: bool) -> Survey:
    if not runs and not required:
        return Survey([], [])
    current = survey(store, Catalogue(store.study).method, runs)
    if required and not current.runs:
        untrained = f"There are no trained models in {store.folder}. Run `surg train-heads`."
        raise SurgError("\n".join(map(str, current.problems)) or untrained)
    return current


def _skill(
    store: RunStore,
    runs: Sequence[Run],
    outside: Path | None,
    split: str | None,
    names: Names,
    report: bool,
) -> _Findings:
    if outside:
        results = skill_scoring.score_outside(store, outside, split, runs)
    else:
        results = skill_scoring.score_runs(store, runs, model_in_use(store, "skill"))
    return _Findings(
        results.rows,
        results.problems,
        skill_tables.main_tables(results),
        skill_wording.summary(results, store.study.settings.standard.total),
        _skill_sections(store, results, names) if report else [],
        skill_terms(results),
        partial(skill_tables.further_tables, results),
        partial(skill_tables.per_video_table, results, names),
        results.comparable,
        skill_tables.style(results),
    )


def _skill_sections(
    store: RunStore, results: skill_scoring.SkillResults, names: Names
) -> list[Section]:
    from surg.report.skill.sections import skill_sections
    from surg.train.refits import can_refit, refit

    judged = results.verdict.best
    refits = refit(store, judged.predictions.runs) if judged and can_refit(judged.model) else None
    return skill_sections(results, refits, store, names)


def _workflow(
    store: RunStore,
    runs: Sequence[Run],
    outside: Path | None,
    split: str | None,
    names: Names,
    report: bool,
) -> _Findings:
    if outside:
        results = workflow_scoring.score_outside(store, outside, split, runs)
    else:
        results = workflow_scoring.score_runs(store, runs, model_in_use(store, "workflow"))
    problems, sections = list(results.problems), []
    if report:
        from surg.report.workflow.sections import workflow_sections

        graph = None
        try:
            graph = label_graph(store, runs)
        except Damaged as fault:
            problems.append(Problem(str(fault)))
        sections = workflow_sections(results, runs, graph, store.cache, names)
    return _Findings(
        results.rows,
        problems,
        workflow_tables.main_tables(results),
        workflow_wording.summary(results),
        sections,
        workflow_terms(results),
        partial(workflow_tables.further_tables, results),
        partial(workflow_tables.per_video_table, results, names),
        results.task_results,
        workflow_tables.style(results.labels),
    )


def _attention(store: RunStore, wanted: Sequence[str], names: Names) -> Section:
    from surg.extract.attention import attention_of
    from surg.report.background import attention_section

    known = VideoNames(store.study.videos, store.cache.index)
    videos = [known.find(name) for name in wanted]
    pictures = {video: attention_of(store.study, store.cache, video).picture() for video in videos}
    return attention_section(pictures, names)


def _write_per_video(table: Table, path: Path) -> Path:
    if path.suffix.lower() != ".csv":
        raise SurgError(
            f"--per-video writes CSV. Give it a name that ends in .csv, not {path.name}."
        )
    first_headings = ",".join(table.columns[:5]).encode("utf-8-sig")
    if path.exists() and not path.read_bytes().startswith(first_headings):
        raise SurgError(f"{path} exists, and --per-video did not write it. Choose another name.")
    save_csv(table, path)
    return path
