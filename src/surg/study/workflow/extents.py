"""Labels held against the length of their videos, which shows times that were misread."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from surg.errors import Problem
from surg.study.times import clock_time

SLIVER = 1 / 30  # of a video. Minutes that were taken for seconds end within a sixtieth
SHORTEST = 0.05  # the share of a task's segments that may hold under two steps
USUAL_FPS = (24, 25, 30, 50)


class Length(NamedTuple):
    seconds: float
    frames: int


@dataclass(frozen=True)
class Extent:
    """One video's labels as they were given, before they are taken at a rate."""

    unit: Literal["frame", "second"]
    end: float  # of the last label
    last_taken: float  # the last frame or time that is used, which the video must hold
    place: str  # where `end` stands
    segments: dict[str, list[float]] = field(default_factory=dict)  # their lengths, by task
    other_reading: str | None = None  # of `end`, and how to settle which is meant
    remedy: str = "Mend it, or check that it is this video's and that the video is complete."
    counted_at: float | None = None  # the frames a second that the user gave for an export

    def doubt(self, video: str, length: Length) -> Problem | None:
        if not self.other_reading or self.end >= SLIVER * length.seconds:
            return None
        return Problem(
            f"{self.place}: the labels of {video} end here, though it lasts "
            f"{clock_time(length.seconds)}. {self.other_reading}"
        )

    def overshoot(self, video: str, length: Length) -> Problem | None:
        """Labels may run a frame, or a rounded second, past the end."""
        if self.unit == "frame":
            if self.last_taken <= length.frames:
                return None
            fault = f"go on to frame {self.end:.0f}, but {video} has {length.frames} frames"
            return Problem(f"{self.place}: the labels {fault}. {self.remedy}")
        if self.last_taken <= length.seconds + 1:
            return None
        fault = f"go on to {clock_time(self.end)}, but {video} ends at {clock_time(length.seconds)}"
        remedy = self.remedy
        if self.end % 60 == 0 and 10 * length.seconds < self.end <= 60 * (length.seconds + 1):
            remedy = (
                f"Excel takes a typed {clock_time(self.end / 60)} for {self.end / 60:g} minutes. "
                f"If that happened, type such times as 0:{clock_time(self.end / 60):0>5}"
            )
            can_be_undone = self.end >= 3600
            remedy += (
                ", or head the columns `start (mm:ss)` and `end (mm:ss)`" * can_be_undone + "."
            )
        return Problem(f"{self.place}: the labels {fault}. {remedy}")


def segment_lengths(spans: Iterable[tuple[float, float, object]]) -> list[float]:
    """Of (start, end, label) spans. Those of one label that touch are one segment."""
    segments: dict[object, list[list[float]]] = {}
    for start, end, label in sorted(spans, key=lambda span: span[:2]):
        earlier = segments.setdefault(label, [])
        if earlier and start <= earlier[-1][1]:
            earlier[-1][1] = max(earlier[-1][1], end)
        else:
            earlier.append([start, end])
    return [end - start for spans in segments.values() for start, end in spans if end > start]


def doubts(extents: Mapping[str, Extent], lengths: Mapping[str, Length]) -> list[Problem]:
    """The first time that has two readings. One remedy settles all of them."""
    found = (extents[video].doubt(video, length) for video, length in lengths.items())
    return list(filter(None, found))[:1]


def misfits(extents: Mapping[str, Extent], lengths: Mapping[str, Length]) -> list[Problem]:
    """All that the videos' lengths say against their labels."""
    overshoots = (extents[video].overshoot(video, length) for video, length in lengths.items())
    problems = [*doubts(extents, lengths), *filter(None, overshoots)]
    slivers = [
        extents[video].unit == "second" and extents[video].end < SLIVER * length.seconds
        for video, length in lengths.items()
    ]
    if slivers and all(slivers) and not problems:
        message = (
            "The labels of every video end within its first thirtieth. If their times are not "
            "seconds or m:ss, name the unit in the headings, as `start (min)` or `start (h:mm)`."
        )
        problems.append(Problem(message, notice=True))
    return problems or _slower_count(extents, lengths)


def _slower_count(extents: Mapping[str, Extent], lengths: Mapping[str, Length]) -> list[Problem]:
    """Too high a rate for an export shows only in labels that all stop early."""
    filling = {  # the rate at which each video's labels would end with it
        video: fps * extents[video].end / length.seconds
        for video, length in lengths.items()
        if (fps := extents[video].counted_at)
    }
    if not filling:
        return []
    fullest = max(filling, key=filling.__getitem__)
    given = extents[fullest].counted_at or 0
    for fps in USUAL_FPS:
        if abs(filling[fullest] / fps - 1) < 0.01 and fps < 0.98 * given:
            message = (
                f"At {given:g} frames a second the labels of every video stop early. At {fps}, "
                f"those of {fullest} would end just as it does. {extents[fullest].remedy}"
            )
            return [Problem(message, notice=True)]
    return []


def low_rate_notices(
    extents: Mapping[str, Extent], lengths: Mapping[str, Length], rate: float
) -> list[Problem]:
    """The tasks whose segments are too short for `rate` steps a second."""
    by_task: dict[str, list[float]] = {}
    for video, extent in extents.items():
        if extent.unit == "frame" and video not in lengths:
            continue
        tick = lengths[video].seconds / lengths[video].frames if extent.unit == "frame" else 1
        for task, segments in extent.segments.items():
            by_task.setdefault(task, []).extend(tick * segment for segment in segments)
    notices = []
    for task, seconds in by_task.items():
        too_short = sum(round(length * rate, 6) < 2 for length in seconds)
        if too_short > SHORTEST * len(seconds):
            enough = math.ceil(round(2 / np.quantile(seconds, SHORTEST, method="lower"), 6))
            message = (
                f"The rate of {rate:g} a second is too low for the task {task}: {too_short} of its "
                f"{len(seconds)} segments are shorter than two steps. Set `rate = {enough}` under "
                "[workflow] in surg.toml, and run `surg extract`."
            )
            notices.append(Problem(message, notice=True))
    return notices
