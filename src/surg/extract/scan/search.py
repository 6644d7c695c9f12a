"""CA-Frame's walk over a video, which may pass over frames that cannot well be key frames."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np

from surg.extract.decode import Frames
from surg.video import CLIP_FRAMES

THRESHOLD = 0.05  # cosine distance from the last key frame that makes the next one
WINDOW = 128  # frames held and searched at a time
STRIDE = 8  # a search embeds at least one frame in so many
ROUGHNESS = 0.15  # of real footage, where a random walk has 0 and pure noise 0.5

Embed = Callable[[np.ndarray], np.ndarray]  # uint8 (n, 224, 224, 3) -> float32 (n, 2048)


def evenly(count: int) -> np.ndarray:
    """Sixteen of `count` positions from the first to the last, with repeats if there are fewer."""
    return np.rint(np.linspace(0, count - 1, CLIP_FRAMES)).astype(np.int64)


@dataclass(frozen=True)
class Scan:
    index: np.ndarray  # of every frame
    times: np.ndarray
    distance: np.ndarray  # to the key frame before; NaN where a frame was passed over
    precision: str  # of the pass that decided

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
    batches: Iterable[Frames],
    embed: Embed,
    caution: float | None,
    noise: float,
    keep: Callable[[Frames], None],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each frame's index, time and distance, less the `noise` that rounding adds to distances.

    With no `caution`, every frame is embedded.
    """
    walk = _Walk(embed, caution, noise)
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


class _Walk:
    """Embeds a coarse grid of frames, then halves each gap that may hide a key frame."""

    def __init__(self, embed: Embed, caution: float | None, noise: float) -> None:
        self._embed, self._caution, self._noise = embed, caution, noise
        # The last key frame's features, and the features and thumbnail of the last frame.
        self._state: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def through(self, pixels: np.ndarray) -> np.ndarray:
        """The distances of the next frames. Row -1 stands for the frame before them."""
        thumbnails = dict(enumerate(pixels[:, ::4, ::4].astype(np.int16)))
        if self._state is None:
            first = self._features(pixels[:1])[0]
            self._state = first, first, thumbnails[0]
        reference, last_features, thumbnails[-1] = self._state
        features = {-1: last_features}
        eventful = cache(partial(_eventful, thumbnails))

        last = len(pixels) - 1
        stride = 1 if self._caution is None else STRIDE
        wanted = list(range(last, -1, -stride))
        while wanted:
            features.update(zip(wanted, self._features(pixels[wanted]), strict=True))
            distance = np.full(len(pixels), np.nan, np.float32)
            wanted, key = [], reference
            for a, b in pairwise(sorted(features)):
                distance[b] = self._distance(key, features[b])
                if b > a + 1 and (
                    self._near(key, features[a], features[b], b - a) or eventful(a, b)
                ):
                    wanted.append((a + b) // 2)
                if distance[b] > THRESHOLD:
                    key = features[b]
        self._state = key, features[last], thumbnails[last]
        return distance

    def _distance(self, key: np.ndarray, features: np.ndarray) -> np.ndarray:
        return np.maximum(1 - features @ key - self._noise, 0)

    def _near(self, key: np.ndarray, a: np.ndarray, b: np.ndarray, steps: int) -> bool:
        """Whether a frame between `a` and `b`, which are `steps` apart, may be past the threshold.

        Frames stray from the straight line, most of all midway. Distance is a squared length, so
        straying adds a part that is as good as certain, and one that grows with its root.
        """
        assert self._caution is not None
        way = np.arange(1, steps) / steps
        straight = (1 - way) * self._distance(key, a) + way * self._distance(key, b)
        stray = 4 * way * (1 - way) * max(1 - a @ b, 0)
        farthest = straight + ROUGHNESS * stray + self._caution * np.sqrt(stray * THRESHOLD)
        return farthest.max() > THRESHOLD

    def _features(self, pixels: np.ndarray) -> np.ndarray:
        features = self._embed(pixels)
        return features / np.linalg.norm(features, axis=1, keepdims=True)


def _eventful(thumbnails: dict[int, np.ndarray], a: int, b: int) -> bool:
    """Whether some frame between two others is unlike both, all over or in one place.

    A flash or a brief event that returns to the same view leaves no trace in the ends' features.
    """

    def change(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The mean difference in each cell of a 7 x 7 grid."""
        return np.abs(one - other).reshape(-1, 7, 8, 7, 24).sum(2).sum(3) / 192

    inside = np.stack([thumbnails[row] for row in range(a + 1, b)])
    detour = np.minimum(change(inside, thumbnails[a]), change(inside, thumbnails[b]))
    direct = change(thumbnails[a], thumbnails[b])
    return bool(
        detour.mean((1, 2)).max() > 1.25 * direct.mean() + 0.25 or (detour > 1.5 * direct + 6).any()
    )
