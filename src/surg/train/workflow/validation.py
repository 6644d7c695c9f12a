"""The figures by which epochs and models are chosen."""

import numpy as np

from surg.study.model import Task


def average_precision(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each column's uninterpolated AP, as scikit-learn defines it; NaN without a positive."""
    precisions = np.full(truth.shape[1], np.nan)
    columns = np.ascontiguousarray(scores.T), np.ascontiguousarray(truth.T)
    for label, (column, positive) in enumerate(zip(*columns, strict=True)):
        if len(hits := np.sort(column[positive])):
            called = len(column) - np.sort(column).searchsorted(hits)
            precisions[label] = np.mean((len(hits) - hits.searchsorted(hits)) / called)
    return precisions


def pooled_map(positive: np.ndarray, logits: np.ndarray, counted: np.ndarray | None) -> float:
    """The paper's criterion: all frames and labels pooled, and a label without positives as 0.

    Other tasks' entries are negatives, unless `counted` leaves them out.
    """
    if counted is not None:
        logits = np.where(counted, logits, -np.inf)
    return float(np.nan_to_num(average_precision(positive, logits)).mean())


def task_map(
    positive: np.ndarray, logits: np.ndarray, observed: np.ndarray, tasks: tuple[Task, ...]
) -> dict[str, float]:
    """The mAP of each task that has a positive, on its own frames. It compares any two models."""
    precisions = average_precision(positive, np.where(observed, logits, -np.inf))
    by_task = {task.name: precisions[task.columns] for task in tasks}
    return {name: float(np.nanmean(own)) for name, own in by_task.items() if np.isfinite(own).any()}
