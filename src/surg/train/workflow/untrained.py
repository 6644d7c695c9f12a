"""The baselines that a trained head has to beat."""

import numpy as np

from surg.study.settings.workflow_heads import GraphRecipe
from surg.train.workflow import readout
from surg.train.workflow.frames import chunks
from surg.train.workflow.job import HELD_OUT, Job, Trained


def prevalence(job: Job) -> list[Trained]:
    """Every frame gets each label's frequency in training."""
    logits = job.prevalence_logits()
    return [Trained({part: np.tile(logits, (len(job.rows[part]), 1)) for part in HELD_OUT})]


def zero_shot(job: Job) -> list[Trained]:
    """The cosine between a frame and each prompt."""
    vectors = GraphRecipe().scale * readout.unit(job.prompts())
    zero = np.zeros((), np.float32)
    weights = {"mean": zero, "spread": zero + 1, "vectors": vectors, "bias": zero}
    nothing = np.empty((0, len(vectors)), np.float32)
    scores = {
        part: np.concatenate(
            [nothing, *(readout.apply(weights, job.source(at)) for at in chunks(job.rows[part]))]
        )
        for part in HELD_OUT
    }
    return [Trained(scores, weights)]
