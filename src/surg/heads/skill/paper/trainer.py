"""Trains folds side by side. Each has its own random stream, batches, clipping and best epoch."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from surg.device import resolve_device
from surg.errors import SurgError
from surg.heads.contract import Fitted, Learned, Loss
from surg.heads.inputs import Inputs
from surg.heads.skill.losses import rated_loss
from surg.heads.skill.paper.network import (
    Clips,
    PaperNetwork,
    dropout_width,
    initial_weights,
    prepare,
)
from surg.heads.skill.paper.stack import Stack, Weights
from surg.heads.skill.rated import RatedVideos, SkillJob
from surg.progress import progress
from surg.runs.run import Details
from surg.study.settings.skill_heads import PaperRecipe

STACK_SIZE = {"video": 5, "comments": 2}  # folds; more fall out of the processor's cache
GPU_STACK_SIZE = 16
MOST_THREADS = 4  # more only wait for the interpreter
SCORED_AT_ONCE = 64  # clips


def fit(jobs: Sequence[SkillJob]) -> Iterator[Fitted]:
    first, recipe = jobs[0], jobs[0].recipe
    # The fused optimiser cannot clip on Apple's GPU, and a model this small gains nothing there.
    device = "cuda" if resolve_device(first.hardware.device) == "cuda" else "cpu"
    clips = prepare(first.inputs, device)
    cores = torch.get_num_threads()
    threads = min(cores, MOST_THREADS, len(jobs)) if device == "cpu" else 1
    size = STACK_SIZE[str(first.model.setting)] if device == "cpu" else GPU_STACK_SIZE
    # With one thread to spare, no core idles while a larger stack or the last one finishes.
    count = max(threads + bool(len(jobs) % threads), math.ceil(len(jobs) / size))
    stacks = [[jobs[at] for at in part] for part in np.array_split(range(len(jobs)), count)]

    # A thread to a stack beats sharing each small operation, and no sum's order depends on it.
    torch.set_num_threads(1)
    pool, stop = ThreadPoolExecutor(threads + (threads > 1)), threading.Event()
    try:
        with progress("Training", len(jobs) * recipe.epochs, "epoch") as advance:
            trainer = _Trainer(first.truth, clips, recipe, first.loss, device, advance, stop)
            for fitted in pool.map(trainer.train, stacks):
                yield from fitted
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def apply(learned: Learned, inputs: Inputs) -> np.ndarray:
    sizes = {key: learned.recipe[key] for key in ("width", "attention_heads", "regressor_width")}
    network = PaperNetwork(Weights(Stack([learned.weights], "cpu"), slice(1)), PaperRecipe(**sizes))
    return _scores(network, prepare(inputs, "cpu"), np.arange(len(inputs.videos)))


@torch.no_grad()
def _scores(network: PaperNetwork, clips: Clips, rows: np.ndarray) -> np.ndarray:
    batches = torch.tensor(rows, device=clips.video.device).split(SCORED_AT_ONCE)
    return torch.cat([network(clips, batch[None])[0] for batch in batches]).cpu().numpy()


def random_streams(job: SkillJob) -> list[np.random.Generator]:
    """For the first weights, the order of the clips, and dropout."""
    return np.random.default_rng([job.seed, job.fold.number]).spawn(3)


@dataclass
class _Fold:
    job: SkillJob
    steps: int  # an epoch
    batches: Iterator[tuple[Tensor, ...]]
    losses: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    best: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class _Trainer:
    truth: RatedVideos
    clips: Clips
    recipe: PaperRecipe
    loss: Loss | None  # in place of the mean squared error
    device: str
    advance: Callable[[float], object]
    stop: threading.Event

    def train(self, jobs: Sequence[SkillJob]) -> list[Fitted]:
        folds = [self._start(job) for job in jobs]
        # Longest first, so that the folds still running are always the front of the stack.
        running = sorted(folds, key=lambda fold: -fold.steps)
        stack = Stack([fold.best for fold in running], self.device)
        alone = [Weights(stack, slice(at, at + 1)) for at in range(len(folds))]
        epoch_loss = torch.zeros(len(folds), device=self.device)
        step = 0
        while running:
            weights = Weights(stack, slice(len(running)))
            last = running[-1].steps * self.recipe.epochs
            while step < last:
                if self.stop.is_set():
                    return []
                step += 1
                epoch_loss[: len(running)] += self._backward(weights, running)
                for at, fold in enumerate(running):
                    stack.step(at, self.recipe)
                    if step % fold.steps == 0:
                        fold.losses.append(epoch_loss[at].item() / fold.steps * self.truth.unit**2)
                        epoch_loss[at] = 0
                        if self._improved(fold, alone[at]):
                            fold.best = stack.copy(at)
                        self.advance(1)
            running.pop()
        return [self._finish(fold) for fold in folds]

    def _start(self, job: SkillJob) -> _Fold:
        first, order, dropout = random_streams(job)
        mean = self.truth.mean(job.rows["train"]) / self.truth.unit
        weights = initial_weights(self.clips, mean, self.recipe, first)
        size = min(self.recipe.batch_size, len(self.truth.ids))
        steps = math.ceil(len(job.rows["train"]) / size)
        batches = self._batches(job.rows["train"], (steps, size), order, dropout)
        return _Fold(job, steps, batches, best=weights)

    def _batches(
        self,
        train: np.ndarray,
        shape: tuple[int, int],
        order: np.random.Generator,
        dropout: np.random.Generator,
    ) -> Iterator[tuple[Tensor, ...]]:
        """Rows, dropout masks, targets and each target's share of the loss, without end."""
        rate = self.recipe.dropout
        units = dropout_width(self.clips, self.truth.targets.shape[1], self.recipe)
        real = (np.arange(math.prod(shape)) < len(train)).reshape(*shape, 1)
        while True:
            # The last batch is filled up with repeats that count for nothing, like a blank score.
            rows = np.resize(order.permutation(train), shape)
            targets = (self.truth.targets[rows] / self.truth.unit).astype(np.float32)
            counted = np.isfinite(targets) & real
            shares = (counted / counted.sum(axis=(1, 2), keepdims=True)).astype(np.float32)
            keep = (dropout.random((*shape, units), np.float32) >= rate) * np.float32(
                1 / (1 - rate)
            )
            epoch = (rows, keep, np.nan_to_num(targets), shares)
            yield from zip(*(torch.from_numpy(part).to(self.device) for part in epoch), strict=True)

    def _backward(self, weights: Weights, folds: Sequence[_Fold]) -> Tensor:
        batch = zip(*(next(fold.batches) for fold in folds), strict=True)
        rows, keep, targets, shares = map(torch.stack, batch)
        scores = PaperNetwork(weights, self.recipe)(self.clips, rows, keep)
        if self.loss:
            unit = self.truth.unit
            by_fold = zip(scores * unit, targets * unit, shares > 0, strict=True)
            losses = torch.stack([rated_loss(self.loss, *fold) for fold in by_fold]) / unit**2
        else:
            losses = ((scores - targets).square() * shares).sum(dim=(1, 2))
        weights.backward(losses.sum())
        return losses.detach()

    def _improved(self, fold: _Fold, weights: Weights) -> bool:
        """Record this epoch's validation MAE, and say whether it is the lowest yet."""
        rows = fold.job.rows["val"]
        scores = self._score(weights, rows)
        if not np.isfinite(scores).all():
            raise SurgError("The paper head diverged. Lower paper.learning_rate in surg.toml.")
        error = self.truth.mae(rows, scores)
        fold.errors.append(error)
        return error < min(fold.errors[:-1], default=math.inf)

    def _score(self, weights: Weights, rows: np.ndarray) -> np.ndarray:
        return _scores(PaperNetwork(weights, self.recipe), self.clips, rows) * self.truth.unit

    def _finish(self, fold: _Fold) -> Fitted:
        weights = Weights(Stack([fold.best], self.device), slice(1))
        return Fitted(
            fold.job.held_out(self._score(weights, np.arange(len(self.truth.ids)))),
            fold.best
            | {name: fold.best[name] * self.truth.unit for name in ("score", "score_bias")},
            self.recipe.epochs,
            {"train_loss": fold.losses, "val_mae": fold.errors},
            Details(best_epoch=int(np.argmin(fold.errors)) + 1),
        )
