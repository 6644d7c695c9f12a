"""What an output declares, and its measurement on one video."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from surg.cache.entry import Json
from surg.cache.levels import is_output_name
from surg.extract.decode import Frames
from surg.extract.decode.thinning import Ticks


class Meter(Protocol):
    """Measures one video. A `SurgError` from it costs that video alone."""

    def add(self, frames: Frames) -> None:
        """Take the next frames, in order and at the output's rate."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What to store. One has the output's name. Exports take them all, so none is a picture."""


@dataclass(frozen=True)
class Output:
    name: str  # of its folder in the cache, and for `Cache.output`
    rate: float  # frames a second that its meter is shown, at most
    settings: Json  # its key: a version, the rate, and all else that decides the arrays
    new_meter: Callable[[], Meter]
    timeline_only: bool = False  # measured with a timeline, and not with a clip's 16 frames

    def __post_init__(self) -> None:
        if not is_output_name(self.name):
            raise ValueError(f"'{self.name}' is taken in the cache, or is not a lower-case word.")


class Measurement:
    """Shows a meter its own frames, so that what else is decoded cannot change the result."""

    def __init__(self, output: Output) -> None:
        self.meter = output.new_meter()
        self._is_tick = Ticks(output.rate)

    def watch(self, frames: Frames) -> None:
        ticks = np.array([self._is_tick(time) for time in frames.times])
        if ticks.any():
            self.meter.add(frames.rows(ticks))
