"""A user's module that labels a video's frames together. A step takes one whole video."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from surg.heads.contract import Fitted, Learned
from surg.heads.custom.frames import scaling_of
from surg.heads.custom.network import Build, UsersNetwork
from surg.heads.inputs import Inputs
from surg.heads.workflow.frames import WorkflowJob
from surg.heads.workflow.learn import Batches, FrameTrainer, learn
from surg.heads.workflow.temporal import epochs_for
from surg.heads.workflow.temporal_video import usual_step
from surg.loop import shuffled


def fit(name: str, build: Build, job: WorkflowJob) -> Iterator[Fitted]:
    sample = job.inputs.steps[job.fold.train[0]].features[None]

    def network() -> nn.Module:
        return _OneVideo(UsersNetwork.new(name, build, "sequence", scaling_of(job), sample))

    step = usual_step([job.inputs.steps[video].times for video in job.fold.train])
    for fitted in learn(job, network, trainer_class=_SequenceTrainer):
        yield replace(fitted, details=replace(fitted.details, temporal=True, rate=1 / step))


def apply(name: str, build: Build, learned: Learned, inputs: Inputs) -> np.ndarray:
    network = UsersNetwork.saved(name, build, "sequence", learned.weights)
    videos = inputs.steps.values()
    return np.concatenate([network.scores(v.features[None].copy())[0][v.scored] for v in videos])


class _OneVideo(nn.Module):
    def __init__(self, network: UsersNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, video: tuple[Tensor, Tensor]) -> Tensor:
        features, scored = video
        return self.network(features[None])[0][scored]

    def export(self) -> dict[str, Tensor]:
        return self.network.export()


class _SequenceTrainer(FrameTrainer):
    """The loop's items are training videos, so that it never cuts one into micro-batches."""

    def plan(self) -> tuple[Batches, int]:
        videos, recipe = len(self.job.fold.train), self.job.recipe
        size = recipe.batch_size or 1
        epochs = recipe.epochs or epochs_for(math.ceil(videos / size))
        return shuffled(np.arange(videos), size, self.job.seed), epochs

    def rows_of(self, items: np.ndarray) -> np.ndarray:
        return self.job.truth.rows([self.job.fold.train[items[0]]])

    def frames(self, rows: np.ndarray) -> Any:
        """`rows` are one video's. The module sees all its steps, and is scored on those rows."""
        video = next(video for video, span in self.job.truth.spans.items() if span.start == rows[0])
        steps = self.job.inputs.steps[video]
        return steps.features.copy(), steps.scored

    def upload(self, frames: Any) -> Any:
        return tuple(map(self._tensor, frames))

    def logits(self, part: str) -> np.ndarray:
        job, width = self.job, len(self.job.truth.labels.names)
        whole = replace(self.engine, micro_batch=None)
        logits = [
            whole.infer(self.forward, self.frames, job.truth.rows([video]), width)
            for video in job.fold.parts()[part]
        ]
        return np.concatenate(logits)

    def micro_batch(self) -> int:
        return 1
