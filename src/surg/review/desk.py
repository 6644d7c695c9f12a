"""All that the server keeps between requests."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from surg.classlist.gather import Measurements, gather, measure
from surg.classlist.peers import Peers, peers_of
from surg.classlist.records import ClassList
from surg.classlist.steps import StepTimes, step_times
from surg.errors import Problem
from surg.report.classlist.feedback import FeedbackPages, timed_videos
from surg.review.entries import Entries
from surg.review.latest import Latest
from surg.review.opened import Opened, listing_of, stamp_of, watched_paths
from surg.review.players import Players
from surg.review.running import Running

PATIENCE = 0.15  # seconds that a page waits for what is being worked out, before it shows the last

Check = Callable[[Path], Sequence[Problem]]


@dataclass(frozen=True, eq=False)
class Measured:
    opened: Opened
    measurements: Measurements
    steps: dict[str, StepTimes]


@dataclass(frozen=True, eq=False)
class Class:
    class_list: ClassList
    peers: Peers
    feedback: FeedbackPages
    problems: Sequence[Problem]


class Desk:
    def __init__(self, root: Path, check: Check) -> None:
        self.root, self._check = root, check
        self.entries, self.players, self.run = Entries(root), Players(root), Running(root)
        self._watched: tuple[list[Path], object] = [], None
        self._opened, self._measured = Latest[Opened](), Latest[Measured]()
        self._class, self._findings = Latest[Class](), Latest[Sequence[Problem]]()

    @property
    def is_updating(self) -> bool:
        return any(part.is_busy for part in (self._opened, self._measured, self._class))

    def opened(self, patience: float | None = PATIENCE) -> Opened:
        """The first time, this waits however long it takes."""
        stamp, work = self._stamp(), lambda: Opened(self.root)
        opened = self._opened.get(stamp, work, patience) or self._opened.get(stamp, work, None)
        assert opened
        return opened

    def the_class(self, patience: float = PATIENCE) -> tuple[Opened, Class | None]:
        """There is none until there is a score and a trainee, or while the sheet has errors."""
        deadline = time.monotonic() + patience
        opened = self.opened(patience)
        has_errors = not all(problem.notice for problem in opened.problems)
        if has_errors or not opened.study.ratings or not opened.ratings.trainees:
            return opened, None
        left = (deadline - time.monotonic()) / 2
        measured = self._measured.get(opened, lambda: self._measure(opened), left)
        left = deadline - time.monotonic()
        return opened, self._class.get((opened, measured), lambda: _gather(opened, measured), left)

    @property
    def last_class(self) -> Class | None:
        return self._class.last

    def findings(self) -> Sequence[Problem]:
        """What `surg check` finds. A video that is being copied in changes no folder."""
        opened = self.opened(None)
        stamp = stamp_of(part for video in opened.videos.values() for part in video.parts)
        return self._findings.get((opened, stamp), lambda: self._check(self.root), None) or []

    def _stamp(self) -> object:
        paths, stamp = self._watched
        listing = listing_of(self.root)
        if (listing, stamp_of(paths)) != stamp:
            paths = watched_paths(self.root)
            stamp = listing, stamp_of(paths)
            self._watched = paths, stamp
        return stamp, self.run.ended

    def _measure(self, opened: Opened) -> Measured:
        known = {}
        if last := self._measured.last:
            known = {
                video: activity
                for video, activity in last.measurements.activities.items()
                if _what_was_measured(last.opened, video) == _what_was_measured(opened, video)
            }
        measurements = measure(opened.store, known)
        if not opened.study.labels:
            return Measured(opened, measurements, {})
        class_list, _ = gather(opened.store, measurements)
        steps = step_times(opened.store, timed_videos(class_list, peers_of(class_list)))
        return Measured(opened, measurements, steps)


def _what_was_measured(opened: Opened, video: str) -> object:
    return opened.store.cache.keys.get(video), opened.ratings.spans.get(video)


def _gather(opened: Opened, measured: Measured | None) -> Class:
    """Until the videos have been measured, it has the ratings and the kept predictions."""
    class_list, problems = gather(
        opened.store, measured.measurements if measured else Measurements({})
    )
    peers = peers_of(class_list)
    feedback = FeedbackPages(class_list, peers, measured.steps if measured else {})
    return Class(class_list, peers, feedback, problems)
