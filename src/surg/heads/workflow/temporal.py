"""Trains the heads that read one-of tasks, such as phases or gestures, from whole videos."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn
from torch.nn import functional

from surg.errors import SurgError
from surg.heads.contract import CHECKPOINTS, Fitted
from surg.heads.workflow.frames import WorkflowJob, given_positives, moments
from surg.heads.workflow.temporal_decoding import UNKNOWN, states_of, stretches_of, transitions_of
from surg.heads.workflow.temporal_folds import side_by_side
from surg.heads.workflow.temporal_model import Facts, TemporalModel
from surg.heads.workflow.temporal_optimiser import Muon
from surg.heads.workflow.temporal_video import (
    EMPTY,
    STILL_SHARE,
    at_another_pace,
    from_another_view,
    series_of,
    usual_step,
    with_gaps,
)
from surg.loop import Engine, Training, cosine, fit, shuffled
from surg.loop.state import State
from surg.metrics.precision import pooled_map
from surg.runs.run import Details
from surg.runs.splits import LEAVE_OUT
from surg.study.model import PARTS
from surg.video import TIMELINE

LEAST_EPOCHS, LEAST_STEPS = 15, 500
DOUBT = 0.1  # label smoothing, so that no one network can rule a label out
LARGEST_JUMP = 4.0  # in log-probability; a true change of label costs no more than this
STRETCHES_SEEN, MOST_LAYERS = 8, 10  # a stage sees about that many stretches of a label


class Example(NamedTuple):
    """One video as one network meets it in one step of training."""

    steps: Tensor
    slots: Tensor
    states: Tensor  # (steps, tasks)


def causal(jobs: Sequence[WorkflowJob]) -> Iterator[Fitted]:
    return side_by_side(partial(_train, is_causal=True), jobs)


def offline(jobs: Sequence[WorkflowJob]) -> Iterator[Fitted]:
    return side_by_side(partial(_train, is_causal=False), jobs)


def _train(job: WorkflowJob, is_causal: bool) -> Iterator[Fitted]:
    torch.manual_seed(job.seed)
    trainer = _VideoTrainer(job, is_causal)
    training = trainer.training()
    state = _fit(training, job)
    tasks = tuple(task.name for task in trainer.tasks)
    for checkpoint in job.checkpoints:
        best = state.restore(checkpoint)
        scores = {"val": trainer.logits("val")}
        if job.model.split in LEAVE_OUT:  # validation was only borrowed from the training side
            _fit(trainer.further_training(training.epochs), job)
        scores["test"] = trainer.logits("test")
        details = Details(best.epoch, tasks=tasks, temporal=True, time_step=trainer.step)
        yield Fitted(scores, trainer.model.export(), training.epochs, state.history.curves, details)


def _fit(training: Training, job: WorkflowJob) -> State:
    """On one thread: the products are so small that waking a second costs more than it saves."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return fit(training, Engine(job.hardware.processes, "float32"))
    finally:
        torch.set_num_threads(threads)


class _VideoTrainer:
    """An item is a video. Steps without a label of these tasks still give context."""

    def __init__(self, job: WorkflowJob, is_causal: bool) -> None:
        self.job, table = job, job.truth
        shown = given_positives(job)[job.rows["train"]].any(0)
        self.tasks = [
            t for t in table.labels.tasks if t.kind == "one-of" and shown[t.columns].any()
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
        self.series = series_of(job.inputs)
        self.step = usual_step([self.series[video].times for video in self.videos["train"]])
        labels = {video: self._labels(video) for video in self.videos["train"]}
        self.model = TemporalModel(self._facts(labels, is_causal)).to(job.hardware.processes.device)
        self.views = {
            video: self.model.view(self.series[video]) for p in PARTS for video in self.videos[p]
        }
        self.states = {
            video: np.apply_along_axis(states_of, 0, self._labels(video)[self.views[video].active])
            for video in self.videos["train"] + self.videos["val"]
        }

    def _labels(self, video: str) -> np.ndarray:
        """(steps, tasks): each step's label, counted within its task."""
        steps, span = self.job.inputs.steps[video], self.job.truth.spans[video]
        positives = given_positives(self.job)[span.start : span.stop]
        labels = np.full((len(steps.times), len(self.tasks)), UNKNOWN)
        for place, task in enumerate(self.tasks):
            rows, label = positives[:, task.columns].nonzero()
            labels[steps.scored[rows], place] = label
        return labels

    def _facts(self, labels: dict[str, np.ndarray], is_causal: bool) -> Facts:
        """Measured on the training videos alone."""
        job, recipe = self.job, self.job.recipe
        series = [self.series[video] for video in labels]
        on_grid = []
        for own, by_step in zip(series, labels.values(), strict=True):
            grid = own.slots(np.arange(len(by_step)), self.step).grid(0)
            on_grid.append(np.where(grid[:, None] == EMPTY, UNKNOWN, by_step[grid]))
        sizes = [len(task.columns) for task in self.tasks]
        transitions = [
            transitions_of([video[:, place] for video in on_grid], size)
            for place, size in enumerate(sizes)
        ]
        layers = recipe.layers or _layers_for(on_grid)
        mean, spread = moments(job.inputs.frames, job.truth.rows(labels))
        changes = [self.series[v].changes[job.inputs.steps[v].scored] for v in labels]
        return Facts(
            learned=self.learned,
            sizes=np.array(sizes),
            shape=np.array([recipe.stages, layers, recipe.channels, is_causal]),
            step=np.array(self.step),
            still=np.array(np.quantile(np.concatenate(changes), STILL_SHARE)),
            mean=mean,
            spread=spread,
            motion_spread=_motion_spread([own.motion for own in series if own.motion is not None]),
            transitions=block_diag(*transitions),
        )

    def training(self) -> Training:
        videos = self.videos["train"]
        share = 0.5 if self.model.quick_matrices() else 1
        epochs = self.job.recipe.epochs or math.ceil(share * epochs_for(len(videos)))
        return replace(
            self._training_on(videos, epochs),
            validate=self._validate,
            keep={name: CHECKPOINTS[name] for name in self.job.checkpoints},
            # While the rate is high, an epoch that suits a few validation videos is mostly luck.
            keep_from=epochs * 3 // 4,
        )

    def further_training(self, epochs: int) -> Training:
        """Half as many epochs again, with the validation videos too."""
        return self._training_on(self.videos["train"] + self.videos["val"], math.ceil(epochs / 2))

    def _training_on(self, videos: list[str], epochs: int) -> Training:
        job, recipe = self.job, self.job.recipe
        weights, quick = list(self.model.parameters()), self.model.quick_matrices()
        return Training(
            job.title,
            self.model,
            Muon(weights, quick, recipe.learning_rate, recipe.weight_decay),
            epochs,
            shuffled(np.arange(len(videos)), 1, job.seed),
            partial(self._load, videos),
            self._loss,
            job.seed,
            schedule=cosine(),
            clip_norm=1.0,
        )

    def logits(self, part: str) -> np.ndarray:
        rows, spans = self.job.rows[part], self.job.truth.spans
        logits = np.zeros((len(rows), len(self.learned)), np.float32)
        for video in self.videos[part]:
            scores = self.model.score(self.views[video])[self.job.inputs.steps[video].scored]
            logits[(spans[video].start <= rows) & (rows < spans[video].stop)] = scores
        return logits

    def _load(self, videos: list[str], items: np.ndarray, epoch: int) -> list[Example]:
        rng = np.random.default_rng([self.job.seed, len(videos), epoch, items[0]])
        video = videos[items[0]]
        return [self._example(network, video, rng) for network in self.model.networks]

    def _example(self, network: str, video: str, rng: np.random.Generator) -> Example:
        view, dropout = self.views[video], self.job.recipe.dropout
        whole = view.slots.grid(int(rng.integers(view.slots.depth)))
        grid = at_another_pace(whole, rng)
        if self.job.inputs.sampler != TIMELINE:  # which has no gaps
            grid = with_gaps(grid, rng)
        if (grid == EMPTY).all():
            grid = whole
        slots = np.flatnonzero(grid != EMPTY)
        steps = self.model.reading(network, view)[grid[slots]]
        if network == "appearance":
            # Whole features are dropped: the convolutions would average out dropout by the step.
            steps *= (rng.random(steps.shape[1]) >= dropout) / np.float32(1 - dropout)
        else:
            steps = from_another_view(steps, rng)
        arrays = steps.reshape(len(slots), -1), slots, self.states[video][grid[slots]]
        return Example(*map(self.model.tensor, arrays))

    def _loss(self, model: nn.Module, examples: list[Example], epoch: int) -> Tensor:
        losses, smoothing = [], self.job.recipe.smoothing
        missed = partial(
            functional.cross_entropy, ignore_index=UNKNOWN, reduction="sum", label_smoothing=DOUBT
        )
        for network, example in zip(self.model.networks.values(), examples, strict=True):
            stages = network(example.steps, example.slots)
            known = (example.states != UNKNOWN).sum().clamp(1) * len(stages)
            for stage in stages:
                by_task = zip(stage.split(network.sizes, 1), example.states.T, strict=True)
                losses += [missed(scores, states) / known for scores, states in by_task]
            if smoothing:
                losses.append(smoothing * _flicker(stages, example.slots))
        return torch.stack(losses).sum()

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


def _flicker(likelihood: Tensor, slots: Tensor) -> Tensor:
    """MS-TCN's penalty on jumps between neighbouring steps."""
    jumps = (likelihood[:, 1:] - likelihood[:, :-1].detach()).square()
    neighbours = (slots.diff() == 1)[:, None]
    return (jumps.clamp(max=LARGEST_JUMP**2) * neighbours).sum() / likelihood.numel()


def epochs_for(steps: int) -> int:
    """A study of few videos, and so few steps an epoch, gets more epochs."""
    return max(LEAST_EPOCHS, math.ceil(LEAST_STEPS / steps))


def _layers_for(videos: list[np.ndarray]) -> int:
    """Gestures need a short reach and phases a long one. A stage sees 2^(layers + 1) slots."""
    lengths = np.concatenate([stretches_of(task)[1] for video in videos for task in video.T])
    usual = lengths.mean() if len(lengths) else 1
    return min(round(math.log2(STRETCHES_SEEN * usual)) - 1, MOST_LAYERS)


def _motion_spread(videos: list[np.ndarray]) -> np.ndarray:
    """One scale for all cells, so that the picture's quiet corners are not blown up."""
    if not videos:
        return np.zeros(0, np.float32)
    spread = np.sqrt(np.mean([np.square(motion).mean() for motion in videos]))
    return np.full(videos[0].shape[1:], max(spread, 1e-3), np.float32)
