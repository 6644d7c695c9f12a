"""Scores the runs of a workflow study, or an outside model's predictions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from surg.errors import Problem, SurgError, raise_errors, some
from surg.evaluate.names import Names
from surg.evaluate.rows import Scored
from surg.evaluate.workflow.combine import Result, Trial
from surg.evaluate.workflow.outside import read_predictions
from surg.evaluate.workflow.scorers import Scorer, scorer_for
from surg.evaluate.workflow.tables import FROZEN, per_video_table, result_tables
from surg.report.parts import Section
from surg.report.tables import Table
from surg.runs.run import Details, Model, Run
from surg.runs.splits import contents_of
from surg.runs.store import RunStore
from surg.study.model import Labels, Study
from surg.study.workflow.splits import guard, surgeries_of

SCORED_PARTS = ("test", "val")


def score_workflow(store: RunStore, runs: Sequence[Run], names: Names) -> Scored:
    """One row for each model, task and part. Each task is scored on its own frames and columns."""
    study, cache = store.study, store.cache
    assert study.labels
    scorers = [scorer_for(study.labels, task) for task in study.labels.tasks]
    surgeries = surgeries_of(study.labels, contents_of(cache))
    raise_errors(dict.fromkeys(p for run in runs for p in guard(run.parts, surgeries)))
    splits = [store.split("workflow", name) for name in {run.model.split: 0 for run in runs}]
    runs, problems = _comparable(runs)
    problems = [*(notice for split in splits for notice in split.notices), *problems]
    trials: dict[tuple[Model, Scorer, str], list[Trial]] = defaultdict(list)
    for run in runs:
        for scorer, part, trial in _trials(run, store, study.labels, scorers):
            trials[run.model, scorer, part].append(trial)
    results = [Result(*key, own, surgeries) for key, own in trials.items()]
    return _scored(study, results, runs, list(dict.fromkeys(problems)), names)


def score_outside(store: RunStore, path: Path, names: Names) -> Scored:
    """Score a file of predictions on the test and validation parts of the default split."""
    study, drawn = store.study, store.split("workflow")
    split, (fold,), problems = drawn.name, drawn.folds, list(drawn.notices)
    assert study.labels
    scorers = [scorer_for(study.labels, task) for task in study.labels.tasks]
    surgeries = surgeries_of(study.labels, {})
    model = Model("workflow", "outside", split)
    held_out = {*fold.test, *fold.val}
    predictions, unused = read_predictions(path, study.labels, scorers, held_out)
    results = []
    for scorer, scores in predictions.items():
        for part in SCORED_PARTS:
            videos = [video for video in getattr(fold, part) if video in scorer.truth]
            if reduced := [(v, scorer.reduce(v, scores[v])) for v in videos if v in scores]:
                trial = Trial(reduced, details=Details(variant=path.name))
                results.append(Result(model, scorer, part, [trial], surgeries))
                if lacking := [video for video in videos if video not in scores]:
                    message = (
                        f"{path} covers only some of the {part} videos of '{scorer.task.name}'"
                    )
                    problems.append(Problem(f"{message}; it lacks {some(lacking)}.", notice=True))
    if not results:
        raise SurgError(f"{path} has no prediction for a test video: {some(fold.test)}.")
    if unused:
        message = f"Not scored, as they are in no test or validation part: {some(unused)}."
        problems.append(Problem(message, notice=True))
    return _scored(study, results, [], problems, names)


def _comparable(runs: Sequence[Run]) -> tuple[list[Run], list[Problem]]:
    """The runs to score, and notices. A fold with more seeds than the rest would outweigh them."""
    current, notices = runs, []
    seeds: dict[Model, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for run in current:
        seeds[run.model][run.fold].add(run.seed)
    shared = {model: set.intersection(*own.values()) for model, own in seeds.items()}

    def is_spare(run: Run) -> bool:
        return bool(shared[run.model]) and run.seed not in shared[run.model]

    if spare := [*filter(is_spare, current)]:
        message = f"Seeds that only some folds have are left out, for {_named(spare)}."
        notices.append(Problem(f"{message} Train every fold with the same --seeds.", notice=True))
    return [run for run in current if not is_spare(run)], notices


def _named(runs: Sequence[Run]) -> str:
    return some(sorted({run.model.title for run in runs}))


def _trials(
    run: Run, store: RunStore, labels: Labels, scorers: Sequence[Scorer]
) -> Iterator[tuple[Scorer, str, Trial]]:
    predictions = store.predictions(run)
    tasks = run.details.tasks or [task.name for task in labels.tasks]
    for part in SCORED_PARTS:
        scores = _by_video(predictions[part], run.videos[part], labels)
        for scorer in (scorer for scorer in scorers if scorer.task.name in tasks):
            reduced = []
            for video in filter(scorer.rows.__contains__, scores):
                own = scores[video][scorer.rows[video], scorer.columns]
                if np.isnan(own).any():
                    raise SurgError(
                        f"{store.path(run)} predicts NaN for {video}. Delete it and train again."
                    )
                reduced.append((video, scorer.reduce(video, own)))
            if reduced:
                yield scorer, part, Trial(reduced, run.fold, run.seed, run.epochs, run.details)


def _by_video(scores: np.ndarray, videos: Sequence[str], labels: Labels) -> dict[str, np.ndarray]:
    sizes = [len(labels.videos[video].numbers) for video in videos]
    return dict(zip(videos, np.split(scores, np.cumsum(sizes)[:-1]), strict=False))


def _scored(
    study: Study, results: list[Result], runs: Sequence[Run], problems: list[Problem], names: Names
) -> Scored:
    assert study.labels
    labels = study.labels
    results.sort(key=lambda result: (result.scorer.task.columns.start, result.part))
    tables: dict[str, list[Table]] = {
        part: result_tables(results, labels, part) for part in SCORED_PARTS
    }

    def sections() -> list[Section]:
        from surg.evaluate.workflow.sections import report_sections  # imports matplotlib

        return report_sections(study, results, tables, runs, names)

    summary = [FROZEN] if any(result.frozen for result in results) else []
    rows = [result.row() for result in results]
    shown = tables["test"] or tables["val"]
    return Scored(
        rows,
        shown,
        sections,
        summary,
        problems,
        lambda: per_video_table(results, names),
        more_tables=tables["val"] if tables["test"] else [],
    )
