"""Heads that read one-of tasks, such as phases, from a whole video's cached features."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surg.errors import SurgError
from surg.heads.contract import CHECKPOINTS, Fitted, Learned
from surg.heads.inputs import Inputs
from surg.heads.workflow.frames import (
    WorkflowJob,
    by_video,
    given_positives,
    moments,
)
from surg.heads.workflow.learn import weight_groups
from surg.heads.workflow.temporal_network import Slots, TemporalNetwork, video_logits
from surg.loop import Engine, Training, cosine, fit, shuffled
from surg.metrics.precision import pooled_map
from surg.runs.run import Details
from surg.study.model import HELD_OUT, PARTS

LEAST_EPOCHS, LEAST_STEPS = 15, 500
LARGEST_JUMP = 4.0  # in log-probability; a true change of phase costs no more than this


def causal(job: WorkflowJob) -> Iterator[Fitted]:
    return _train(job, is_causal=True)


def offline(job: WorkflowJob) -> Iterator[Fitted]:
    return _train(job, is_causal=False)


def _train(job: WorkflowJob, is_causal: bool) -> Iterator[Fitted]:
    torch.manual_seed(job.seed)
    trainer = _VideoTrainer(job, is_causal)
    training = trainer.training()
    state = fit(training, Engine(job.hardware.processes, "float32"))
    tasks = tuple(task.name for task in trainer.tasks)
    for checkpoint in job.checkpoints:
        best = state.restore(checkpoint)
        scores = {part: trainer.logits(part) for part in HELD_OUT}
        details = Details(best.epoch, tasks=tasks, temporal=True, time_step=trainer.step)
        yield Fitted(scores, trainer.export(), training.epochs, state.history.curves, details)


def apply(learned: Learned, inputs: Inputs) -> np.ndarray:
    videos = zip(by_video(inputs), inputs.times.values(), strict=True)
    return np.concatenate([video_logits(learned.weights, *video) for video in videos])


class _VideoTrainer:
    """An item is a video. Frames that are labelled for other tasks alone still give context."""

    def __init__(self, job: WorkflowJob, is_causal: bool) -> None:
        self.job, recipe, table = job, job.recipe, job.truth
        shown = given_positives(job)[job.rows["train"]].sum(0)
        self.tasks = [
            t for t in job.truth.labels.tasks if t.kind == "one-of" and shown[t.columns].any()
        ]
        if not self.tasks:
            raise SurgError(
                f"'{job.model.head}' needs a one-of task, such as phases, and the training videos "
                "are labelled for none. Add Cholec80, or set phases_from_cholect50 = true under "
                "[workflow] in surg.toml."
            )
        self.learned = np.isin(range(len(shown)), [c for t in self.tasks for c in t.columns])
        labelled = table.observed[:, self.learned]
        self.videos = {
            part: [v for v in getattr(job.fold, part) if labelled[table.spans[v]].any()]
            for part in PARTS
        }
        times = job.inputs.times
        self.step = usual_step([times[video] for video in self.videos["train"]])
        self.slots = {video: Slots.at(seconds, self.step) for video, seconds in times.items()}
        self.mean, self.spread = moments(job.inputs.frames, table.rows(self.videos["train"]))
        self.balance = np.concatenate([_balance(shown[task.columns]) for task in self.tasks])
        self.shape = [recipe.stages, recipe.layers, recipe.channels, int(is_causal)]
        sizes = [len(task.columns) for task in self.tasks]
        self.network = TemporalNetwork(len(self.mean), sizes, *self.shape).to(
            job.hardware.processes.device
        )

    def training(self) -> Training:
        job, recipe, videos = self.job, self.job.recipe, len(self.videos["train"])
        groups = weight_groups(self.network, recipe.weight_decay)
        return Training(
            job.title,
            self.network,
            torch.optim.AdamW(groups, recipe.learning_rate, fused=True),
            recipe.epochs or epochs_for(videos),
            shuffled(np.arange(videos), 1, job.seed),
            self._load,
            self._loss,
            job.seed,
            schedule=cosine(),
            clip_norm=1.0,
            validate=self._validate,
            keep={name: CHECKPOINTS[name] for name in job.checkpoints},
        )

    def logits(self, part: str) -> np.ndarray:
        rows, spans = self.job.rows[part], self.job.truth.spans
        logits = np.zeros((len(rows), len(self.learned)), np.float32)
        for video in self.videos[part]:
            of_video = np.isin(rows, spans[video])
            scores = self.network.score(self._features(rows[of_video]), self.slots[video])
            logits[np.ix_(of_video, self.learned)] = scores
        return logits

    def export(self) -> dict[str, np.ndarray]:
        """What `video_logits` reads."""
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        facts: dict[str, Any] = {"mean": self.mean, "spread": self.spread, "learned": self.learned}
        facts |= {"sizes": self.network.sizes, "shape": self.shape, "step": self.step}
        return {name: np.array(value) for name, value in (weights | facts).items()}

    def _features(self, rows: np.ndarray) -> np.ndarray:
        return (self.job.inputs.frames(rows) - self.mean) / self.spread

    def _load(self, items: np.ndarray, epoch: int) -> list[Tensor]:
        job, video = self.job, self.videos["train"][items[0]]
        rng = np.random.default_rng([job.seed, epoch, items[0]])
        slots, frames = self.slots[video].pick(int(rng.integers(self.slots[video].depth)))
        kept = _with_gaps(len(frames), rng)
        rows = job.truth.spans[video].start + frames[kept]
        # Whole features are dropped: the convolutions would average out dropout by the frame.
        used = (rng.random(len(self.mean), np.float32) >= job.recipe.dropout).astype(np.float32)
        features = self._features(rows) * (used / (1 - job.recipe.dropout))
        targets = given_positives(job)[rows][:, self.learned] * self.balance
        device = job.hardware.processes.device
        return [torch.from_numpy(array).to(device) for array in (features, slots[kept], targets)]

    def _loss(self, network: nn.Module, batch: list[Tensor], epoch: int) -> Tensor:
        features, slots, targets = batch
        likelihood = network(features, slots)
        missed = -(likelihood.mean(0) * targets).sum() / targets.sum().clamp(1e-6)
        jumps = (likelihood[:, 1:] - likelihood[:, :-1].detach()).abs().clamp(max=LARGEST_JUMP)
        neighbours = (slots.diff() == 1)[:, None]
        flicker = (jumps.square() * neighbours).sum() / likelihood.numel()
        return missed + self.job.recipe.smoothing * flicker

    def _validate(self, epoch: int) -> dict[str, float]:
        job, at = self.job, np.ix_(self.job.rows["val"], self.learned)
        logits = self.logits("val")[:, self.learned]
        measures = {"map": pooled_map(job.truth.positive[at], logits, job.truth.observed[at])}
        for name, positive in {
            "partial": job.truth.positive,
            "single": job.truth.single(job.seed),
        }.items():
            losses = np.logaddexp(0, -logits[positive[at]])
            measures[f"{name}-loss"] = float(losses.sum()) / max(1, len(losses))
        return measures


def epochs_for(steps: int) -> int:
    """A study of few videos, and so few steps an epoch, gets more epochs."""
    return max(LEAST_EPOCHS, math.ceil(LEAST_STEPS / steps))


def usual_step(times: list[np.ndarray]) -> float:
    """The lower quartile of the seconds between frames, so that few frames share a slot."""
    gaps = np.concatenate([np.diff(seconds) for seconds in times])
    return float(np.quantile(gaps[gaps > 0], 0.25, method="lower")) if gaps.any() else 1.0


def _balance(frames: np.ndarray) -> np.ndarray:
    """Median-frequency weights for one task's labels."""
    return (np.median(frames[frames > 0]) / frames.clip(1)).astype(np.float32)


def _with_gaps(frames: int, rng: np.random.Generator) -> np.ndarray:
    """Which frames a step keeps. Now and then most are left out, or a stretch, as in new videos."""
    kept = rng.random(frames) < (rng.uniform(0.05, 1) if rng.random() < 0.25 else 1)
    if rng.random() < 0.25:
        start = rng.integers(frames)
        kept[start : start + rng.integers(frames // 4 + 1)] = False
    return kept | ~kept.any()
