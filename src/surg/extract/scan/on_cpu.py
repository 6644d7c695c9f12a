"""The scan's network on the processor, and whether int8 suits this one."""

import json
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
from PIL import Image
from safetensors import SafetensorError
from safetensors.numpy import load_file

from surg.errors import SurgError
from surg.extract.cpu_model import CpuModel, ov
from surg.extract.kept_models import kept_model
from surg.extract.scan.inception import VERSION, build
from surg.files import digest, write_json
from surg.video import SIZE

MAX_INT8_ERROR = 0.025  # cosine distance from float32, on the trial pictures
MAX_INT8_TIME = 0.8  # as a share of float32's


class CpuInception(CpuModel):
    def __init__(self, weights: Path, precision: str) -> None:
        def read() -> ov.Model:
            return build(load_file(weights), int8=precision == "int8")

        try:
            super().__init__(kept_model([weights], [VERSION, precision], read))
        except SafetensorError, KeyError:
            raise SurgError(
                f"{weights.resolve()} is damaged. Delete it, and it will be downloaded again."
            ) from None


def quickest_precision(weights: Path) -> str:
    """int8 if it is quick and true here, else float32. Tried once a machine, then remembered."""
    processor = ov.Core().get_property("CPU", "FULL_DEVICE_NAME")
    key = digest([processor, ov.__version__, str(weights), VERSION])
    record = platformdirs.user_cache_path("surg") / f"scan-{key}.json"
    with suppress(OSError, ValueError):
        return json.loads(record.read_bytes())["precision"]
    try:
        error, share = _try_int8(weights)
    except RuntimeError:  # OpenVINO cannot compile it for this processor
        return "float32"
    precision = "int8" if error < MAX_INT8_ERROR and share < MAX_INT8_TIME else "float32"
    with suppress(OSError):  # a read-only home folder only means trying again next time
        write_json(record, {"precision": precision, "error": error, "time": share})
    return precision


def _try_int8(weights: Path) -> tuple[float, float]:
    """Its error against float32, and its time as a share of float32's."""
    pictures = _trial_pictures()
    features, seconds = [], []
    for precision in ("int8", "float32"):
        network = CpuInception(weights, precision)
        network(pictures[:2])
        start = time.process_time()  # other programs' load does not count
        found = network(pictures)
        seconds.append(time.process_time() - start)
        features.append(found / np.linalg.norm(found, axis=1, keepdims=True))
    return float(1 - np.vecdot(*features).mean()), seconds[0] / max(seconds[1], 1e-9)


def _trial_pictures() -> np.ndarray:
    """Clouds with detail at every scale, as photographs have."""
    rng = np.random.default_rng(0)

    def layer(cells: int) -> np.ndarray:
        coarse = Image.fromarray(rng.integers(0, 256, (cells, cells, 3), np.uint8))
        return np.asarray(coarse.resize((SIZE, SIZE), Image.Resampling.BICUBIC))

    return np.array([np.mean([layer(n) for n in (3, 7, 20, 60)], 0) for _ in range(8)], np.uint8)
