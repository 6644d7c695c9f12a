"""The form in which a per-frame head is saved: a vector and a bias for each label.

Once trained, the label graph and the text tower give constants, so prediction needs neither.
"""

import numpy as np

from surg.heads.contract import Learned
from surg.heads.inputs import Inputs
from surg.heads.workflow.frames import WorkflowJob, by_video, chunks
from surg.runs.run import Tensors
from surg.study.model import HELD_OUT


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def logits(weights: Tensors, features: np.ndarray) -> np.ndarray:
    """(frames, labels), of features (frames, width). Without a mean, they are taken as they are."""
    if "mean" in weights:
        features = unit((features - weights["mean"]) / weights["spread"])
    return features @ weights["vectors"].T + weights["bias"]


def held_out(weights: Tensors, job: WorkflowJob) -> dict[str, np.ndarray]:
    """`Fitted.scores`."""
    scores = {}
    for part in HELD_OUT:
        found = [logits(weights, job.inputs.frames(rows)) for rows in chunks(job.rows[part])]
        scores[part] = np.concatenate([np.empty((0, len(weights["vectors"])), np.float32), *found])
    return scores


def apply(learned: Learned, inputs: Inputs) -> np.ndarray:
    return np.concatenate([logits(learned.weights, features) for features in by_video(inputs)])


def apply_with_encoder(learned: Learned, inputs: Inputs) -> np.ndarray:
    """For a head that trained its encoder."""
    return logits(learned.weights, inputs.encoded_by(str(learned.details.encoder)))
