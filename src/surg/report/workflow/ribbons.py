"""True and predicted labels of a one-of task over time, and which labels are confused."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from surg.evaluate.workflow.scorers import OneOf
from surg.evaluate.workflow.task_result import TaskResult
from surg.metrics.workflow import confusion
from surg.report.charts import label_colours
from surg.report.names import Names
from surg.report.parts import Block, Folded, Ribbon, Ribbons
from surg.report.tables import Cell, Table
from surg.report.timeline_picture import clock, tick_step

SHOWN, MOST_FOLDED = 5, 60  # videos
MOST_TICKS = 6
LAST_TICK = 0.85  # of the width; a later one has no room for its text
LARGEST_MATRIX = 25  # labels
MISTAKES = 10


def ribbon_blocks(
    result: TaskResult, seconds: Mapping[str, np.ndarray], names: Names
) -> Iterator[Block]:
    """`seconds` has the time of each labelled frame, for the videos where that is known."""
    scorer = result.scorer
    assert isinstance(scorer, OneOf)
    truth = scorer.true_labels
    predicted = {video: result.by_video[video][0].predicted for video in result.videos}
    accuracy = {video: np.mean(truth[video] == predicted[video]) for video in result.videos}
    best_first = sorted(result.videos, key=lambda video: (-accuracy[video], names.video(video)))
    occurring = np.unique(np.concatenate([*predicted.values(), *(truth[v] for v in predicted)]))
    legend = [scorer.names[label] for label in occurring]

    def ribbon(video: str) -> Ribbon:
        rows = scorer.rows[video]
        times = seconds[video][rows] if video in seconds else np.flatnonzero(rows)
        starts, ends = frame_spans(times)
        first, length = starts[0], ends[-1] - starts[0]
        places = (starts - first) / length, (ends - first) / length
        lanes = {
            "True": stretches_of(occurring.searchsorted(truth[video]), *places),
            "Predicted": stretches_of(occurring.searchsorted(predicted[video]), *places),
        }
        detail = f"{accuracy[video]:.0%} right"
        if video not in seconds:
            return Ribbon(names.video(video), f"{detail}; its times are unknown", lanes, {})
        detail += f", {_time(first)} to {_time(ends[-1])}"
        return Ribbon(names.video(video), detail, lanes, ticks_of(first, length))

    def drawn(videos: Sequence[str]) -> Ribbons:
        return Ribbons([ribbon(video) for video in videos], legend, label_colours(len(legend)))

    shown = _spread(best_first, SHOWN)
    rest = [video for video in best_first if video not in shown]
    which = f"{len(shown)} of the {len(best_first)}" if rest else "The"
    yield (
        f"{which} test videos, from the best to the worst, as the first run that tested each one "
        "predicted it. A stretch without labels is blank."
    )
    yield drawn(shown)
    if rest:
        more = _spread(rest, MOST_FOLDED)
        yield Folded(f"{len(more)} more of the test videos", [drawn(more)])


def confusion_table(result: TaskResult) -> Table:
    """A matrix, or for many labels a list of the commonest mistakes."""
    scorer = result.scorer
    assert isinstance(scorer, OneOf)
    counts = sum(
        confusion(scorer.true_labels[video], decisions.predicted, len(scorer.names))
        for run in result.runs
        for video, decisions in run.reduced
    )
    assert isinstance(counts, np.ndarray)
    percent = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    occurring = np.flatnonzero(counts.sum(axis=0) + counts.sum(axis=1))
    rows: list[list[Cell]] = []
    if len(occurring) > LARGEST_MATRIX:
        np.fill_diagonal(counts, 0)
        commonest = sorted(np.argwhere(counts), key=lambda pair: -counts[tuple(pair)])
        for true, given in commonest[:MISTAKES]:
            rows.append([scorer.names[true], scorer.names[given], float(percent[true, given])])
        columns = ["True label", "Taken for", "% of its frames"]
        return Table("The commonest mistakes", columns, rows, digits=0)
    for number, true in enumerate(occurring, 1):
        shares = (
            percent[true, occurring].tolist() if counts[true].any() else [None] * len(occurring)
        )
        rows.append([f"{number}. {scorer.names[true]}", *shares])
    columns = ["True label", *map(str, range(1, len(occurring) + 1))]
    note = "Of the frames of each true label, the percentage given each label, over all runs."
    return Table("What each label is taken for", columns, rows, note, digits=0, shaded=True)


def _spread(videos: Sequence[str], most: int) -> list[str]:
    """At even steps, the first and the last included."""
    places = np.linspace(0, len(videos) - 1, min(most, len(videos))).round().astype(int)
    return [videos[place] for place in places]


def frame_spans(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A frame lasts until the next one, or for the usual step where a gap follows it."""
    gaps = np.diff(times)
    step = float(np.median(gaps)) if np.any(gaps) else 1.0
    is_followed = np.append(gaps <= 1.5 * step, False)
    return times, np.where(is_followed, np.roll(times, -1), times + step)


def stretches_of(
    labels: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> dict[int, list[tuple[float, float]]]:
    breaks = np.flatnonzero((labels[1:] != labels[:-1]) | (starts[1:] != ends[:-1])) + 1
    stretches = defaultdict(list)
    for first, stop in zip([0, *breaks], [*breaks, len(labels)], strict=True):
        stretches[int(labels[first])].append((float(starts[first]), float(ends[stop - 1])))
    return stretches


def ticks_of(first: float, length: float) -> dict[str, float]:
    step = tick_step(length, MOST_TICKS)
    ticks = np.arange(np.ceil(first / step) * step, first + LAST_TICK * length, step)
    return {_time(tick): float((tick - first) / length) for tick in ticks}


def _time(seconds: float) -> str:
    """As a video player shows it: 0:07, 12:30 or 1:02:00."""
    return clock(seconds).removeprefix("0:").removeprefix("0")
