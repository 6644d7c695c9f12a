"""Pixels from decord, for those who must match an existing pipeline."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from surg.errors import SurgError


class DecordFrames:
    """Reads in sequence only: by index, decord can return another frame than the one asked for."""

    def __init__(self, path: Path, pulse: Callable[[], None]) -> None:
        try:
            import decord
        except ImportError:
            raise SurgError(
                "decord is not installed. Run `pip install decord`, or use --decoder pyav."
            ) from None
        self._refusal = SurgError(f"decord cannot read {path}. Use --decoder pyav.")
        self._faults = (RuntimeError, StopIteration, decord.DECORDError)
        try:
            self._reader = decord.VideoReader(str(path), num_threads=1)
        except self._faults:
            raise self._refusal from None
        self._index, self._pulse = -1, pulse

    def advance_to(self, index: int) -> np.ndarray:
        while self._index < index:
            try:
                self._frame = self._reader.next()
            except self._faults:
                raise self._refusal from None
            self._index += 1
            self._pulse()
        return self._frame.asnumpy()
