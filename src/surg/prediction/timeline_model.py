"""Which of a study's trained models draws timelines, and how its scores become labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from surg.errors import Problem, SurgError
from surg.evaluate.variants import passed_over
from surg.evaluate.workflow.results import score_runs
from surg.heads.catalogue import Catalogue
from surg.heads.workflow.frames import FrameTable
from surg.prediction.choice import Wanted, current_models, head_to_apply, learned_by, older_method
from surg.prediction.predictor import Predictor
from surg.runs.run import Run
from surg.runs.store import RunStore
from surg.runs.validation import validation_map
from surg.study.folds import split_names
from surg.study.model import Task


@dataclass(frozen=True)
class TimelineModel:
    """The runs of one model, which vote with their logits."""

    predictor: Predictor
    runs: Sequence[Run]
    tasks: Sequence[Task]  # those that it has learned
    thresholds: np.ndarray  # (labels,) logits; infinite for a label that training never showed
    warnings: Sequence[str]
    problems: Sequence[Problem]

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """(frames, labels) bool: the top label of a one-of task, and others above threshold."""
        shown = logits >= self.thresholds
        for task in self.tasks:
            if task.kind == "one-of":
                top = task.columns.start + logits[:, task.columns].argmax(1)
                shown[:, task.columns] = top[:, None] == task.columns
        return shown


def chosen_runs(
    store: RunStore, catalogue: Catalogue, wanted: Wanted
) -> tuple[list[Run], list[Problem]]:
    """Those of the wanted model that did best on validation, and any faults on the way."""
    assert store.study.labels
    table = FrameTable(store.study.labels)
    models, faults = current_models(store, catalogue, "workflow", wanted)

    def merit(runs: list[Run]) -> tuple[bool, int, int, float]:
        """Validation figures compare only within a split, and over the same tasks."""
        is_trained = runs[0].model.loss is not None
        split = -split_names(store.study).index(runs[0].model.split)
        return is_trained, len(_tasks_scored(runs[0], table)), split, validation_map(runs)

    # Variants are ranked as the tables rank them, so that both mean the same one.
    swept = {replace(model, variant=()) for model in models if model.variant}
    rivals = [run for m in models if replace(m, variant=()) in swept for run in models[m]]
    losers = passed_over(score_runs(store, rivals).task_results) if rivals else set()
    runs = max((runs for model, runs in models.items() if model not in losers), key=merit)
    if runs[0].details.end_to_end:  # each run has its own network, and one is slow enough
        runs = [max(runs, key=lambda run: merit([run]))]
    return runs, faults


def choose_timeline_model(store: RunStore, catalogue: Catalogue, wanted: Wanted) -> TimelineModel:
    assert store.study.labels
    table = FrameTable(store.study.labels)
    runs, faults = chosen_runs(store, catalogue, wanted)
    model = runs[0].model
    head = head_to_apply(catalogue, "workflow", model.head, runs[0].code["head"])
    features = None
    if not head.end_to_end:
        features = store.cache.recipe(str(model.backbone), model.sampler, head.reads)
    predictor = Predictor(head, model, {None: learned_by(store, runs)}, features)

    trained = table.rows({video for run in runs for video in run.videos["train"]})
    learned_labels = table.positive[trained].any(0)
    tasks = [task for task in _tasks_scored(runs[0], table) if learned_labels[task.columns].any()]
    if not tasks:
        raise SurgError(
            "No training frame has a positive label, so there is nothing to predict. "
            "`surg check` shows how the labels were read."
        )
    thresholds = np.mean(
        [_thresholds(store, run, table, tasks, learned_labels) for run in runs], axis=0
    )
    warnings = older_method(model, runs[0].method, catalogue)
    return TimelineModel(
        predictor, runs, tasks, np.where(learned_labels, thresholds, np.inf), warnings, faults
    )


def _tasks_scored(run: Run, table: FrameTable) -> list[Task]:
    names = run.details.tasks
    return [task for task in table.labels.tasks if names is None or task.name in names]


def _thresholds(
    store: RunStore, run: Run, table: FrameTable, tasks: Sequence[Task], learned_labels: np.ndarray
) -> np.ndarray:
    """One cut for each task, chosen on the run's validation frames, at each of its labels."""
    rows, logits = table.rows(run.videos["val"]), store.predictions(run)["val"]
    thresholds = np.zeros(len(learned_labels))
    for task in tasks:
        counted = (
            table.observed[rows]
            & learned_labels
            & np.isin(range(len(learned_labels)), task.columns)
        )
        thresholds[task.columns] = best_threshold(table.positive[rows][counted], logits[counted])
    return thresholds


def best_threshold(truth: np.ndarray, logits: np.ndarray) -> float:
    """The cut with the highest F1, or 0 without a positive.

    Losses for missing labels leave scores uncalibrated, so a fixed cut would not do.
    """
    hits = np.sort(logits[truth])
    if not len(hits):
        return 0.0
    ordered = np.sort(logits)
    below = ordered.searchsorted(hits)
    best = np.argmax((len(hits) - hits.searchsorted(hits)) / (len(logits) - below + len(hits)))
    return float(hits[best] + ordered[max(below[best] - 1, 0)]) / 2  # midway to the next score
