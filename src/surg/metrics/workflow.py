"""The official metrics of phases, gestures, the Critical View of Safety and action triplets."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from surg.errors import SurgError
from surg.metrics.intervals import mean_defined
from surg.metrics.precision import label_ap
from surg.metrics.segments import SEGMENT_METRICS, segment_metrics
from surg.study.workflow.vocabulary import shipped

# Metric -> which of a triplet's instrument, verb and target make one of its classes.
COMPONENTS = {
    "ap_i": (0,), "ap_v": (1,), "ap_t": (2,), "ap_iv": (0, 1), "ap_it": (0, 2), "ap_ivt": (0, 1, 2),
}  # fmt: skip
ONE_OF_METRICS = ("f1", "accuracy", *SEGMENT_METRICS)
_THRESHOLDS_AT_ONCE = 2048  # bounds the memory of `pooled_ap`


def phase_f1(truth: ArrayLike, predicted: ArrayLike, videos: ArrayLike) -> float:
    """Video-wise phase F1, as a fraction, from each frame's true phase, predicted phase and video.

    F1 is averaged over the phases in a video's ground truth, then over videos. Phase borders get
    no tolerance.
    """
    return one_of_metrics(truth, predicted, videos)["f1"]


def one_of_metrics(truth: ArrayLike, predicted: ArrayLike, videos: ArrayLike) -> dict[str, float]:
    """`f1`, `accuracy`, `edit`, `f1_10`, `f1_25` and `f1_50`, as fractions averaged over videos.

    Give each frame's true label, predicted label and video. A video's frames are in time order.
    """
    true, guessed = np.asarray(truth), np.asarray(predicted)
    if true.ndim != 1 or true.shape != guessed.shape:
        raise SurgError(
            f"Give one true and one predicted label a frame, not {true.shape} and {guessed.shape}."
        )
    if (true.dtype.kind in "US") != (guessed.dtype.kind in "US"):
        raise SurgError("Give true and predicted labels both as names or both as numbers.")
    _, codes = np.unique([true, guessed], return_inverse=True)
    true, guessed = codes.reshape(2, -1)
    each = [video_metrics(true[rows], guessed[rows]) for rows in _by_video(videos, len(true))]
    return {name: float(np.mean([video[name] for video in each])) for name in ONE_OF_METRICS}


def video_metrics(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """`ONE_OF_METRICS` of one video, from each frame's label as a number from 0."""
    table = confusion(truth, predicted, int(max(truth.max(), predicted.max())) + 1)
    accuracy = float(table.trace() / table.sum())
    return {"f1": macro_f1(table), "accuracy": accuracy, **segment_metrics(truth, predicted)}


def triplet_ap(
    labels: ArrayLike, scores: ArrayLike, videos: ArrayLike, *, ignore_null: bool = False
) -> dict[str, float]:
    """The six video-wise triplet APs, as fractions, from (frames, 100) labels and scores.

    A class is averaged over the videos that have it, then classes are averaged. `ignore_null`
    leaves triplets 94 to 99 out of `ap_ivt`, as the CholecTriplet challenge does.
    """
    truth, ranked = _checked(labels, scores, len(shipped()["triplet"].labels))
    per_video = [
        ClassTruth(truth[rows], triplet_classes()).average_precision(ranked[rows])
        for rows in _by_video(videos, len(truth))
    ]
    by_class = {
        name: mean_defined(np.array([ap[name] for ap in per_video]), 0) for name in COMPONENTS
    }
    if ignore_null:
        by_class["ap_ivt"] = by_class["ap_ivt"][:94]
    return {name: float(mean_defined(values)) for name, values in by_class.items()}


def cvs_ap(labels: ArrayLike, scores: ArrayLike) -> dict[str, float]:
    """AP over all frames for each criterion and their mean, from (frames, 3) labels and scores.

    A label may be the raters' mean vote: above 0.5 is positive.
    """
    criteria = shipped()["cvs"].labels
    truth, ranked = _checked(labels, scores, len(criteria))
    values = pooled_ap(truth, ranked, np.zeros(len(truth), int), np.ones((1, 1)))[0]
    return {"map": float(mean_defined(values)), **dict(zip(criteria, values.tolist(), strict=True))}


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Frames by true class (rows) and predicted class."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def macro_f1(table: np.ndarray) -> float:
    """The mean F1 of the classes that truly occur in a confusion table."""
    true, predicted = table.sum(axis=1), table.sum(axis=0)
    occurs = true > 0
    return float(np.mean(2 * table.diagonal()[occurs] / (true + predicted)[occurs]))


@cache
def triplet_classes() -> Mapping[str, Sequence[list[int]]]:
    """For each metric, the triplets that make up each of its classes."""
    triplets = [label.split(",") for label in shipped()["triplet"].labels]
    classes = {}
    for name, places in COMPONENTS.items():
        members: dict[tuple[str, ...], list[int]] = {}
        for column, words in enumerate(triplets):
            members.setdefault(tuple(words[place] for place in places), []).append(column)
        classes[name] = list(members.values())
    return classes


class ClassTruth:
    """One video's positive frames by class, found once for all the models that are scored.

    A class is a group of label columns, and takes their maximum.
    """

    def __init__(self, truth: np.ndarray, classes: Mapping[str, Sequence[list[int]]]) -> None:
        by_label = np.ascontiguousarray(truth.T)
        self._classes = {
            name: [(members, np.flatnonzero(by_label[members].any(axis=0))) for members in groups]
            for name, groups in classes.items()
        }

    def average_precision(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        """The AP of each class; NaN for one without a positive frame."""
        by_label = np.ascontiguousarray(scores.T)
        return {
            name: np.array(
                [
                    label_ap(by_label[members].max(axis=0), hits) if len(hits) else np.nan
                    for members, hits in groups
                ]
            )
            for name, groups in self._classes.items()
        }


def pooled_ap(
    truth: np.ndarray, scores: np.ndarray, videos: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """AP over all frames, as (draws, labels), where video v is taken `counts[draw, v]` times."""
    draws, width = counts.shape
    result = np.empty((draws, truth.shape[1]))
    for label, (hit, score) in enumerate(zip(truth.T, scores.T, strict=True)):
        # Count each video's frames, and its positive ones, at each positive's score.
        thresholds = np.unique(-score[hit])
        cells = thresholds.searchsorted(-score) * width + videos
        size = (len(thresholds) + 1) * width  # the last row: frames below every positive
        hits = np.bincount(cells[hit], minlength=size).reshape(-1, width)[:-1]
        frames = np.bincount(cells, minlength=size).reshape(-1, width)[:-1]
        tables = np.stack([hits, hits.cumsum(axis=0), frames.cumsum(axis=0)]).astype(float)
        total = np.zeros(draws)
        for start in range(0, len(thresholds), _THRESHOLDS_AT_ONCE):
            gain, true_above, all_above = tables[:, start : start + _THRESHOLDS_AT_ONCE] @ counts.T
            total += np.einsum("td,td->d", gain, true_above / np.maximum(all_above, 1e-12))
        with np.errstate(invalid="ignore"):
            result[:, label] = total / (counts @ hits.sum(axis=0))
    return result


def _checked(labels: ArrayLike, scores: ArrayLike, width: int) -> tuple[np.ndarray, np.ndarray]:
    truth, ranked = np.asarray(labels), np.asarray(scores, float)
    if truth.shape[1:] != (width,) or truth.shape != ranked.shape:
        raise SurgError(
            f"Give labels and scores as (frames, {width}), not {truth.shape} and {ranked.shape}."
        )
    if np.isnan(ranked).any():
        raise SurgError("The scores hold NaN, which has no rank.")
    return truth > 0.5, ranked


def _by_video(videos: ArrayLike, frames: int) -> list[np.ndarray]:
    """The rows of each video, wherever they lie."""
    if np.shape(videos) != (frames,) or not frames:
        raise SurgError(f"Give a video id for each of the {frames} frames, and at least one frame.")
    _, codes, sizes = np.unique(videos, return_inverse=True, return_counts=True)
    return np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
