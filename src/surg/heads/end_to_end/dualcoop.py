"""DualCoOp: a frozen CLIP, and learned contexts that argue for and against each label."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from open_clip.modified_resnet import ModifiedResNet
from open_clip.transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from surg.errors import SurgError
from surg.extract.encoders.clip import Clip, load_clip
from surg.heads.contract import Fitted, Learned
from surg.heads.end_to_end.clip import context_tokens, encode_in_context, starting_clip
from surg.heads.inputs import Inputs
from surg.heads.workflow.frames import (
    WorkflowJob,
)
from surg.heads.workflow.graph import Classifier, cosine_vectors
from surg.heads.workflow.learn import learn, weight_groups
from surg.loop import Training, cosine

REGION_SCALE, LOGIT_SCALE = 20.0, 5.0
FRAMES_AT_ONCE = 16
WARM_UP, WARM_UP_FACTOR = 1 / 20, 1e-5 / 2e-4  # one epoch of 20, at a constant rate


class RegionReadout(nn.Module):
    """Both of a label's vectors are heard where the positive one matches best."""

    def forward(self, regions: Tensor, vectors: Tensor) -> Tensor:
        with torch.autocast(regions.device.type, enabled=False):
            matches = functional.normalize(regions.float(), dim=2) @ vectors.T
            positive, negative = matches.chunk(2, dim=2)
            return LOGIT_SCALE * (positive.softmax(1) * (positive - negative)).sum(1)


class DualCoOp(Classifier):
    tokens: Tensor

    def __init__(self, clip: Clip, prompts: Sequence[str], count: int) -> None:
        super().__init__(RegionReadout())  # type: ignore[arg-type]
        self.model, self.prepare = clip.model.requires_grad_(False), clip.prepare
        tokens = context_tokens(clip, prompts, count).repeat(2, 1)
        self.register_buffer("tokens", tokens, persistent=False)
        width = self.model.token_embedding.embedding_dim
        self.contexts = nn.Parameter(0.02 * torch.randn(2, count, width))  # for, then against

    def train(self, mode: bool = True) -> DualCoOp:
        super().train(mode)
        self.model.visual.eval()  # its batch statistics are frozen too
        return self

    def embed(self, frames: Tensor) -> Tensor:
        return regions(self.model.visual, self.prepare(frames))

    def label_vectors(self) -> Tensor:
        """Every label's positive vector, then every negative one."""
        contexts = self.contexts[:, None].expand(-1, len(self.tokens) // 2, -1, -1).flatten(0, 1)
        return cosine_vectors(encode_in_context(self.model, self.tokens, contexts), REGION_SCALE)

    def export(self) -> dict[str, Tensor]:
        return {"contexts": self.contexts}


def regions(tower: Any, pixels: Tensor) -> Tensor:
    """(frames, 1 + places, width): the whole picture and each place, in the prompts' space."""
    if isinstance(tower, VisionTransformer):
        tower.output_tokens = True
        whole, places = tower(pixels)
        return torch.cat([whole[:, None], places @ tower.proj], 1)
    stages = tower.forward_intermediates(pixels, 1, intermediates_only=True)
    places, pool = stages["image_intermediates"][0].flatten(2).mT, tower.attnpool
    hidden = torch.cat([places.mean(1, keepdim=True), places], 1) + pool.positional_embedding
    return pool.c_proj(pool.v_proj(hidden))


def warm_cosine(done: float) -> float:
    return WARM_UP_FACTOR if done < WARM_UP else cosine(WARM_UP)(done)


def train(job: WorkflowJob) -> Iterator[Fitted]:
    clip, recipe = starting_clip(job), job.recipe
    variant = None
    if isinstance(clip.model.visual, VisionTransformer):
        variant = "on ViT patches"
    elif not isinstance(clip.model.visual, ModifiedResNet):
        raise SurgError(
            f"The weights of {job.model.backbone} have an image tower without regions that "
            "DualCoOp can read. Use one of OpenAI's ResNet or ViT architectures."
        )

    def with_sgd(training: Training) -> Training:
        groups = weight_groups(training.model, recipe.weight_decay)
        sgd = torch.optim.SGD(groups, recipe.learning_rate, momentum=0.9)
        schedule = warm_cosine if recipe.schedule == "cosine" else training.schedule
        return replace(training, optimiser=sgd, schedule=schedule)

    prompts = job.inputs.wording
    for fitted in learn(job, lambda: DualCoOp(clip, prompts, recipe.context_tokens), with_sgd):
        details = replace(fitted.details, encoder_state="prompts learned", variant=variant)
        yield replace(fitted, details=details)


@torch.no_grad()
def apply(learned: Learned, inputs: Inputs) -> np.ndarray:
    assert inputs.encoder
    contexts = torch.tensor(learned.weights["contexts"])
    network = DualCoOp(load_clip(inputs.encoder), inputs.wording, contexts.shape[1]).eval()
    network.contexts.copy_(contexts)
    batches = torch.arange(sum(inputs.frame_counts)).split(FRAMES_AT_ONCE)
    logits = [network(torch.from_numpy(inputs.frames(rows.numpy()))) for rows in batches]
    return torch.cat(logits).numpy()
