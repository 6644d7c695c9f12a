"""A user's module that labels each frame by itself."""

from collections.abc import Iterator

import numpy as np

from surg.heads.contract import Fitted, Learned
from surg.heads.custom.network import Build, UsersNetwork
from surg.heads.inputs import Inputs
from surg.heads.workflow.frames import WorkflowJob, chunks, moments, prevalence_logits
from surg.heads.workflow.learn import learn
from surg.runs.run import Tensors


def fit(name: str, build: Build, job: WorkflowJob) -> Iterator[Fitted]:
    sample = job.inputs.frames(job.rows["train"][:2])
    return learn(job, lambda: UsersNetwork.new(name, build, "frames", scaling_of(job), sample))


def apply(name: str, build: Build, learned: Learned, inputs: Inputs) -> np.ndarray:
    network = UsersNetwork.saved(name, build, "frames", learned.weights)
    rows = np.arange(sum(inputs.frame_counts))
    return np.concatenate([network.scores(inputs.frames(chunk)) for chunk in chunks(rows)])


def scaling_of(job: WorkflowJob) -> Tensors:
    """Logits start at each label's prevalence, as those of the built-in heads do."""
    mean, spread = moments(job.inputs.frames, job.rows["train"])
    return {"mean": mean, "spread": spread, "offset": prevalence_logits(job), "unit": np.ones(())}
