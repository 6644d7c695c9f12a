"""A video at a steady rate: each step is the frame then on show, or a window that ends on it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from surg.cache.entry import Json
from surg.extract.decode import Frames
from surg.extract.decode.thinning import StepClock
from surg.video import CLIP_FRAMES

VERSION = 1  # rises whenever the same frames would give other steps or windows
WINDOW_RATE = 8  # frames a second in a window, or near it: video encoders learn from about that


@dataclass(frozen=True)
class Stepping:
    rate: float  # steps a second
    windows: bool  # for a video encoder

    @property
    def frames_per_step(self) -> int:
        return max(1, round(WINDOW_RATE / self.rate)) if self.windows else 1

    @property
    def frame_rate(self) -> float:
        """How many frames a second are looked at."""
        return self.rate * self.frames_per_step

    def settings(self) -> Json:
        window = {"window_rate": self.frame_rate} if self.windows else {}
        return {"version": VERSION, "rate": self.rate, **window}


class Stepper:
    """Watches a video's frames go by, and hands on its steps in small batches.

    A step's time counts from the video's first frame, as labels do; `start` is where a trim begins.
    A window holds the last 16 different frames, and repeats the first while there are fewer.
    """

    def __init__(self, stepping: Stepping, start: float, emit: Callable[[Frames], None]) -> None:
        self.stepping, self._start, self._emit = stepping, start, emit
        self._clock = StepClock(stepping.frame_rate)
        self._first_time: float | None = None
        self._on_show: Frames | None = None
        self._window: deque[np.ndarray] = deque(maxlen=CLIP_FRAMES)
        self._batch: list[Frames] = []

    def watch(self, frames: Frames) -> None:
        """Takes every frame, or at least those that a `Thinning` at the `frame_rate` keeps."""
        for row, time in enumerate(frames.times.tolist()):
            if self._first_time is None:
                self._first_time = time
            self._take(self._clock.steps_before(time))
            self._on_show = frames.rows(slice(row, row + 1))

    def finish(self, fps: float) -> Json:
        """Hand on the last steps, and say where the video ends."""
        assert self._on_show and self._first_time is not None
        end = float(self._on_show.times[0]) + 1 / fps
        self._take(self._clock.steps_before(end))
        self._flush()
        return {"duration": end - self._first_time, "last_frame": int(self._on_show.index[0])}

    def _take(self, ticks: range) -> None:
        if not ticks:
            return
        assert self._on_show
        stepping, pixels = self.stepping, self._on_show.pixels
        if stepping.windows:
            self._window.extend([pixels[0].copy()] * (1 if self._window else CLIP_FRAMES))
        for tick in ticks:
            step, between_steps = divmod(tick, stepping.frames_per_step)
            if between_steps:
                continue
            shown = np.stack(self._window)[None] if stepping.windows else pixels.copy()
            time = np.array([self._start + step / stepping.rate])
            self._batch.append(Frames(shown, self._on_show.index, time))
            if stepping.windows or len(self._batch) == CLIP_FRAMES:
                self._flush()

    def _flush(self) -> None:
        if self._batch:
            self._emit(Frames.join(self._batch))
            self._batch = []
