"""A ResNet with a linear layer, all fine-tuned, and the multi-task baseline that it makes."""

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from surg.errors import SurgError
from surg.extract.encoders import load_network
from surg.extract.encoders.checkpoint import STANDARD
from surg.extract.encoders.network import VisionNetwork
from surg.heads.contract import Fitted
from surg.heads.end_to_end.clip import save_encoder
from surg.heads.workflow.frames import (
    WorkflowJob,
)
from surg.heads.workflow.learn import learn
from surg.loop import Training
from surg.loop.state import save_tensors
from surg.video import SIZE


class LinearOnTrunk(nn.Module):
    """A task's head is its rows of the one linear layer."""

    def __init__(self, trunk: VisionNetwork, labels: int) -> None:
        super().__init__()
        with torch.no_grad():
            width = trunk.eval()(torch.zeros(1, SIZE, SIZE, 3, dtype=torch.uint8)).shape[1]
        self.trunk, self.linear = trunk, nn.Linear(width, labels)

    def forward(self, frames: Tensor) -> Tensor:
        features = self.trunk(frames)
        with torch.autocast(frames.device.type, enabled=False):  # or many frames would tie
            return self.linear(features.float())

    def export(self) -> dict[str, Tensor]:
        return {"vectors": self.linear.weight, "bias": self.linear.bias}


def finetune_resnet(
    job: WorkflowJob, adapt: Callable[[Training], Training] = lambda training: training
) -> Iterator[Fitted]:
    encoder = job.inputs.encoder
    assert encoder
    if encoder.kind != "image" or encoder.has_text:
        raise SurgError(
            f"'{job.model.head}' needs an image model of timm or transformers. "
            f"Mend [encoders.{encoder.name}] in surg.toml."
        )
    trunk = load_network(encoder).requires_grad_()
    if job.recipe.gradient_checkpointing and hasattr(trunk.model, "set_grad_checkpointing"):
        trunk.model.set_grad_checkpointing()  # type: ignore[operator]

    def save(folder: Path) -> None:
        prefix = encoder.prefix and encoder.prefix.rstrip(".") + "."  # as its settings will expect
        tensors = trunk.model.state_dict(prefix=prefix)
        save_tensors(folder / STANDARD.weights[0], tensors, {"format": "pt"})
        if config := encoder.checkpoint().config_file:
            shutil.copyfile(config, folder / STANDARD.config)

    for fitted in learn(job, lambda: LinearOnTrunk(trunk, len(job.truth.labels.names)), adapt):
        yield save_encoder(job, save, fitted)


def multitask(job: WorkflowJob) -> Iterator[Fitted]:
    by_task = [job.truth.of_task(task).rows(job.fold.train) for task in job.truth.labels.tasks]
    batches = balanced([rows for rows in by_task if len(rows)], job.recipe.batch_size, job.seed)
    return finetune_resnet(job, lambda training: replace(training, batches=batches))


def balanced(
    groups: Sequence[np.ndarray], size: int, seed: int
) -> Callable[[int], list[np.ndarray]]:
    """Batches of up to `size` items from each group. An epoch ends when the smallest runs out."""
    least = min(map(len, groups))

    def batches(epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([seed, epoch])
        drawn = np.stack([rng.permutation(group)[:least] for group in groups], 1)
        # Mixed, so that batch normalisation sees every dataset however a batch is divided.
        return [rng.permutation(s.ravel()) for s in np.array_split(drawn, math.ceil(least / size))]

    return batches
