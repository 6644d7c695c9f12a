"""Takes the steps of a training, and validates and saves after each epoch."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from surg.device import is_out_of_memory
from surg.errors import SurgError
from surg.loop.engine import Engine
from surg.loop.state import Best, State
from surg.loop.training import Training
from surg.progress import log


def fit(training: Training, engine: Engine) -> State:
    """Train, or go on training. The result has the `history` and can `restore` kept weights."""
    try:
        return _fit(training, engine)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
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
        remaining = batches[history.step :]
        # A process with no share of a small batch joins in with an item that counts for nothing.
        shares = [self.engine.micro_batches(items) or [items[:1]] for items in remaining]
        parts = chain.from_iterable(shares)
        self.model.train()
        with closing(self.engine.ahead(lambda part: training.load(part, epoch), parts)) as loaded:
            for items, share in zip(remaining, shares, strict=True):
                history.loss += self._step(len(items), len(share), loaded)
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
        share_weight = 1.0 if self.processes.rank < items else 0.0  # 0 for a stand-in item
        # DDP takes the mean over processes, which the count undoes.
        weight = share_weight * self.processes.count / (items if training.mean else 1)
        total = torch.zeros((), device=self.engine.device)
        for part in range(parts):
            with self._syncing_gradients(part == parts - 1):
                with self.engine.autocast():
                    loss = training.loss(self.model, next(loaded), history.epoch)
                self.scaler.scale(loss * weight).backward()
            total += share_weight * loss.detach()
        value = self.processes.total(total).item()
        if not math.isfinite(value):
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

    def _syncing_gradients(self, sync: bool) -> AbstractContextManager[None]:
        if isinstance(self.model, DistributedDataParallel) and not sync:
            return self.model.no_sync()
        return nullcontext()

    def _seed(self, step: int) -> None:
        """Dropout and masks then need no saved generator."""
        sequence = np.random.SeedSequence([self.training.seed, step, self.processes.rank])
        seed = int(sequence.generate_state(1)[0])
        # The general call queues work for devices that are not in use, which takes a millisecond.
        if self.engine.device.type == "cpu":
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)

    def end_epoch(self) -> None:
        history = self.state.history
        # Batch-norm statistics differ between processes, and all must validate the same model.
        self.processes.follow_leader([*self.training.model.buffers(), *self.state.averages])
        self._validate(averaged=False)
        if self.training.average_decay is not None:
            with self.state.averaged():
                self._validate(averaged=True)
        history.epoch += 1
        history.step, history.loss = 0, 0.0
        self._save()
        if self.training.folder and self.processes.leads:
            figures = ", ".join(f"{name} {curve[-1]:.4g}" for name, curve in history.curves.items())
            log.info("%s, epoch %d: %s", self.training.title, history.epoch, figures)

    def _validate(self, averaged: bool) -> None:
        history = self.state.history
        newest = None
        self.training.model.eval()
        for name, value in self.training.validate(history.epoch).items():
            history.curves.setdefault(f"averaged_{name}" if averaged else name, []).append(value)
            if name in self.training.keep and history.epoch >= self.training.keep_from:
                sign = 1 if self.training.keep[name] == "highest" else -1
                # A tie goes to the later epoch, so a measure that cannot tell keeps the last.
                candidate = Best(value, history.epoch + 1, averaged)
                best = history.best.get(name)
                if not best or (sign * value, candidate.epoch) > (sign * best.value, best.epoch):
                    history.best[name] = newest = candidate
        if newest:
            self.state.keep(newest)

    def _save(self) -> None:
        self.state.save()
        self.saved_at = time.monotonic()
