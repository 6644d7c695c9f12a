"""How the picture moves through a whole clip, measured while it is decoded.

The result is a plain time series on a fixed clock and in picture widths, so it does not depend
on resolution or frame rate. Heads derive their descriptors from it when they train. It holds no
picture.
"""

import numpy as np

from surg.extract.decode import Frames
from surg.extract.outputs.output import Output
from surg.video import LONGEST_GAP, SIZE

RATE = 10  # steps a second
SIDE = 56  # pixels; at this size little is left of noise and compression artefacts
GRID = 8  # cells a side
VIEW_WIDTH = 32
SETTINGS = {"version": 1, "rate": RATE, "side": SIDE, "grid": GRID, "view": VIEW_WIDTH}

FLATTEST = 8.0  # grey levels; a picture with less contrast is not stretched further
STIFFNESS = 2e-3  # squared gradient below which a patch is too flat to show movement
AT_ONCE = 16  # frames; one by one, readers of several videos would queue for the interpreter
SCALES = (2.0, 0.8)  # blur in pixels: the first finds large steps, the second refines them


def _blur(sigma: float) -> np.ndarray:
    """B such that B @ picture @ B.T is a Gaussian blur: the quickest way at this size."""
    place = np.arange(SIDE)
    weights = np.exp(-0.5 * ((place[:, None] - place) / sigma) ** 2)
    weights[weights < 1e-4] = 0  # denormal numbers are slow
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


_BLURS = np.stack([_blur(sigma) for sigma in SCALES])
_SLOPE = np.asarray(np.gradient(np.eye(SIDE, dtype=np.float32), axis=0))
_WINDOW = _blur(2.0)
_CELLS = np.repeat(np.eye(GRID, dtype=np.float32), SIDE // GRID, axis=1) * (GRID / SIDE)
_PLACES = np.indices((SIDE, SIDE), dtype=np.float32)[::-1]  # x, then y
# RandomState's stream is frozen for ever, which Generator's is not.
_SKETCH = np.random.RandomState(0).choice(
    np.array([-1, 1], np.float32), (VIEW_WIDTH, (SIDE // 4) ** 2)
)


class MotionMeter:
    def __init__(self) -> None:
        self._waiting: list[np.ndarray] = []
        self._last = np.empty((0, len(SCALES), SIDE, SIDE), np.float32)
        self._times: list[float] = []
        self._shifts: list[np.ndarray] = []
        self._views: list[np.ndarray] = []

    def add(self, frames: Frames) -> None:
        for pixels, time in zip(frames.pixels, frames.times, strict=True):
            self._waiting.append(_shrink(pixels))
            self._times.append(time)
            if len(self._waiting) == AT_ONCE:
                self._measure()

    def _measure(self) -> None:
        grey, self._waiting = np.stack(self._waiting), []
        # Standardised, so that flicker and exposure are not taken for movement.
        spread = grey.std((1, 2), keepdims=True).clip(min=FLATTEST)
        pictures = (grey - grey.mean((1, 2), keepdims=True)) / spread
        blurred = _BLURS @ pictures[:, None] @ _BLURS.mT
        series, self._last = np.concatenate([self._last, blurred]), blurred[-1:]
        if len(series) > 1:
            self._shifts.extend(_shifts(series[:-1], series[1:]))
        coarse = blurred[:, 0, 2::4, 2::4].reshape(len(grey), -1, 1)
        self._views.extend((_SKETCH @ coarse)[..., 0] / np.float32(coarse.shape[1] ** 0.5))

    def arrays(self) -> dict[str, np.ndarray]:
        """A row for each tenth of a second, and at least one.

        motion  (steps, 8, 8, 2) velocity (x, y) of each cell relative to the scene, in pictures
                a second
        camera  (steps, 2) velocity of the whole scene
        view    (steps, 32) a random projection of the blurred picture, which keeps distances
        """
        if self._waiting:
            self._measure()
        gaps = np.minimum(np.diff(self._times), LONGEST_GAP)
        clock = np.concatenate([[0], np.cumsum(gaps)])
        ticks = np.arange(max(1, round(clock[-1] * RATE)) + 1) / RATE
        # Resampling the distance covered, not the speed, keeps it whole at any frame rate.
        covered = np.cumsum([np.zeros(GRID * GRID * 2 + 2), *self._shifts], axis=0)
        velocity = np.diff(_resample(covered, clock, ticks), axis=0) * (RATE / SIDE)
        return {
            "motion": velocity[:, 2:].reshape(-1, GRID, GRID, 2).astype(np.float16),
            "camera": velocity[:, :2].astype(np.float16),
            "view": _resample(np.array(self._views), clock, ticks[:-1]).astype(np.float16),
        }


OUTPUT = Output("motion", RATE, SETTINGS, MotionMeter)


def _resample(rows: np.ndarray, clock: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(ticks, clock, column) for column in rows.T], axis=1)


def _shrink(pixels: np.ndarray) -> np.ndarray:
    block = SIZE // SIDE
    rows = pixels.reshape(SIDE, block, -1).sum(axis=1, dtype=np.uint16).astype(np.float32)
    luma = np.tile(np.array([0.299, 0.587, 0.114], np.float32), block) / block**2
    return (rows.reshape(-1, block * 3) @ luma).reshape(SIDE, SIDE)


def _shifts(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Lucas-Kanade flow, coarse to fine: the scene's shift, then each cell's on top, in pixels."""
    flow = np.zeros((len(before), 2, SIDE, SIDE), np.float32)
    for scale in range(len(SCALES)):
        old, new = before[:, scale], after[:, scale]
        if scale > 0:
            new = np.stack(list(map(_warp, new, flow, strict=True)))
        middle, change = (old + new) / 2, old - new
        x, y = middle @ _SLOPE.T, _SLOPE @ middle
        products = [x * x, y * y, x * y, x * change, y * change]
        xx, yy, xy, xt, yt = (_WINDOW @ product @ _WINDOW.T for product in products)
        texture = xx + yy
        xx, yy = xx + STIFFNESS, yy + STIFFNESS
        flow += np.stack([yy * xt - xy * yt, xx * yt - xy * xt], 1) / (xx * yy - xy * xy)[:, None]
    # Most of what has texture is background, so its median shift is the camera's.
    sparse = texture[:, ::2, ::2]
    is_textured = sparse >= np.median(sparse, axis=(1, 2), keepdims=True)
    pairs = zip(flow[..., ::2, ::2], is_textured, strict=True)
    camera = np.stack([np.median(own[:, where], axis=1) for own, where in pairs])
    relative = (flow - camera[..., None, None]) * (texture / (texture + STIFFNESS))[:, None]
    cells = (_CELLS @ relative @ _CELLS.T).transpose(0, 2, 3, 1)
    return np.concatenate([camera, cells.reshape(len(flow), -1)], axis=1)


def _warp(picture: np.ndarray, flow: np.ndarray) -> np.ndarray:
    from scipy.ndimage import map_coordinates  # slow to import, and a no-op extract never needs it

    return map_coordinates(picture, (_PLACES + flow)[::-1], order=1, mode="nearest")
