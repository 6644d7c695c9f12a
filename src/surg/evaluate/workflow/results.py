"""Scores the runs of a workflow study, or an outside model's predictions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from surg.errors import Problem, SurgError, some
from surg.evaluate.traits import is_baseline, is_model
from surg.evaluate.workflow.outside import read_predictions
from surg.evaluate.workflow.scorers import Scorer, scorer_for
from surg.evaluate.workflow.task_result import RunScores, TaskResult, WorkflowRow
from surg.runs.run import Details, Model, Run
from surg.runs.splits import contents_of
from surg.runs.store import RunStore
from surg.study.model import Labels
from surg.study.workflow.surgeries import surgeries_of

SCORED_PARTS = ("test", "val")
PAPER_CHECKPOINT = "map"


@dataclass(frozen=True)
class WorkflowResults:
    labels: Labels
    task_results: Sequence[TaskResult]  # by task and part
    problems: Sequence[Problem]
    from_file: bool = False
    used: Model | None = None  # by `surg predict`

    @property
    def rows(self) -> list[WorkflowRow]:
        return [result.row() for result in self.task_results]

    def on(self, part: str) -> list[TaskResult]:
        return [result for result in self.task_results if result.part == part]

    def featured(self) -> list[TaskResult]:
        """For each task, the test result of the model in use, or else of the best on validation.

        The split is the one that tests most frames.
        """
        validation = {(r.model, r.task): r.headline.value for r in self.on("val")}

        def rank(result: TaskResult) -> tuple[bool, int, bool, float]:
            score = float(np.nan_to_num(validation.get((result.model, result.task), 0)))
            is_used = is_model(result.model, self.used)
            return is_used, result.frames, not is_baseline(result.model), score

        in_use = [result for result in self.on("test") if is_model(result.model, self.used)]
        rivals = defaultdict(list)
        for result in sorted([*one_checkpoint_each(self.on("test")), *in_use], key=_order):
            rivals[result.task].append(result)
        return [max(results, key=rank) for results in rivals.values()]


def one_checkpoint_each(results: Iterable[TaskResult]) -> list[TaskResult]:
    """Of each model, the paper's checkpoint where it was kept, and otherwise the first."""
    chosen: dict[tuple[Model, str, str], TaskResult] = {}
    for result in results:
        key = (replace(result.model, checkpoint=None), result.task, result.part)
        if key not in chosen or result.model.checkpoint == PAPER_CHECKPOINT:
            chosen[key] = result
    return list(chosen.values())


def score_runs(store: RunStore, runs: Sequence[Run], used: Model | None = None) -> WorkflowResults:
    """A result for each model, task and part. Each task is scored on its frames and columns."""
    labels = store.study.labels
    assert labels
    splits = dict.fromkeys(run.model.split for run in runs)
    problems = [notice for split in splits for notice in store.split("workflow", split).notices]
    runs, spare = _even_seeds(runs)
    if spare:
        problems.append(_uneven_seeds(spare))

    scorers = [scorer_for(labels, task) for task in labels.tasks]
    scores: dict[tuple[Model, Scorer, str], list[RunScores]] = defaultdict(list)
    for run in runs:
        for scorer, part, run_scores in _reduce(store, run, labels, scorers):
            scores[run.model, scorer, part].append(run_scores)
    surgery_of = surgeries_of(labels, contents_of(store.cache))
    results = [TaskResult(*key, of_runs, surgery_of) for key, of_runs in scores.items()]
    return WorkflowResults(labels, sorted(results, key=_order), problems, used=used)


def score_outside(store: RunStore, path: Path) -> WorkflowResults:
    """Score a file of predictions on the test and validation parts of the default split."""
    labels, split = store.study.labels, store.split("workflow")
    assert labels
    fold = split.folds[0]
    scorers = [scorer_for(labels, task) for task in labels.tasks]
    predictions, unused = read_predictions(path, labels, scorers, {*fold.test, *fold.val})
    model, surgery_of = Model("workflow", "outside", split.name), surgeries_of(labels, {})
    results, notices = [], []
    for scorer, scores in predictions.items():
        for part in SCORED_PARTS:
            videos = [video for video in fold.parts()[part] if video in scorer.truth]
            reduced = [(v, scorer.reduce(v, scores[v])) for v in videos if v in scores]
            if not reduced:
                continue
            run_scores = RunScores(reduced, details=Details(variant=path.name))
            results.append(TaskResult(model, scorer, part, [run_scores], surgery_of))
            if lacking := [video for video in videos if video not in scores]:
                notices.append(
                    f"{path} covers only some of the {part} videos of '{scorer.task.name}'; "
                    f"it lacks {some(lacking)}."
                )
    if not results:
        raise SurgError(f"{path} has no prediction for a test video: {some(fold.test)}.")
    if unused:
        notices.append(f"Not scored, as they are in no test or validation part: {some(unused)}.")
    problems = [*split.notices, *(Problem(message, notice=True) for message in notices)]
    return WorkflowResults(labels, sorted(results, key=_order), problems, from_file=True)


def _even_seeds(runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """The runs to score, and the spare ones: a fold with more seeds would outweigh the rest."""
    seeds: dict[Model, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for run in runs:
        seeds[run.model][run.fold].add(run.seed)
    in_every_fold = {model: set.intersection(*by_fold.values()) for model, by_fold in seeds.items()}
    kept, spare = [], []
    for run in runs:
        shared = in_every_fold[run.model]
        if shared and run.seed not in shared:
            spare.append(run)
        else:
            kept.append(run)
    return kept, spare


def _uneven_seeds(spare: Sequence[Run]) -> Problem:
    titles = sorted({run.model.title for run in spare})
    message = (
        f"Seeds that only some folds have are left out, for {some(titles)}. "
        "Train every fold with the same --seeds."
    )
    return Problem(message, notice=True)


def _reduce(
    store: RunStore, run: Run, labels: Labels, scorers: Sequence[Scorer]
) -> Iterator[tuple[Scorer, str, RunScores]]:
    """The run's scores on each part of each task that it learned."""
    predictions = store.predictions(run)
    if run.details.tasks:
        scorers = [scorer for scorer in scorers if scorer.task.name in run.details.tasks]
    for part in SCORED_PARTS:
        by_video = _by_video(predictions[part], run.videos[part], labels)
        for scorer in scorers:
            reduced = []
            for video in (video for video in by_video if video in scorer.rows):
                scores = by_video[video][scorer.rows[video], scorer.columns]
                if np.isnan(scores).any():
                    raise SurgError(
                        f"{store.path(run)} predicts NaN for {video}. Delete it and train again."
                    )
                reduced.append((video, scorer.reduce(video, scores)))
            if reduced:
                yield scorer, part, RunScores(reduced, run.fold, run.seed, run.epochs, run.details)


def _by_video(scores: np.ndarray, videos: Sequence[str], labels: Labels) -> dict[str, np.ndarray]:
    lengths = [len(labels.videos[video].numbers) for video in videos]
    return dict(zip(videos, np.split(scores, np.cumsum(lengths)[:-1]), strict=False))


def _order(result: TaskResult) -> tuple[int, str]:
    return result.scorer.task.columns.start, result.part
