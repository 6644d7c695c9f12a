"""The training loop. It knows items, batches and a loss, and nothing of what they hold.

A step depends only on the saved state and its own position, so a resumed run equals an unbroken
one. Any number of processes and any micro-batch size give the same gradients, up to rounding.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from surg.device import fast_bfloat16
from surg.errors import SurgError
from surg.progress import log
from surg.train.loop_processes import Processes
from surg.train.loop_state import Best, State

Schedule = Callable[[float], float]  # share of training done -> factor on the learning rates


@dataclass(frozen=True)
class Engine:
    """How a model is run."""

    processes: Processes
    precision: str = "auto"
    micro_batch: int | None = None  # items in one forward pass; gradients add up to a step
    readers: int = 0  # threads that load ahead; none for data that is in memory

    @property
    def device(self) -> torch.device:
        return self.processes.device

    @property
    def dtype(self) -> torch.dtype:
        if self.precision != "auto":
            return getattr(torch, self.precision)
        if fast_bfloat16(self.device.type):
            return torch.bfloat16
        return torch.float16 if self.device.type == "cuda" else torch.float32

    def autocast(self) -> AbstractContextManager[Any]:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype) if mixed else nullcontext()

    def own_parts(self, items: np.ndarray) -> list[np.ndarray]:
        """This process's share of `items`, in micro-batches."""
        own = items[self.processes.rank :: self.processes.count]
        size = self.micro_batch or len(items)
        return [own[start : start + size] for start in range(0, len(own), size)]

    def ahead(self, load: Callable[[np.ndarray], Any], parts: Iterable[np.ndarray]) -> Any:
        """A generator of `load(part)`, in order, with a bounded number loaded in advance."""
        if not self.readers:
            yield from map(load, parts)
            return
        with ThreadPoolExecutor(self.readers) as pool:
            pending: deque[Future[Any]] = deque()
            for part in parts:
                pending.append(pool.submit(load, part))
                if len(pending) > 2 * self.readers:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def infer(
        self,
        forward: Callable[[Any], Tensor],
        load: Callable[[np.ndarray], Any],
        items: np.ndarray,
        width: int,
        advance: Callable[[float], object] = lambda count: None,
    ) -> np.ndarray:
        """`forward(load(...))` as (items, width), shared out and then known to every process."""
        results = torch.zeros(len(items), width, device=self.device)
        parts = self.own_parts(np.arange(len(items)))
        with torch.no_grad(), closing(self.ahead(lambda at: load(items[at]), parts)) as loaded:
            for at, batch in zip(parts, loaded, strict=True):
                with self.autocast():
                    results[torch.from_numpy(at)] = forward(batch).float()
                advance(len(at) * self.processes.count)
        return self.processes.total(results).cpu().numpy()


@dataclass(frozen=True)
class Training:
    """What to train. Callbacks get the epoch, from 0, and must keep no state of their own."""

    title: str
    model: nn.Module  # on the engine's device
    optimiser: torch.optim.Optimizer
    epochs: int
    # The items of each step, as many steps in every epoch, and alike in every process.
    batches: Callable[[int], Sequence[np.ndarray]]
    load: Callable[[np.ndarray, int], Any]  # may run on another thread
    loss: Callable[[nn.Module, Any, int], Tensor]  # summed over the items; calls the model once
    seed: int = 0
    mean: bool = False  # descend the mean over a step's items, not their sum
    schedule: Schedule = lambda done: 1.0
    clip_norm: float | None = None
    average_decay: float | None = None  # per step, of a moving average of the weights
    # Measures the model, in eval mode, after each epoch. The average competes with it.
    validate: Callable[[int], Mapping[str, float]] = lambda epoch: {}
    keep: Mapping[str, Literal["highest", "lowest"]] = field(default_factory=dict)
    folder: Path | None = None  # to resume from; it must belong to this very training
    save_minutes: float = 10.0


def shuffled(items: np.ndarray, size: int, seed: int) -> Callable[[int], list[np.ndarray]]:
    """Batches that hold every item once an epoch. They are equal in size, give or take one."""
    steps = math.ceil(len(items) / size)
    return lambda epoch: np.array_split(
        np.random.default_rng([seed, epoch]).permutation(items), steps
    )


def cosine(warm_up: float = 0.05) -> Schedule:
    """A linear rise over the first share of training, then half a cosine down to zero."""

    def factor(done: float) -> float:
        if done < warm_up:
            return done / warm_up
        return (1 + math.cos(math.pi * (done - warm_up) / (1 - warm_up))) / 2

    return factor


def fit(training: Training, engine: Engine) -> State:
    """Train, or go on training. The result has the `history` and can `restore` kept weights."""
    try:
        return _fit(training, engine)
    except torch.OutOfMemoryError:
        raise SurgError(
            f"{training.title}: the GPU is out of memory. Give a smaller --micro-batch than "
            f"{engine.micro_batch or 'the batch'}, or set gradient_checkpointing in surg.toml."
        ) from None


def _fit(training: Training, engine: Engine) -> State:
    loop = _Loop(training, engine)
    history, leads = loop.state.history, engine.processes.leads
    left = (training.epochs - history.epoch) * loop.steps - history.step
    if leads and (history.epoch or history.step):
        log.info("%s: resuming, with %d steps left", training.title, left)
    with engine.processes.progress(training.title, left, "steps") as advance:
        while history.epoch < training.epochs:
            loop.train_epoch(advance)
            loop.end_epoch()
    engine.processes.wait()
    return loop.state


class _Loop:
    def __init__(self, training: Training, engine: Engine) -> None:
        self.training, self.engine, self.processes = training, engine, engine.processes
        self.steps = len(training.batches(0))
        self.rates = [group["lr"] for group in training.optimiser.param_groups]
        self.scaler = torch.amp.GradScaler(
            engine.device.type, enabled=engine.dtype == torch.float16
        )
        self.model = training.model
        if self.processes.count > 1:
            self.model = DistributedDataParallel(self.model, gradient_as_bucket_view=True)
        self.state = State(
            training.model, training.optimiser, self.scaler, training.average_decay is not None,
            training.folder, self.processes,
        )  # fmt: skip
        self.saved_at = time.monotonic()

    def train_epoch(self, advance: Callable[[float], object]) -> None:
        training, history = self.training, self.state.history
        epoch = history.epoch
        batches = training.batches(epoch)
        # A process with no share of a small batch joins in with an item that counts for nothing.
        plan = [
            (items, self.engine.own_parts(items) or [items[:1]])
            for items in batches[history.step :]
        ]
        parts = (part for _, own in plan for part in own)
        self.model.train()
        with closing(self.engine.ahead(lambda part: training.load(part, epoch), parts)) as loaded:
            for items, own in plan:
                history.loss += self._step(len(items), len(own), loaded)
                history.step += 1
                advance(1)
                if time.monotonic() - self.saved_at >= 60 * training.save_minutes:
                    self._save()
        history.curves.setdefault("train_loss", []).append(history.loss / sum(map(len, batches)))

    def _step(self, items: int, parts: int, loaded: Iterator[Any]) -> float:
        training, history, optimiser = self.training, self.state.history, self.training.optimiser
        step = history.epoch * self.steps + history.step
        self._seed(step)
        factor = training.schedule((step + 0.5) / (training.epochs * self.steps))
        for group, rate in zip(optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor
        counts = float(self.processes.rank < items)
        # DDP takes the mean over processes, which the count undoes.
        weight = counts * self.processes.count / (items if training.mean else 1)
        total = torch.zeros((), device=self.engine.device)
        for left in reversed(range(parts)):
            is_shared = isinstance(self.model, DistributedDataParallel)
            with self.model.no_sync() if left and is_shared else nullcontext():  # type: ignore[operator]
                with self.engine.autocast():
                    loss = training.loss(self.model, next(loaded), history.epoch)
                self.scaler.scale(loss * weight).backward()
            total += counts * loss.detach()
        if not math.isfinite(value := self.processes.total(total).item()):
            raise SurgError(
                f"{training.title}: the loss is no longer a number, in epoch {history.epoch + 1}. "
                'Lower its learning_rate in surg.toml, or set precision = "float32".'
            )
        if training.clip_norm:
            self.scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(self.model.parameters(), training.clip_norm)
        self.scaler.step(optimiser)
        self.scaler.update()
        optimiser.zero_grad()
        if training.average_decay is not None:
            self.state.update_average(training.average_decay)
        return value

    def _seed(self, step: int) -> None:
        """Dropout and masks then need no saved generator."""
        sequence = np.random.SeedSequence([self.training.seed, step, self.processes.rank])
        seed = int(sequence.generate_state(1)[0])
        # The general call queues work for devices that are not in use, which takes a millisecond.
        on_cpu = self.engine.device.type == "cpu"
        (torch.default_generator if on_cpu else torch).manual_seed(seed)

    def end_epoch(self) -> None:
        history = self.state.history
        # Batch-norm statistics differ between processes, and all must validate the same model.
        self.processes.follow_leader([*self.training.model.buffers(), *self.state.averages])
        self._validate(averaged=False)
        if self.training.average_decay is not None:
            with self.state.averaged():
                self._validate(averaged=True)
        history.epoch, history.step, history.loss = history.epoch + 1, 0, 0.0
        self._save()
        if self.training.folder and self.processes.leads:
            figures = ", ".join(f"{name} {curve[-1]:.4g}" for name, curve in history.curves.items())
            log.info("%s, epoch %d: %s", self.training.title, history.epoch, figures)

    def _validate(self, averaged: bool) -> None:
        history, newest = self.state.history, None
        self.training.model.eval()
        for name, value in self.training.validate(history.epoch).items():
            history.curves.setdefault(f"averaged_{name}" if averaged else name, []).append(value)
            if name in self.training.keep:
                sign = 1 if self.training.keep[name] == "highest" else -1
                # A tie goes to the later epoch, so a measure that cannot tell keeps the last.
                candidate, best = Best(value, history.epoch + 1, averaged), history.best.get(name)
                if not best or (sign * value, candidate.epoch) > (sign * best.value, best.epoch):
                    history.best[name] = newest = candidate
        if newest:
            self.state.keep(newest)

    def _save(self) -> None:
        self.state.save()
        self.saved_at = time.monotonic()
