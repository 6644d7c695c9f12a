"""Which of a study's trained models draws timelines, and how it turns features into labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache as remembered
from functools import partial
from pkgutil import resolve_name

import numpy as np

from surg.cache import Cache
from surg.errors import SurgError, unknown
from surg.study.model import Study, Task
from surg.study.workflow.splits import SPLITS
from surg.train.runs import Model, Run, Tensors, fingerprints, load_runs
from surg.train.workflow.frames import FrameTable
from surg.train.workflow.registry import HEADS
from surg.train.workflow.saved import on_todays_folds


@dataclass(frozen=True)
class Predictor:
    """The runs of one model, which vote with their logits."""

    runs: Sequence[Run]
    weights: Sequence[Tensors]
    tasks: Sequence[Task]  # those that it has learned
    thresholds: np.ndarray  # (labels,) logits; infinite for a label that training never showed

    @property
    def model(self) -> Model:
        return self.runs[0].model

    @property
    def time_step(self) -> float | None:
        """The seconds between the frames that a temporal head learned from."""
        return self.runs[0].details.get("time_step")

    def logits(self, features: np.ndarray, times: np.ndarray) -> np.ndarray:
        apply = resolve_name(str(HEADS[self.model.head].apply))
        inputs = (features, times) if self.time_step else (features,)
        return np.mean([apply(weights, *inputs) for weights in self.weights], axis=0)

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """(frames, labels) bool: the top label of a one-of task, and others above threshold."""
        shown = logits >= self.thresholds
        for task in self.tasks:
            if task.kind == "one-of":
                top = task.columns.start + logits[:, task.columns].argmax(1)
                shown[:, task.columns] = top[:, None] == task.columns
        return shown


def choose_predictor(
    study: Study, cache: Cache, head: str | None, backbone: str | None, split: str | None
) -> Predictor:
    """The trained model that did best on validation, among those that are asked for."""
    assert study.labels
    inputs = remembered(partial(fingerprints, study, cache))
    able = [name for name, own in HEADS.items() if own.apply]
    if head in HEADS and head not in able:
        raise SurgError(
            f"'{head}' is a baseline for `surg evaluate`, and cannot draw timelines. "
            "Name another head, or none."
        )
    saved = [run for run in load_runs(study.runs_dir) if run.model.head in able]
    runs = [run for run in saved if run.inputs == inputs(run.model)]
    if not (runs := on_todays_folds(runs, study, cache)[0]):
        changed = "The labels, features or split changed after training"
        why = changed if saved else "No model is trained yet"
        raise SurgError(f"{why}. Run `surg extract` and `surg train-heads` first.")
    for facet, name in {"head": head, "backbone": backbone, "split": split}.items():
        have = sorted({getattr(run.model, facet) for run in runs})
        if name and name not in have:
            raise unknown(f"trained {facet}", name, have)
        runs = [run for run in runs if not name or getattr(run.model, facet) == name]
    models: dict[Model, list[Run]] = defaultdict(list)
    for run in runs:
        models[run.model].append(run)

    every_task = [task.name for task in study.labels.tasks]

    def merit(own: list[Run]) -> tuple[bool, int, int, float]:
        """Validation figures compare only within a split, and over the same tasks."""
        model, tasks = own[0].model, own[0].details.get("tasks", every_task)
        figures = [
            figure
            for run in own
            for task, figure in run.details["validation_map"].items()
            if task in tasks
        ]
        is_trained = bool(HEADS[model.head].recipe)
        return is_trained, len(tasks), -SPLITS.index(model.split), float(np.mean(figures or 0))

    chosen = max(models.values(), key=merit)
    if "encoder" in chosen[0].details:  # each run has its own, and one is slow enough
        chosen = [max(chosen, key=lambda run: merit([run]))]
    return _predictor(study, FrameTable(study.labels), chosen)


def _predictor(study: Study, table: FrameTable, runs: list[Run]) -> Predictor:
    trained = table.rows({video for run in runs for video in run.videos["train"]})
    met = table.positive[trained].any(0)
    scored = runs[0].details.get("tasks")
    tasks = [
        task
        for task in table.labels.tasks
        if met[task.columns].any() and (scored is None or task.name in scored)
    ]
    if not tasks:
        raise SurgError(
            "No training frame has a positive label, so there is nothing to predict. "
            "`surg check` shows how the labels were read."
        )
    thresholds = np.zeros((len(runs), len(met)))
    for own, run in zip(thresholds, runs, strict=True):
        rows = table.rows(run.videos["val"])
        logits = run.load(study.runs_dir, "predictions")["val/scores"]
        for task in tasks:
            counted = table.observed[rows] & met & np.isin(range(len(met)), task.columns)
            own[task.columns] = best_threshold(table.positive[rows][counted], logits[counted])
    weights = [run.load(study.runs_dir, "weights") for run in runs]
    return Predictor(runs, weights, tasks, np.where(met, thresholds.mean(0), np.inf))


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
