"""Trains any network that maps frames to logits, on features or on pixels."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surg.heads.contract import CHECKPOINTS, Fitted
from surg.heads.workflow.frames import (
    CHUNK,
    WorkflowJob,
    dropped_positives,
    given_positives,
)
from surg.heads.workflow.losses import Targets
from surg.loop import Engine, Training, cosine, fit, one_cycle, shuffled
from surg.metrics.precision import pooled_map
from surg.runs.run import Details
from surg.study.model import HELD_OUT
from surg.study.settings.workflow_heads import Recipe

PAPER_DECAY = 0.82 ** (1 / 641)
LEAST_STEPS = 300
READERS = 2
NORMALISED_BATCH = 128  # frames a pass, where batch normalisation makes their number matter


Batches = Callable[[int], Sequence[np.ndarray]]  # the items of each step of an epoch


def learn(
    job: WorkflowJob,
    build: Callable[[], nn.Module],
    adapt: Callable[[Training], Training] = lambda training: training,
    trainer_class: type[FrameTrainer] | None = None,
) -> Iterator[Fitted]:
    """Yield each checkpoint's results while the network holds that checkpoint's weights.

    `adapt` may replace the optimiser, the schedule, the batches or anything else. The network's
    `export()` is saved as the run's weights.
    """
    torch.manual_seed(job.seed)
    trainer = (trainer_class or FrameTrainer)(job, build())
    training, engine = adapt(trainer.training()), trainer.engine
    state = fit(training, engine)
    details = Details(
        steps=training.epochs * len(training.batches(0)),
        precision=str(engine.dtype).removeprefix("torch."),
        dropped_positives=dropped_positives(job) if job.model.labels == "single" else None,
    )
    if job.storage:
        processes = engine.processes.count
        details = replace(details, micro_batch=engine.micro_batch, processes=processes)
    for checkpoint in job.checkpoints:
        best = state.restore(checkpoint)
        trainer.network.eval()
        scores = {part: trainer.logits(part) for part in HELD_OUT}
        exported: dict[str, Tensor] = trainer.network.export()  # type: ignore[operator]
        weights = {name: tensor.detach().cpu().numpy().copy() for name, tensor in exported.items()}
        kept = replace(details, best_epoch=best.epoch, averaged=best.averaged)
        yield Fitted(scores, weights, training.epochs, state.history.curves, kept)


def sized(recipe: Recipe, frames: int) -> tuple[int, int]:
    """The batch size and epochs, where the recipe leaves them to the number of frames.

    A step of the GCN costs much the same for any batch, so many frames get large batches. Few
    frames get more epochs.
    """
    batch_size = recipe.batch_size or int(np.clip(frames // 128, 128, 1024))
    steps = math.ceil(frames / batch_size)
    return batch_size, recipe.epochs or max(12, math.ceil(LEAST_STEPS / steps))


def weight_groups(network: nn.Module, weight_decay: float) -> list[dict[str, object]]:
    """The trainable weights. Biases, gains and scalars are not decayed."""
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    return [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": weight_decay},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
    ]


def following(recipe: Any, training: Training) -> Training:
    """`training`, with the recipe's schedule and averaging."""
    if recipe.schedule == "cosine":
        training = replace(training, schedule=cosine())
    elif recipe.schedule == "one-cycle":
        training = replace(training, schedule=one_cycle(recipe.cycle_share))
    if recipe.averaging:  # over at most a fifth of training, or a short one's would not move
        steps = training.epochs * len(training.batches(0))
        training = replace(training, average_decay=min(PAPER_DECAY, max(0, 1 - 5 / steps)))
    return training


class FrameTrainer:
    """A job's network, and what the loop needs to train and score it. Its items are frames."""

    def __init__(self, job: WorkflowJob, network: nn.Module) -> None:
        assert job.loss
        self.job, self.network, self.loss = job, network, job.loss
        readers = READERS if job.storage else 0
        processes = job.hardware.processes
        self.engine = Engine(processes, job.recipe.precision, self.micro_batch(), readers)
        network.to(processes.device)
        if job.storage:  # pixels arrive with their channels last, and so do convolutions' gradients
            network.to(memory_format=torch.channels_last)
        self._source = job.inputs.frames  # here, and not on a reader's thread

    def micro_batch(self) -> int:
        if not self.job.storage:
            return CHUNK
        if self.job.recipe.micro_batch:
            return self.job.recipe.micro_batch
        if any(isinstance(part, nn.BatchNorm2d) for part in self.network.modules()):
            return NORMALISED_BATCH
        if (device := self.job.hardware.processes.device).type != "cuda":
            return 8
        # ViT-L/14 holds 9 GB of state and 0.25 GB a frame.
        gigabytes = torch.cuda.get_device_properties(device).total_memory / 1e9
        return 2 ** int(math.log2(np.clip((gigabytes - 10) / 0.4, 4, 128)))

    def plan(self) -> tuple[Batches, int]:
        """The batches and the number of epochs."""
        rows = self.job.rows["train"]
        batch_size, epochs = sized(self.job.recipe, len(rows))
        return shuffled(rows, batch_size, self.job.seed), epochs

    def rows_of(self, items: np.ndarray) -> np.ndarray:
        return items

    def training(self) -> Training:
        job, recipe = self.job, self.job.recipe
        given = given_positives(job)

        def load(items: np.ndarray, epoch: int) -> tuple[Any, np.ndarray]:
            rows = self.rows_of(items)
            return self.frames(rows), rows

        def loss(network: nn.Module, batch: tuple[Any, np.ndarray], epoch: int) -> Tensor:
            frames, rows = batch
            targets = self.targets(given, rows, epoch)
            return self.loss.function(network(self.upload(frames)).float(), targets)

        batches, epochs = self.plan()
        groups = weight_groups(self.network, recipe.weight_decay)
        training = Training(
            f"{job.title}, {job.truth.task.name}" if job.truth.task else job.title,
            self.network,
            torch.optim.Adam(groups, recipe.learning_rate, fused=True),
            epochs,
            batches,
            load,
            loss,
            seed=job.seed,
            mean=self.loss.mean,
            validate=self._validate,
            keep={name: CHECKPOINTS[name] for name in job.checkpoints},
        )
        if job.storage:
            folder = job.storage.unfinished
            training = replace(training, folder=folder, save_minutes=recipe.save_minutes)
        return following(recipe, training)

    def logits(self, part: str) -> np.ndarray:
        rows, width = self.job.rows[part], len(self.job.truth.labels.names)
        with self.engine.processes.progress(f"Scoring {part}", len(rows), "frames") as advance:
            return self.engine.infer(self.forward, self.frames, rows, width, advance)

    def forward(self, frames: Any) -> Tensor:
        return self.network(self.upload(frames))

    def _validate(self, epoch: int) -> dict[str, float]:
        job, rows, logits = self.job, self.job.rows["val"], self.logits("val")
        counted = job.truth.observed[rows] if self.loss.masks else None
        measures = {"map": pooled_map(job.truth.positive[rows], logits, counted)}
        scores = self._tensor(logits)
        for name, positive in {
            "partial": job.truth.positive,
            "single": job.truth.single(job.seed),
        }.items():
            measures[f"{name}-loss"] = self._mean_loss(scores, self.targets(positive, rows, epoch))
        return measures

    def _mean_loss(self, logits: Tensor, targets: Targets) -> float:
        loss = self.loss.function
        if not self.loss.mean:
            return loss(logits, targets).item() / max(1, len(logits))
        return sum(
            loss(logits, replace(targets, tasks=(task,))).item()
            / max(1, int(targets.observed[:, task.columns.start].sum()))
            for task in targets.tasks
        )

    def frames(self, rows: np.ndarray) -> Any:
        """May run on a reader's thread, and so leaves the device to `upload`."""
        return self._source(rows)

    def upload(self, frames: Any) -> Any:
        return self._tensor(frames)

    def targets(self, positive: np.ndarray, rows: np.ndarray, epoch: int) -> Targets:
        observed = self._tensor(self.job.truth.observed[rows])
        return Targets(self._tensor(positive[rows]), observed, self.job.truth.labels.tasks, epoch)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.engine.device)
