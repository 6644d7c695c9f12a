"""The heads that are trained on cached features."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from surg.train.workflow.frames import moments
from surg.train.workflow.graph import Classifier, Gcn, Readout, cosine_vectors
from surg.train.workflow.job import Job, Trained
from surg.train.workflow.learn import learn


class PromptHead(Classifier):
    """Without the GCN, the embeddings themselves are trained, as the text tower's would be."""

    prompts: Tensor

    def __init__(self, job: Job, *, graph: bool) -> None:
        recipe, prompts = job.recipe, torch.from_numpy(job.prompts())
        scaling = moments(job.source, job.rows["train"]) if recipe.standardise else None
        super().__init__(Readout(scaling, job.prevalence_logits() if recipe.bias else None))
        self.scale = recipe.scale
        self.gcn = Gcn(prompts, recipe) if graph else nn.Identity()
        self.prompts = nn.Parameter(prompts, requires_grad=not graph)

    def label_vectors(self) -> Tensor:
        return cosine_vectors(self.gcn(self.prompts), self.scale)


class LinearHead(Classifier):
    def __init__(self, job: Job) -> None:
        mean, spread = moments(job.source, job.rows["train"])
        super().__init__(Readout((mean, spread), job.prevalence_logits()))
        self.weight = nn.Parameter(torch.zeros(len(job.labels.names), len(mean)))

    def label_vectors(self) -> Tensor:
        # Frames have unit length, so this gives each feature unit variance again.
        return self.weight * self.weight.shape[1] ** 0.5


def gcn(job: Job) -> Iterator[Trained]:
    return learn(job, lambda: PromptHead(job, graph=True))


def no_gcn(job: Job) -> Iterator[Trained]:
    return learn(job, lambda: PromptHead(job, graph=False))


def linear(job: Job) -> Iterator[Trained]:
    return learn(job, lambda: LinearHead(job))
