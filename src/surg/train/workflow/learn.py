"""Trains any network that maps frames to logits, on features or on pixels."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pkgutil import resolve_name

import numpy as np
import torch
from torch import Tensor, nn

from surg.loop import Engine, Training, cosine, fit, one_cycle, shuffled
from surg.metrics.precision import pooled_map
from surg.study.settings.workflow_heads import EndToEnd, Recipe
from surg.train.workflow.frames import CHUNK
from surg.train.workflow.job import HELD_OUT, Job, Trained
from surg.train.workflow.losses import Loss, Targets
from surg.train.workflow.registry import CHECKPOINTS, LOSSES

PAPER_DECAY = 0.82 ** (1 / 641)
LEAST_STEPS = 300
READERS = 2
NORMALISED_BATCH = 128  # frames a pass, where batch normalisation makes their number matter


def learn(
    job: Job,
    build: Callable[[], nn.Module],
    adapt: Callable[[Training], Training] = lambda training: training,
) -> Iterator[Trained]:
    """Yield each checkpoint's results while the network holds that checkpoint's weights.

    `adapt` may replace the optimiser, the schedule, the batches or anything else. A network with
    an `export()` has that saved as the run's weights.
    """
    lesson = Lesson.of(job, build)
    training, engine = adapt(lesson.training()), lesson.engine
    state = fit(training, engine)
    details: dict[str, object] = {"steps": training.epochs * len(training.batches(0))}
    details |= {"precision": str(engine.dtype).removeprefix("torch.")}
    if isinstance(job.recipe, EndToEnd):
        details |= {"micro_batch": engine.micro_batch, "processes": engine.processes.count}
    if job.model.labels == "single":
        details["dropped_positives"] = job.dropped_positives
    for checkpoint in job.checkpoints:
        best = state.restore(checkpoint)
        lesson.network.eval()
        scores = {part: lesson.logits(part) for part in HELD_OUT}
        exported: dict[str, Tensor] = getattr(lesson.network, "export", dict)()
        weights = {name: tensor.detach().cpu().numpy().copy() for name, tensor in exported.items()}
        kept = {"best_epoch": best.epoch, "averaged": best.averaged}
        yield Trained(
            scores, weights, checkpoint, training.epochs, state.history.curves, details | kept
        )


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


def _engine(job: Job, network: nn.Module) -> Engine:
    engine, recipe = Engine(job.meet(), job.recipe.precision, CHUNK), job.recipe
    if not isinstance(recipe, EndToEnd):
        return engine
    micro_batch = 8
    if any(isinstance(part, nn.BatchNorm2d) for part in network.modules()):
        micro_batch = NORMALISED_BATCH
    elif engine.device.type == "cuda":  # ViT-L/14 holds 9 GB of state and 0.25 GB a frame
        gigabytes = torch.cuda.get_device_properties(engine.device).total_memory / 1e9
        micro_batch = 2 ** int(math.log2(np.clip((gigabytes - 10) / 0.4, 4, 128)))
    return replace(engine, micro_batch=recipe.micro_batch or micro_batch, readers=READERS)


@dataclass(frozen=True)
class Lesson:
    """A job's network, and what the loop needs to train and score it."""

    job: Job
    network: nn.Module
    engine: Engine

    @classmethod
    def of(cls, job: Job, build: Callable[[], nn.Module]) -> "Lesson":
        torch.manual_seed(job.seed)
        engine = _engine(job, network := build())
        # Frames arrive with their channels last, and so do the gradients of convolutions.
        network.to(engine.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return cls(job, network, engine)

    def training(self) -> Training:
        job, recipe = self.job, self.job.recipe
        batch_size, epochs = sized(recipe, len(job.rows["train"]))
        batches = shuffled(job.rows["train"], batch_size, job.seed)
        loss, given = self._loss(), job.given
        groups = weight_groups(self.network, recipe.weight_decay)
        training = Training(
            job.title,
            self.network,
            torch.optim.Adam(groups, recipe.learning_rate, fused=True),
            epochs,
            batches,
            load=lambda rows, epoch: (self._frames(rows), self._targets(given, rows, epoch)),
            loss=lambda network, batch, _: loss(network(batch[0]).float(), batch[1]),
            seed=job.seed,
            mean=LOSSES[str(job.model.loss)].mean,
            validate=self._validate,
            keep={name: CHECKPOINTS[name] for name in job.checkpoints},
        )
        if recipe.schedule == "cosine":
            training = replace(training, schedule=cosine())
        elif recipe.schedule == "one-cycle":
            training = replace(training, schedule=one_cycle(recipe.cycle_share))
        if recipe.averaging:  # over at most a fifth of training, or a short one's would not move
            decay = min(PAPER_DECAY, max(0, 1 - 5 / (epochs * len(batches(0)))))
            training = replace(training, average_decay=decay)
        if isinstance(recipe, EndToEnd):
            training = replace(training, folder=job.unfinished, save_minutes=recipe.save_minutes)
        return training

    def logits(self, part: str) -> np.ndarray:
        rows, width = self.job.rows[part], len(self.job.labels.names)
        with self.engine.processes.progress(f"Scoring {part}", len(rows), "frames") as advance:
            return self.engine.infer(self.network, self._frames, rows, width, advance)

    def _validate(self, epoch: int) -> dict[str, float]:
        job, rows, logits = self.job, self.job.rows["val"], self.logits("val")
        counted = job.table.observed[rows] if LOSSES[str(job.model.loss)].masks else None
        measures = {"map": pooled_map(job.table.positive[rows], logits, counted)}
        scores = self._tensor(logits)
        for name, positive in {"partial": job.table.positive, "single": job.single}.items():
            measures[f"{name}-loss"] = self._mean_loss(scores, self._targets(positive, rows, epoch))
        return measures

    def _mean_loss(self, logits: Tensor, targets: Targets) -> float:
        loss = self._loss()
        if not LOSSES[str(self.job.model.loss)].mean:
            return loss(logits, targets).item() / max(1, len(logits))
        return sum(
            loss(logits, replace(targets, tasks=(task,))).item()
            / max(1, int(targets.observed[:, task.columns.start].sum()))
            for task in targets.tasks
        )

    def _loss(self) -> Loss:
        return resolve_name(LOSSES[str(self.job.model.loss)].function)

    def _frames(self, rows: np.ndarray) -> Tensor:
        return self._tensor(self.job.source(rows))

    def _targets(self, positive: np.ndarray, rows: np.ndarray, epoch: int) -> Targets:
        observed = self._tensor(self.job.table.observed[rows])
        return Targets(self._tensor(positive[rows]), observed, self.job.labels.tasks, epoch)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.engine.device)
