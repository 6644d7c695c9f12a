"""Whether a reduced precision is safe for an encoder, as measured on a study's own frames."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from surg.errors import SurgError
from surg.extract.encoders.encoder import Encoder, Json
from surg.extract.encoders.loading import Vision, is_worth_converting

MAX_ERROR = 0.05  # as a share of the median distance between two frames' features
MAX_ROWS = 128  # of patch tokens, whose pairs would fill the memory


def quick_precisions(encoder: Encoder, device: str, revision: str | None = None) -> list[str]:
    """The reduced precisions that would save time here, the more exact first."""
    if device == "cuda":
        import torch

        generation = torch.cuda.get_device_capability()[0]
        return [
            name for name, since in {"float16": 7, "bfloat16": 8}.items() if generation >= since
        ]
    if device == "cpu" and is_worth_converting(encoder, revision):
        from surg.extract.cpu_model import has_bfloat16

        return ["bfloat16"] if has_bfloat16() else []
    return []


def safe_precision(
    candidates: Sequence[str], load: Callable[[str], Vision], inputs: np.ndarray
) -> Json:
    """The first candidate that is near enough to float32 on `inputs`, with its error."""
    exact = load("float32")(inputs)
    for precision in candidates:
        with suppress(SurgError):  # it overflows
            error = rounding_error(load(precision)(inputs), exact)
            if error < MAX_ERROR:
                return {"precision": precision, "error": round(error, 4)}
    return {"precision": "float32"}


def rounding_error(rounded: np.ndarray, exact: np.ndarray) -> float:
    """Infinite if the frames are too alike to tell."""
    rounded, exact = (features.reshape(-1, features.shape[-1]) for features in (rounded, exact))
    stride = 1 + len(exact) // MAX_ROWS
    rounded, exact = rounded[::stride], exact[::stride]
    one, other = np.triu_indices(len(exact), 1)
    typical = np.median(np.linalg.norm(exact[one] - exact[other], axis=1)) if len(one) else 0
    return float(np.linalg.norm(rounded - exact, axis=1).mean() / typical) if typical else np.inf
