"""The figures by which epochs and models are chosen."""

import numpy as np

from surg.study.model import Task


def label_ap(scores: np.ndarray, positives: np.ndarray) -> float:
    """The mean, over the `positives` (a mask or indices), of the precision at each one's score.

    This is scikit-learn's uninterpolated AP, in which tied scores form one threshold, but it sorts
    values rather than indices, which is several times quicker. NaN without a positive.
    """
    hits = np.sort(scores[positives])
    if not len(hits):
        return np.nan
    true_above = len(hits) - hits.searchsorted(hits)
    all_above = len(scores) - np.sort(scores).searchsorted(hits)
    return (true_above / all_above).sum() / len(hits)


def average_precision(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each column's AP."""
    labels = zip(np.ascontiguousarray(scores.T), np.ascontiguousarray(truth.T), strict=True)
    return np.array([label_ap(label_scores, positives) for label_scores, positives in labels])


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
    return {name: float(np.nanmean(aps)) for name, aps in by_task.items() if np.isfinite(aps).any()}
