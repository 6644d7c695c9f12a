"""A few numbers that say how a whole clip moves, from the cache's motion series."""

from typing import NamedTuple

import numpy as np

RATE = 10  # steps a second in the cached series
STILL = 0.05  # pictures a second; noise and compression stay well below it
BUSY_CELLS = 4  # about what an instrument covers
VIEWS = 400  # at most, so that comparing all pairs takes the same time in a clip of any length


class Descriptor(NamedTuple):
    resolution: float  # differences below this can come from the recording alone
    economy: int = 0  # +1 or -1 where more of it is expected of a better or a worse performer


DESCRIPTORS = {
    "time": Descriptor(0.1, -1),
    "path length": Descriptor(0.1, -1),
    "movements": Descriptor(0.1, -1),
    "reversals": Descriptor(0.1, -1),
    "idle share": Descriptor(0.04),
    "speed": Descriptor(0.05),
    "roughness": Descriptor(0.03),
    "recurrence": Descriptor(0.04),
    "two hands": Descriptor(0.04),
    "view change": Descriptor(0.1),
    "spread": Descriptor(0.04),
    "camera": Descriptor(0.2),
}


def describe(
    motion: np.ndarray, camera: np.ndarray, view: np.ndarray, duration: float
) -> np.ndarray:
    """The `DESCRIPTORS` of one clip, each a logarithm or a share. See `MotionMeter`."""
    # Smoothed a little, because a change of frame rate makes single steps uneven.
    field = _smooth(motion.astype(np.float32), 3)
    cells = np.hypot(field[..., 0], field[..., 1])
    speed = _busiest(cells)
    moving = _soft(speed, STILL)
    # Weighted by speed, not by its square, so that one cut or bump does not decide.
    slow = _smooth(field, 7)
    jitter = _busiest(np.linalg.norm(field - slow, axis=-1))
    turned = -(field[3:] * field[:-3]).sum(axis=-1)
    left, right = (_soft(_busiest(half), STILL) for half in np.split(cells, 2, axis=2))
    view = view.astype(np.float32)
    camera = np.linalg.norm(_smooth(camera.astype(np.float32), 3), axis=-1)
    found = {
        "time": np.log1p(duration),
        "path length": np.log(0.1 + (speed * moving).sum() / RATE),
        "movements": np.log1p(np.diff(_soft(speed, 2 * STILL)).clip(0).sum()),
        "reversals": np.log1p(_soft(_busiest(np.sqrt(turned.clip(0))), STILL).sum()),
        "idle share": 1 - moving.mean(),
        "speed": np.log(STILL + (speed * moving).sum() / (1 + moving.sum())),
        "roughness": (jitter * moving).sum() / (1 + (speed * moving).sum()),
        "recurrence": _recurrence(view),
        "two hands": np.minimum(left, right).sum() / (1 + moving.sum()),
        "view change": np.log(0.05 + np.sqrt(view.var(axis=0).mean())),
        "spread": _spread(cells * _soft(cells, STILL)),
        "camera": np.log(0.02 + camera.mean()),
    }
    return np.array([found[name] for name in DESCRIPTORS], float)


def _smooth(series: np.ndarray, steps: int) -> np.ndarray:
    """A centred, bell-shaped average over an odd number of steps."""
    from scipy.ndimage import convolve1d  # slow to import, and a repeated training needs none

    bell = np.hanning(steps + 2)[1:-1]
    return convolve1d(series, bell / bell.sum(), axis=0, mode="nearest")


def _busiest(cells: np.ndarray) -> np.ndarray:
    """The mean of each step's largest cells."""
    flat = cells.reshape(len(cells), cells.shape[1] * cells.shape[2])
    return np.sort(flat, axis=1)[:, -BUSY_CELLS:].mean(axis=1)


def _soft(values: np.ndarray, threshold: float) -> np.ndarray:
    """Is it above the threshold? Gradual, so that a little noise changes little."""
    return np.clip(values / threshold - 0.5, 0, 1)


def _recurrence(view: np.ndarray) -> float:
    """How near a view typically comes to one from much earlier, against any two views: 0 to 1."""
    view = view[np.linspace(0, len(view) - 1, min(len(view), VIEWS)).round().astype(int)]
    gap = max(1, len(view) // 10)
    if len(view) <= gap:
        return 1.0
    distances = np.linalg.norm(view[:, None] - view, axis=-1)
    earlier = np.where(np.tri(len(view), k=-gap, dtype=bool), distances, np.inf)[gap:]
    return float(1 - earlier.min(axis=1).mean() / (0.02 + distances.mean()))


def _spread(cells: np.ndarray) -> float:
    """The share of the picture in which things move: the perplexity of where they do."""
    shares = cells.sum(axis=0).ravel() + 0.01
    shares /= shares.sum()
    return float(np.exp(-shares @ np.log(shares)) / len(shares))


def nothing_moves(descriptors: np.ndarray) -> bool:
    return bool(descriptors[list(DESCRIPTORS).index("idle share")] > 0.995)
