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
from surg.progress import progress
from surg.study.settings.skill_heads import PaperRecipe
from surg.train.skill.examples import Examples
from surg.train.skill.head import Fitted, Job, Lesson
from surg.train.skill.paper.network import Inputs, Network, dropout_width, initial_weights, prepare
from surg.train.skill.paper.stack import Stack, Weights

STACK_SIZE = {"video": 5, "comments": 2}  # folds; more fall out of the processor's cache
GPU_STACK_SIZE = 16
MOST_THREADS = 4  # more only wait for the interpreter
SCORED_AT_ONCE = 64  # clips


def fit(lesson: Lesson, jobs: Sequence[Job]) -> Iterator[Fitted]:
    recipe = PaperRecipe.model_validate(lesson.recipe)
    # The fused optimiser cannot clip on Apple's GPU, and a model this small gains nothing there.
    device = "cuda" if resolve_device(lesson.device) == "cuda" else "cpu"
    inputs = prepare(lesson.examples, lesson.setting, device)
    cores = torch.get_num_threads()
    threads = min(cores, MOST_THREADS, len(jobs)) if device == "cpu" else 1
    size = STACK_SIZE[lesson.setting] if device == "cpu" else GPU_STACK_SIZE
    count = max(threads, math.ceil(len(jobs) / size))
    stacks = [[jobs[at] for at in part] for part in np.array_split(range(len(jobs)), count)]

    # A thread to a stack beats sharing each small operation, and no sum's order depends on it.
    # With one thread to spare, no core idles while the last stack finishes.
    torch.set_num_threads(1)
    pool, stop = ThreadPoolExecutor(threads + (threads > 1)), threading.Event()
    try:
        with progress("Training", len(jobs) * recipe.epochs, "epoch") as advance:
            trainer = _Trainer(lesson.examples, inputs, recipe, device, advance, stop)
            for fitted in pool.map(trainer.train, stacks):
                yield from fitted
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)


def random_streams(job: Job) -> list[np.random.Generator]:
    """For the first weights, the order of the clips, and dropout."""
    return np.random.default_rng([job.seed, job.fold]).spawn(3)


@dataclass
class _Fold:
    job: Job
    steps: int  # an epoch
    batches: Iterator[tuple[Tensor, ...]]
    losses: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    best: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class _Trainer:
    examples: Examples
    inputs: Inputs
    recipe: PaperRecipe
    device: str
    advance: Callable[[float], object]
    stop: threading.Event

    @property
    def unit(self) -> float:
        """The recipe suits scores from 1 to 5, so the network learns any scale in quarters."""
        lowest, highest = self.examples.ratings.scale
        return (highest - lowest) / 4

    def train(self, jobs: Sequence[Job]) -> list[Fitted]:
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
                        fold.losses.append(epoch_loss[at].item() / fold.steps * self.unit**2)
                        epoch_loss[at] = 0
                        if self._improved(fold, alone[at]):
                            fold.best = stack.copy(at)
                        self.advance(1)
            running.pop()
        return [self._finish(fold) for fold in folds]

    def _start(self, job: Job) -> _Fold:
        first, order, dropout = random_streams(job)
        mean = self.examples.mean(job.train) / self.unit
        weights = initial_weights(self.inputs, mean, self.recipe, first)
        size = min(self.recipe.batch_size, len(self.examples.ids))
        steps = math.ceil(len(job.train) / size)
        batches = self._batches(job.train, (steps, size), order, dropout)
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
        units = dropout_width(self.inputs, self.examples.targets.shape[1], self.recipe)
        real = (np.arange(math.prod(shape)) < len(train)).reshape(*shape, 1)
        while True:
            # The last batch is filled up with repeats that count for nothing, like a blank score.
            rows = np.resize(order.permutation(train), shape)
            targets = (self.examples.targets[rows] / self.unit).astype(np.float32)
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
        errors = Network(weights, self.recipe)(self.inputs, rows, keep) - targets
        losses = (errors.square() * shares).sum(dim=(1, 2))
        weights.backward(losses.sum())
        return losses.detach()

    def _improved(self, fold: _Fold, weights: Weights) -> bool:
        """Record this epoch's validation MAE, and say whether it is the lowest yet."""
        scores = self._score(weights, fold.job.val)
        if not np.isfinite(scores).all():
            raise SurgError("The paper head diverged. Lower paper.learning_rate in surg.toml.")
        errors = np.abs(scores - self.examples.targets[fold.job.val])
        counts = np.isfinite(errors).sum(axis=0)
        error = float(np.mean(np.nansum(errors, axis=0)[counts > 0] / counts[counts > 0]))
        fold.errors.append(error)
        return error < min(fold.errors[:-1], default=math.inf)

    @torch.no_grad()
    def _score(self, weights: Weights, rows: np.ndarray) -> np.ndarray:
        network = Network(weights, self.recipe)
        batches = torch.tensor(rows, device=self.device).split(SCORED_AT_ONCE)
        scores = torch.cat([network(self.inputs, batch[None])[0] for batch in batches])
        return scores.cpu().numpy() * self.unit

    def _finish(self, fold: _Fold) -> Fitted:
        weights = Weights(Stack([fold.best], self.device), slice(1))
        return Fitted(
            self._score(weights, np.arange(len(self.examples.ids))),
            fold.best | {name: fold.best[name] * self.unit for name in ("score", "score_bias")},
            self.recipe.epochs,
            {"train_loss": fold.losses, "val_mae": fold.errors},
            {"best_epoch": int(np.argmin(fold.errors)) + 1},
        )
