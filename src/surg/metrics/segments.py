"""The edit score and segmental F1, which judge a one-of task by its stretches and not its frames.

Both follow the papers on action segmentation. A segment is a run of frames with one label.
"""

from typing import NamedTuple

import numpy as np

OVERLAPS = {"f1_10": 0.1, "f1_25": 0.25, "f1_50": 0.5}
SEGMENT_METRICS = ("edit", *OVERLAPS)


class Segments(NamedTuple):
    labels: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def of(cls, frames: np.ndarray) -> Segments:
        borders = np.flatnonzero(frames[1:] != frames[:-1]) + 1
        starts = np.append(0, borders)
        return cls(frames[starts], starts, np.append(borders, len(frames)))

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    def holding(self, frames: np.ndarray) -> np.ndarray:
        """The segment that each of those frames lies in."""
        return self.stops.searchsorted(frames, "right")


def segment_metrics(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """`SEGMENT_METRICS` as fractions, from each frame's label in one video."""
    true, guessed = Segments.of(truth), Segments.of(predicted)
    counts = len(true.labels), len(guessed.labels)
    metrics = {"edit": 1 - edit_distance(true.labels, guessed.labels) / max(counts)}
    matched, overlaps = _best_matches(true, guessed)
    for name, least in OVERLAPS.items():
        hits = len(np.unique(matched[overlaps >= least]))  # a true segment is found only once
        metrics[name] = 2 * hits / sum(counts)
    return metrics


def edit_distance(first: np.ndarray, second: np.ndarray) -> int:
    """Levenshtein's, a row of its table at a time, as a prediction may flicker a thousand times."""
    shorter, longer = sorted((first, second), key=len)
    places = np.arange(len(longer) + 1)
    row = places
    for label in shorter:
        deleted, replaced = row + 1, row[:-1] + (longer != label)
        row = np.append(deleted[0], np.minimum(deleted[1:], replaced))
        row = np.minimum.accumulate(row - places) + places  # insertions
    return int(row[-1])


def _best_matches(true: Segments, guessed: Segments) -> tuple[np.ndarray, np.ndarray]:
    """The true segment that each predicted one overlaps most, and their intersection over union.

    Only segments of the same label count, and a predicted one that overlaps none is left out.
    """
    # Between neighbouring borders of either kind, one true segment meets one predicted one.
    starts = np.union1d(true.starts, guessed.starts)
    shared = np.diff(starts, append=true.stops[-1])
    of_true, of_guessed = true.holding(starts), guessed.holding(starts)
    overlaps = shared / (true.lengths[of_true] + guessed.lengths[of_guessed] - shared)
    agreeing = np.flatnonzero(true.labels[of_true] == guessed.labels[of_guessed])
    largest_first = agreeing[np.argsort(-overlaps[agreeing], kind="stable")]
    _, first = np.unique(of_guessed[largest_first], return_index=True)
    best = largest_first[first]
    return of_true[best], overlaps[best]
