"""Scores the runs of a workflow study, or an outside model's predictions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from surg.errors import Problem, SurgError, some
from surg.evaluate.rows import OUTSIDE
from surg.evaluate.traits import is_baseline, is_constant_guess, is_model
from surg.evaluate.variants import chosen_variants
from surg.evaluate.workflow.outside import read_predictions
from surg.evaluate.workflow.scorers import Scorer, scorer_for
from surg.evaluate.workflow.task_result import RunScores, TaskResult, WorkflowRow
from surg.heads.workflow import PREVALENCE
from surg.runs.run import Details, Model, Run
from surg.runs.splits import contents_of
from surg.runs.store import RunStore
from surg.study.model import Fold, Labels
from surg.study.workflow.surgeries import surgeries_of

SCORED_PARTS = ("test", "val")
PAPER_CHECKPOINT = "map"


@dataclass(frozen=True)
class WorkflowResults:
    labels: Labels
    task_results: Sequence[TaskResult]  # by task and part
    problems: Sequence[Problem]
    from_file: bool = False
    used: Model | None = None  # by `surg predict`; or the file's

    @property
    def rows(self) -> list[WorkflowRow]:
        return [result.row() for result in self.task_results]

    def on(self, part: str) -> list[TaskResult]:
        return [result for result in self.task_results if result.part == part]

    def chosen(self, part: str) -> list[TaskResult]:
        """Of a model's variants, only the best on validation."""
        return chosen_variants(self.on(part), self.task_results)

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
        for result in sorted([*one_checkpoint_each(self.chosen("test")), *in_use], key=_order):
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


def score_outside(
    store: RunStore, path: Path, split_name: str | None = None, runs: Sequence[Run] = ()
) -> WorkflowResults:
    """Score a file of predictions on every fold of a split.

    On a split that is named, it stands beside that split's `runs` and the `prevalence` baseline.
    """
    labels, split = store.study.labels, store.split("workflow", split_name)
    assert labels
    scorers = [scorer_for(labels, task) for task in labels.tasks]
    folds = _out_of_fold(split.folds)
    held_out = {video for fold in folds for video in (*fold.test, *fold.val)}
    predictions, unused = read_predictions(path, labels, scorers, held_out)
    model = Model("workflow", OUTSIDE, split.name)
    surgery_of = surgeries_of(labels, contents_of(store.cache))
    results, notices = [], []
    for scorer, scores in predictions.items():
        reduced = {video: scorer.reduce(video, of_video) for video, of_video in scores.items()}
        for part in SCORED_PARTS:
            videos = {fold.number: fold.parts()[part] for fold in folds}
            of_folds = [
                RunScores(scored, number, details=Details(variant=path.name))
                for number, of_fold in videos.items()
                if (scored := [(video, reduced[video]) for video in of_fold if video in reduced])
            ]
            if not of_folds:
                continue
            results.append(TaskResult(model, scorer, part, of_folds, surgery_of))
            wanted = scorer.truth.keys() & set().union(*videos.values())
            if lacking := sorted(wanted - reduced.keys()):
                notices.append(
                    f"{path} covers only some of the {part} videos of '{scorer.task.name}'; "
                    f"it lacks {some(lacking)}."
                )
    if not results:
        tested = list(dict.fromkeys(video for fold in folds for video in fold.test))
        raise SurgError(f"{path} has no prediction for a test video: {some(tested)}.")
    if unused:
        notices.append(f"Not scored, as they are in no test or validation part: {some(unused)}.")
    problems = [*split.notices, *(Problem(message, notice=True) for message in notices)]
    if split_name:
        saved = score_runs(store, runs)
        problems += saved.problems
        tasks = {result.task for result in results}
        beside = [result for result in saved.task_results if result.task in tasks]
        has_baseline = {result.task for result in beside if is_constant_guess(result.model)}
        baselines = [_prevalence(r, folds) for r in results if r.task not in has_baseline]
        results = [*baselines, *results, *beside]
    return WorkflowResults(labels, sorted(results, key=_order), problems, True, used=model)


def _out_of_fold(folds: Sequence[Fold]) -> list[Fold]:
    """A file has one prediction a video. If any fold tests that video, it is that fold's."""
    tested = {video for fold in folds for video in fold.test}
    return [replace(f, val=tuple(video for video in f.val if video not in tested)) for f in folds]


def _prevalence(result: TaskResult, folds: Sequence[Fold]) -> TaskResult:
    """The same test, taken with each label's frequency in the fold's training videos."""
    scorer, training = result.scorer, {fold.number: fold.train for fold in folds}
    runs = []
    for run in result.runs:
        counts, frames = np.zeros(len(scorer.names)), 0
        for video in scorer.truth.keys() & training[run.fold]:
            counts, frames = counts + scorer.positives[video], frames + len(scorer.truth[video])
        shares = (counts + 0.5) / (frames + 1)
        reduced = [
            (video, scorer.reduce(video, np.broadcast_to(shares, scorer.truth[video].shape)))
            for video, _ in run.reduced
        ]
        runs.append(RunScores(reduced, run.fold))
    return replace(result, model=replace(result.model, head=PREVALENCE.name), runs=runs)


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
