"""The heads that are trained on cached features."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from surg.heads.contract import Fitted
from surg.heads.workflow.frames import (
    WorkflowJob,
    moments,
    prevalence_logits,
)
from surg.heads.workflow.graph import Classifier, Gcn, Readout, cosine_vectors
from surg.heads.workflow.learn import learn


class PromptHead(Classifier):
    """Without the GCN, the embeddings themselves are trained, as the text tower's would be."""

    prompts: Tensor

    def __init__(self, job: WorkflowJob, *, graph: bool) -> None:
        recipe, prompts = job.recipe, torch.from_numpy(job.inputs.prompts)
        scaling = moments(job.inputs.frames, job.rows["train"]) if recipe.standardise else None
        super().__init__(Readout(scaling, prevalence_logits(job) if recipe.bias else None))
        self.scale = recipe.scale
        self.gcn = Gcn(prompts, recipe) if graph else nn.Identity()
        self.prompts = nn.Parameter(prompts, requires_grad=not graph)

    def label_vectors(self) -> Tensor:
        return cosine_vectors(self.gcn(self.prompts), self.scale)


class LinearHead(Classifier):
    def __init__(self, job: WorkflowJob) -> None:
        mean, spread = moments(job.inputs.frames, job.rows["train"])
        super().__init__(Readout((mean, spread), prevalence_logits(job)))
        self.weight = nn.Parameter(torch.zeros(len(job.truth.labels.names), len(mean)))

    def label_vectors(self) -> Tensor:
        # Frames have unit length, so this gives each feature unit variance again.
        return self.weight * self.weight.shape[1] ** 0.5


def gcn(job: WorkflowJob) -> Iterator[Fitted]:
    return learn(job, lambda: PromptHead(job, graph=True))


def no_gcn(job: WorkflowJob) -> Iterator[Fitted]:
    return learn(job, lambda: PromptHead(job, graph=False))


def linear(job: WorkflowJob) -> Iterator[Fitted]:
    return learn(job, lambda: LinearHead(job))
