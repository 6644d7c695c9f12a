"""The form in which a per-frame head is saved: a vector and a bias for each label.

Once trained, the label graph and the text tower give constants, so prediction needs neither.
"""

from collections.abc import Mapping

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def apply(weights: Mapping[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    """Logits (frames, labels) of features (frames, width)."""
    frames = unit((features - weights["mean"]) / weights["spread"])
    return frames @ weights["vectors"].T + weights["bias"]


def linear(weights: Mapping[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    """As `apply`, for a head that takes the features as they are."""
    return features @ weights["vectors"].T + weights["bias"]
