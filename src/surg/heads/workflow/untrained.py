"""The baselines that a trained head has to beat."""

import numpy as np

from surg.heads.contract import Fitted
from surg.heads.workflow import readout
from surg.heads.workflow.frames import WorkflowJob, prevalence_logits
from surg.runs.run import Details
from surg.study.model import HELD_OUT
from surg.study.settings.workflow_heads import GraphRecipe


def prevalence(job: WorkflowJob) -> list[Fitted]:
    """Every frame gets each label's frequency in training."""
    logits = prevalence_logits(job)
    shapes = {part: (len(job.rows[part]), len(logits)) for part in HELD_OUT}
    scores = {part: np.broadcast_to(logits, shape) for part, shape in shapes.items()}
    return [Fitted(scores, details=Details(tasks_apart=True))]


def zero_shot(job: WorkflowJob) -> list[Fitted]:
    """The cosine between a frame and each prompt."""
    vectors = GraphRecipe().scale * readout.unit(job.inputs.prompts)
    zero = np.zeros((), np.float32)
    weights = {"mean": zero, "spread": zero + 1, "vectors": vectors, "bias": zero}
    return [Fitted(readout.held_out(weights, job), weights, details=Details(tasks_apart=True))]
