"""CA-Frame: a key frame is one whose InceptionV3 features have moved on from the last one's."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np

from surg.errors import SurgError
from surg.extract.decode import Frames, Probe
from surg.extract.decode.thinning import Ticks
from surg.extract.encoders import Encoder, load_network
from surg.extract.encoders.records import HALF
from surg.extract.hub import INCEPTION
from surg.extract.scan.search import WINDOW, Scan, search
from surg.extract.scan.walk import BEND, CALM, CAUTION, ROUGHNESS, STRIDE, THRESHOLD, Embed, Walk

VERSION = 2  # of the default scan; rises whenever the same frames would give another pool
WEIGHTS = "model.safetensors"
SHORT = 300  # frames; so few cannot give a steady pool, and are quick to scan exactly
FRAME_RATE = 32  # the default scan looks at no more frames a second, and so at all of 30
EMBEDDED_RATE = 7.5  # and embeds about so many, but at least `SHORT` of a video
INT8_NOISE = 0.001  # about what int8's rounding adds to a distance

_RULE = {"hub": INCEPTION.id, "revision": INCEPTION.revision, "threshold": THRESHOLD}
_EXACT = {"version": 1, **_RULE, "search": "exact"}
_DEFAULT = {
    "version": VERSION,
    **_RULE,
    "search": {
        "window": WINDOW, "stride": STRIDE, "caution": CAUTION, "roughness": ROUGHNESS,
        "bend": BEND, "calm": CALM, "int8 noise": INT8_NOISE, "short": SHORT,
        "rates": [FRAME_RATE, EMBEDDED_RATE],
    },
}  # fmt: skip


def scan_settings(exact: bool, stored: Iterable[dict[str, Any]] = ()) -> dict[str, Any]:
    """What keys a scan, beside sets with the `stored` settings.

    A cache that an earlier default scan began keeps that key, so that all its entries stay hits.
    """
    if exact:
        return _EXACT
    scans = (settings["scan"] for settings in stored if "scan" in settings)
    earlier = (s for s in scans if s["search"] != "exact" and s["version"] < VERSION)
    return next(earlier, _DEFAULT)


def choose_scan(device: str, exact: bool) -> dict[str, Any]:
    """The precision that is quickest on this machine. Each entry records its own."""
    if exact:
        return {"precision": "float32"}
    if device == "cpu":
        from surg.extract.scan.on_cpu import quickest_precision

        return {"precision": quickest_precision(INCEPTION.fetch(WEIGHTS))}
    return {"precision": "float16" if device == "cuda" else "float32"}


class NetworkFault(SurgError):
    """The scan's network cannot load or run, which is no fault of the video at hand."""


class Scanner:
    """Any number of threads may scan with it at once."""

    def __init__(self, load: Callable[[str], Embed], precision: str, *, exact: bool) -> None:
        # Loaded beside the first decoding. Only short videos need a second precision.
        loader = ThreadPoolExecutor(1)
        self._network = cache(lambda precision: loader.submit(load, precision))
        self._loading = threading.Lock()
        self._precision, self._exact = precision, exact

    def frame_rate(self, source: Probe) -> float | None:
        """The `Ticks` that the scan of this video needs, or None for every frame."""
        is_whole = self._exact or source.frames <= SHORT or source.fps <= FRAME_RATE
        return None if is_whole else FRAME_RATE

    def scan(
        self, batches: Iterable[Frames], source: Probe, keep: Callable[[Frames], None]
    ) -> Scan:
        """`keep` is handed the key frames."""
        is_exact = self._exact or source.frames <= SHORT
        precision = "float32" if is_exact else self._precision
        with self._loading:
            loading = self._network(precision)

        def network(pixels: np.ndarray) -> np.ndarray:
            try:
                return loading.result()(pixels)
            except SurgError as error:
                raise NetworkFault(str(error)) from error

        if is_exact:
            return Scan(*search(batches, Walk(network), keep), precision)
        rate = min(source.fps, FRAME_RATE)
        share = max(EMBEDDED_RATE / rate, SHORT / (source.frames * rate / source.fps))
        if self.frame_rate(source):
            batches = _on_ticks(batches, Ticks(FRAME_RATE))
        walk = Walk(network, share, INT8_NOISE if precision == "int8" else 0)
        return Scan(*search(batches, walk, keep), precision)


def _on_ticks(batches: Iterable[Frames], is_tick: Ticks) -> Iterator[Frames]:
    """What else is decoded must not change the choice."""
    for frames in batches:
        yield frames.rows(np.array([is_tick(time) for time in frames.times]))


def load_scanner(exact: bool, machine: dict[str, Any], device: str) -> Scanner:
    load: Callable[[str], Embed]
    if device == "cpu":
        from surg.extract.scan.on_cpu import CpuInception

        load = partial(CpuInception, INCEPTION.fetch(WEIGHTS))
    else:
        from surg.extract.encoders.running import VisionRunner

        encoder = Encoder(
            "InceptionV3", "image", "timm", "inception_v3", INCEPTION, "mean", HALF, file=WEIGHTS
        )
        # Built here, since torch's imports are not safe beside a backbone's on another thread.
        load = partial(VisionRunner, encoder, load_network(encoder), device)
    return Scanner(load, machine["precision"], exact=exact)
