"""What the rows of features and of predictions stand for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surg.errors import require_known
from surg.evaluate.workflow.clock import frame_seconds
from surg.heads.workflow.frames import FrameTable
from surg.runs.store import RunStore
from surg.study.model import SKILL_TASK, Kind, Study


@dataclass(frozen=True)
class Rows:
    """A row is a rated video, or a labelled frame."""

    names: tuple[str, ...]  # of the columns: score dimensions, or labels
    targets: np.ndarray  # float32 (rows, columns). NaN: a blank score, or a task without a label
    videos: np.ndarray  # (rows,) ids
    times: np.ndarray | None  # (rows,) seconds in the video. None for ratings


def kind_of(study: Study, task: str | None) -> Kind | None:
    kinds: dict[str, Kind] = {SKILL_TASK: "skill"} if "skill" in study.kinds else {}
    kinds |= {own.name: "workflow" for own in study.labels.tasks} if study.labels else {}
    require_known("task", [task] if task else [], kinds)
    return kinds[task] if task else None


def rows_of(
    store: RunStore, kind: Kind, videos: Sequence[str], task: str | None
) -> tuple[Rows, np.ndarray, slice]:
    """With which of all the `videos`' rows, and which of all the columns, are the task's."""
    if kind == "skill":
        ratings = store.study.require_ratings()
        scores = np.array([ratings.targets[video] for video in videos], np.float32)
        rated = Rows(ratings.dimensions, scores, np.array(videos), None)
        return rated, np.arange(len(videos)), slice(None)

    labels = store.study.labels
    assert labels
    table = FrameTable(labels)
    rows, counts = table.rows(videos), [len(table.spans[video]) for video in videos]
    kept, columns = np.arange(len(rows)), slice(None)
    if task:
        own = labels.task(task).columns
        kept, columns = kept[table.observed[rows, own.start]], slice(own.start, own.stop)
    positive, observed = table.positive[rows[kept], columns], table.observed[rows[kept], columns]
    targets = np.where(observed, positive, np.float32("nan"))
    seconds = frame_seconds(labels, store.cache, videos)
    times = [seconds.get(v, np.full(n, np.nan)) for v, n in zip(videos, counts, strict=True)]
    ids = np.repeat(videos, counts)
    framed = Rows(labels.names[columns], targets, ids[kept], np.concatenate(times)[kept])
    return framed, kept, columns
