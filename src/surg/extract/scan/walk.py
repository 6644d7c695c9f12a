"""The distances from key frame to key frame, with frames that were not embedded filled in.

Between two embedded frames, features are taken to move straight from one to the other, at the pace
at which the pixels change. The next frames to embed are those where that is least sure and matters.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np

THRESHOLD = 0.05  # cosine distance from the last key frame that makes the next one
STRIDE = 16  # at least one frame in so many is embedded
ROUGHNESS = 0.1  # how far real footage strays from the straight way, midway along it
BEND = 0.7  # its distance grows as this power of the way gone
CAUTION = 0.8  # how wide a berth the threshold is given, in deciding that a gap has no key frame
CALM = 0.06  # key frames a frame, below which each one counts for more, and the budget is doubled

Embed = Callable[[np.ndarray], np.ndarray]  # uint8 (n, 224, 224, 3) -> float32 (n, 2048)


@dataclass(frozen=True)
class _Path:
    distance: np.ndarray
    key: np.ndarray  # the last key frame's features
    doubts: dict[tuple[int, int], float]  # of the gaps that may hold a key frame


class Walk:
    """`share` is the part of the frames that it may embed; rounding adds `noise` to a distance."""

    def __init__(self, embed: Embed, share: float = 1, noise: float = 0) -> None:
        self._embed, self._share, self._noise = embed, share, noise
        self._budget = 0.0  # what a still stretch leaves over is spent on a later one
        # The last key frame's features, and the features and thumbnail of the last frame.
        self._state: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def through(self, pixels: np.ndarray) -> np.ndarray:
        """The distances of the next frames, which are rows 1 on. Row 0 is the frame before them."""
        count, thumbnails = len(pixels), pixels[:, ::4, ::4].astype(np.int16)
        if self._state is None:
            first = self._features(pixels[:1])[0]
            self._state = first, first, thumbnails[0]
        key, last_features, last_thumbnail = self._state
        thumbnails = np.concatenate([last_thumbnail[None], thumbnails])
        change = np.abs(np.diff(thumbnails, axis=0)).mean((1, 2, 3), np.float32)
        clock = np.cumsum([0, *(change + 1e-3)])
        eventful = cache(partial(_eventful, thumbnails))

        features, wanted = {0: last_features}, self._first_rows(clock)
        self._budget += self._share * count
        is_topped_up = False
        while wanted:
            found = self._features(pixels[np.array(wanted) - 1])
            features.update(zip(wanted, found, strict=True))
            self._budget = max(0, self._budget - len(wanted))
            path = self._follow(key, features, clock)
            if not is_topped_up and (path.distance > THRESHOLD).mean() < CALM:
                self._budget, is_topped_up = self._budget + self._share * count, True
            # Half of the budget at a time, as each new frame moves the doubts of those after it.
            most = sorted(path.doubts, key=path.doubts.__getitem__, reverse=True)
            gaps = set(most[: math.ceil(min(int(self._budget), count) / 2)])
            gaps |= {(a, b) for a, b in pairwise(sorted(features)) if b > a + 1 and eventful(a, b)}
            wanted = sorted(_middle(clock, a, b) for a, b in gaps)
        self._budget = min(self._budget, self._share * count)
        self._state = path.key, features[count], thumbnails[count]
        return path.distance

    def _first_rows(self, clock: np.ndarray) -> list[int]:
        """Half of the share, at equal changes of the pixels, and no further apart than `STRIDE`."""
        count = len(clock) - 1
        if self._share >= 1:
            return list(range(1, count + 1))
        ticks = np.linspace(0, clock[-1], math.ceil(self._share * count / 2), endpoint=False)
        rows = [*np.unique(np.searchsorted(clock, ticks).clip(0, count - 1)).tolist(), count]
        return [
            a + math.ceil((b - a) * (part + 1) / parts)
            for a, b in pairwise(rows)
            for parts in [math.ceil((b - a) / STRIDE)]
            for part in range(parts)
        ]

    def _follow(self, key: np.ndarray, features: dict[int, np.ndarray], clock: np.ndarray) -> _Path:
        distance = np.full(len(clock) - 1, np.nan, np.float32)
        doubts = {}
        for a, b in pairwise(sorted(features)):
            start, end = self._distance(key, features[a]), self._distance(key, features[b])
            length = self._distance(features[a], features[b])
            ways = (clock[a + 1 : b + 1] - clock[a]) / (clock[b] - clock[a])
            key_way = None  # of a key frame within this gap
            for row, way in enumerate(ways.tolist(), a + 1):
                if key_way is None:
                    stray = 4 * way * (1 - way) * length
                    estimate = (1 - way) * start + way * end + ROUGHNESS * stray
                    # Distance is a squared length, so straying adds a part like its root.
                    is_near = estimate + CAUTION * math.sqrt(stray * THRESHOLD) > THRESHOLD
                    if is_near and b > a + 1:
                        doubts[a, b] = (b - a - 1) * length
                else:
                    estimate = (way - key_way) ** BEND * length
                if estimate > THRESHOLD:
                    key, key_way = (1 - way) * features[a] + way * features[b], way
                if estimate > THRESHOLD or row == b:
                    distance[row - 1] = estimate
        return _Path(distance, key, doubts)

    def _distance(self, one: np.ndarray, other: np.ndarray) -> float:
        return max(1 - float(one @ other) - self._noise, 0)

    def _features(self, pixels: np.ndarray) -> np.ndarray:
        features = self._embed(pixels)
        return features / np.linalg.norm(features, axis=1, keepdims=True)


def _middle(clock: np.ndarray, a: int, b: int) -> int:
    return int(np.clip(np.searchsorted(clock, (clock[a] + clock[b]) / 2), a + 1, b - 1))


def _eventful(thumbnails: np.ndarray, a: int, b: int) -> bool:
    """Whether some frame between two others is unlike both, all over or in one place.

    A flash or a brief event that returns to the same view leaves no trace in the ends' features.
    """

    def change(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The mean difference in each cell of a 7 x 7 grid."""
        return np.abs(one - other).reshape(-1, 7, 8, 7, 24).sum(2).sum(3) / 192

    inside = thumbnails[a + 1 : b]
    detour = np.minimum(change(inside, thumbnails[a]), change(inside, thumbnails[b]))
    direct = change(thumbnails[a], thumbnails[b])
    return bool(
        detour.mean((1, 2)).max() > 1.25 * direct.mean() + 0.25 or (detour > 1.5 * direct + 6).any()
    )
