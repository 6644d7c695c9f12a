"""A few numbers that say how a whole clip moves, from the cache's motion series."""

from typing import NamedTuple

import numpy as np

from surg.heads.skill.activity import STILL, Attempt, busiest, smooth, soft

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


def describe(attempt: Attempt) -> np.ndarray:
    """The `DESCRIPTORS` of one attempt, each a logarithm or a share."""
    # Smoothed a little, because a change of frame rate makes single steps uneven.
    field = smooth(attempt.motion, 3)
    cells = np.hypot(field[..., 0], field[..., 1])
    speed = attempt.speed
    moving = soft(speed, STILL)
    # Weighted by speed, not by its square, so that one cut or bump does not decide.
    slow = smooth(field, 7)
    jitter = busiest(np.linalg.norm(field - slow, axis=-1))
    turned = -(field[3:] * field[:-3]).sum(axis=-1)
    left, right = (soft(busiest(half), STILL) for half in np.split(cells, 2, axis=2))
    camera = np.linalg.norm(smooth(attempt.camera, 3), axis=-1)
    found = {
        "time": np.log1p(attempt.time),
        "path length": np.log(0.1 + attempt.path_length),
        "movements": np.log1p(np.diff(soft(speed, 2 * STILL)).clip(0).sum()),
        "reversals": np.log1p(soft(busiest(np.sqrt(turned.clip(0))), STILL).sum()),
        "idle share": 1 - moving.mean(),
        "speed": np.log(STILL + (speed * moving).sum() / (1 + moving.sum())),
        "roughness": (jitter * moving).sum() / (1 + (speed * moving).sum()),
        "recurrence": _recurrence(attempt.view),
        "two hands": np.minimum(left, right).sum() / (1 + moving.sum()),
        "view change": np.log(0.05 + np.sqrt(attempt.view.var(axis=0).mean())),
        "spread": _spread(cells * soft(cells, STILL)),
        "camera": np.log(0.02 + camera.mean()),
    }
    return np.array([found[name] for name in DESCRIPTORS], float)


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
