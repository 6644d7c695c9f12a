"""CA-Frame's walk over a video: over every frame, or over an estimate from some of them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from surg.extract.decode import Frames
from surg.extract.scan.walk import THRESHOLD, Walk
from surg.video import CLIP_FRAMES

WINDOW = 256  # frames held and searched at a time


def evenly(count: int) -> np.ndarray:
    """Sixteen of `count` positions from the first to the last, with repeats if there are fewer."""
    return np.rint(np.linspace(0, count - 1, CLIP_FRAMES)).astype(np.int64)


@dataclass(frozen=True)
class Scan:
    index: np.ndarray  # of every frame that the scan was shown
    times: np.ndarray
    distance: np.ndarray  # to the key frame before; NaN where a frame was passed over
    precision: str

    @property
    def key_rows(self) -> np.ndarray:
        return np.array([0, *np.flatnonzero(self.distance > THRESHOLD)])

    @property
    def fallback(self) -> bool:
        return len(self.key_rows) < CLIP_FRAMES

    @property
    def selected_rows(self) -> np.ndarray:
        pool = np.arange(len(self.index)) if self.fallback else self.key_rows
        return pool[evenly(len(pool))]

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "index": self.index,
            "times": self.times,
            "distance": self.distance,
            "pool": self.index[self.key_rows],
            "selected": self.index[self.selected_rows],
        }


def search(
    batches: Iterable[Frames], walk: Walk, keep: Callable[[Frames], None]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each frame's index, time and distance. `keep` is handed the key frames."""
    rows: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def scan(window: Frames) -> None:
        distance = walk.through(window.pixels)
        is_key = distance > THRESHOLD
        if not rows:  # the video's first frame
            is_key[0] = True
        keep(window.rows(is_key))
        rows.append((window.index, window.times, distance))

    with ThreadPoolExecutor(1) as scanner:  # one window is scanned while the next is decoded
        running = scanner.submit(lambda: None)
        for window in _windows(batches):
            running.result()
            running = scanner.submit(scan, window)
        running.result()
    index, times, distance = map(np.concatenate, zip(*rows, strict=True))
    return index, times, distance


def _windows(batches: Iterable[Frames]) -> Iterator[Frames]:
    held: list[Frames] = []
    room = WINDOW
    for batch in batches:
        while len(batch.index) >= room:
            yield Frames.join([*held, batch.rows(slice(room))])
            batch = batch.rows(slice(room, None))
            held, room = [], WINDOW
        held.append(batch)
        room -= len(batch.index)
    if room < WINDOW:
        yield Frames.join(held)
