"""CA-Frame: a key frame is one whose InceptionV3 features have moved on from the last one's."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np

from surg.extract.decode import Frames
from surg.extract.encoders import Encoder, load_vision
from surg.extract.hub import INCEPTION
from surg.extract.scan.search import ROUGHNESS, STRIDE, THRESHOLD, WINDOW, Embed, Scan, search
from surg.progress import log
from surg.video import CLIP_FRAMES

VERSION = 1  # rises whenever the same frames and settings would give another pool
WEIGHTS = "model.safetensors"
SHORT = 300  # frames; so few cannot give a steady pool, and are quick to scan exactly
QUICK, CAREFUL = 0.1, 1.5  # how wide a berth a search gives the threshold
INT8_NOISE = 0.001  # about what int8's rounding adds to a distance
MAX_DRIFT = 0.008  # of the clip's length


def scan_settings(exact: bool) -> dict[str, Any]:
    shortcuts = {
        "window": WINDOW,
        "stride": STRIDE,
        "caution": [QUICK, CAREFUL],
        "roughness": ROUGHNESS,
        "int8 noise": INT8_NOISE,
        "short": SHORT,
        "sway": MAX_DRIFT,  # stored sets are named by these words
        "calibration": "batch-norm statistics",
    }
    return {
        "version": VERSION,
        "hub": INCEPTION.id,
        "revision": INCEPTION.revision,
        "threshold": THRESHOLD,
        "search": "exact" if exact else shortcuts,
    }


def choose_scan(device: str, exact: bool) -> dict[str, Any]:
    """The precision of the quick pass on this machine."""
    if exact:
        return {"precision": "float32"}
    if device == "cpu":
        from surg.extract.scan.on_cpu import quickest_precision

        return {"precision": quickest_precision(INCEPTION.fetch(WEIGHTS), VERSION)}
    from surg.extract.encoders.running import quickest_precision as on_gpu

    return {"precision": on_gpu(device, ["float16"])}


class Scanner:
    """Takes shortcuts first, and scans again in float32 where they could change the choice."""

    def __init__(
        self, load: Callable[[str], Embed], precision: str, *, exact: bool, skips: bool = True
    ) -> None:
        self._network = cache(load)  # most videos never need the second one
        self._precision, self._exact, self._skips = precision, exact, skips

    def scan(
        self, read: Callable[[], Iterable[Frames]], expected: int, keep: Callable[[Frames], None]
    ) -> Scan:
        """Scan the `expected` frames or so that `read` gives. `keep` is handed the key frames."""

        def run(precision: str, caution: float | None) -> Scan:
            noise = INT8_NOISE if precision == "int8" else 0
            return Scan(*search(read(), self._network(precision), caution, noise, keep), precision)

        if self._exact or expected <= SHORT:
            return run("float32", None)
        quick, careful = (QUICK, CAREFUL) if self._skips else (None, None)
        scan = run(self._precision, quick)
        was_exact = self._precision == "float32" and not self._skips
        if was_exact or expected_drift(scan) <= MAX_DRIFT:
            return scan
        return run("float32", careful)


def expected_drift(scan: Scan) -> float:
    """How far rounding may be expected to move the chosen frames, as a share of the clip.

    Each borderline decision can add or drop a key frame, so a chosen position drifts through the
    pool like a random walk. That moves it far where key frames are few, or flank a still stretch.
    """
    rows = scan.key_rows
    if len(rows) < 3 * CLIP_FRAMES:
        return 1.0
    positions = np.arange(len(rows))
    chosen = np.linspace(0, len(rows) - 1, CLIP_FRAMES)[1:-1]
    drift = 0.1 * np.sqrt(len(rows)) * np.array([-1.5, -0.5, 0.5, 1.5])[:, None]
    moves = np.interp(chosen + drift, positions, rows) - np.interp(chosen, positions, rows)
    return float(np.abs(moves).mean(0).sum() / CLIP_FRAMES / len(scan.index))


def load_scanner(exact: bool, machine: dict[str, Any], device: str) -> Scanner:
    """A scanner in the precision that `machine` records, which another machine may have chosen."""
    precision = machine["precision"]
    weights = INCEPTION.fetch(WEIGHTS)
    # A GPU is quicker on full batches of every frame than on the few that a search asks for.
    skips = precision == "int8" or (precision == "float32" and device == "cpu")
    if precision == "float16" and device != "cuda":
        log.warning("These scans were begun in float16 on a GPU; new ones use float32.")
        precision = "float32"

    def load(precision: str) -> Embed:
        if device == "cpu" or precision == "int8":
            from surg.extract.scan.on_cpu import CpuInception

            return CpuInception(weights, precision)
        encoder = Encoder("InceptionV3", "image", "timm", "inception_v3", INCEPTION, "mean")
        return load_vision(encoder, device, {"precision": precision})

    return Scanner(load, precision, exact=exact, skips=skips)
