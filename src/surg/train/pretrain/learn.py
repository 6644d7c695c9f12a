"""Masked video modelling, as the one training loop runs it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surg.cache import Entry
from surg.extract.encoders.network import Prepare
from surg.extract.encoders.records import IMAGENET
from surg.loop import Engine, Training, cosine, fit, shuffled
from surg.loop.processes import Processes
from surg.study.settings.pretrain import PretrainRecipe
from surg.train.pretrain.clips import count_clips, read_clip
from surg.train.pretrain.model import clip_pixels, crop_box, targets, tube_mask

MEASURED = 64  # held-out clips, at most
WARM_UP, FLOOR = 0.05, 1 / 15  # shares of the training, and of the peak learning rate
Batch = tuple[Tensor, Tensor]  # uint8 (clips, 16, size, size, 3), and which tubelets are hidden


@dataclass(frozen=True)
class ClipTable:
    """Every cached clip is a row, video after video."""

    entries: Sequence[Entry]
    left_out: Sequence[bool]  # of each video

    @cached_property
    def counts(self) -> np.ndarray:
        return np.array([count_clips(entry) for entry in self.entries])

    @cached_property
    def ends(self) -> np.ndarray:
        return self.counts.cumsum()

    @cached_property
    def held_out(self) -> np.ndarray:
        """Clips of the videos that are left out, or else the last clips of videos with several."""
        rows = np.flatnonzero(np.repeat(self.left_out, self.counts))
        if not any(self.left_out):
            spare = np.minimum(-(-self.counts // 10), self.counts - 1)
            rows = np.concatenate([*map(np.arange, self.ends - spare, self.ends)])
        return rows[np.linspace(0, len(rows) - 1, min(len(rows), MEASURED)).astype(int)]

    @cached_property
    def train(self) -> np.ndarray:
        return np.setdiff1d(np.flatnonzero(~np.repeat(self.left_out, self.counts)), self.held_out)

    def locate(self, row: int) -> tuple[Entry, int]:
        video = int(self.ends.searchsorted(row, "right"))
        return self.entries[video], row - self.ends[video] + self.counts[video]


class Lesson:
    def __init__(
        self, model: Any, table: ClipTable, recipe: PretrainRecipe, seed: int, processes: Processes
    ) -> None:
        self.model, self.table, self.recipe, self.seed = model, table, recipe, seed
        self.engine = _engine(processes, recipe, model.config.hidden_size)
        self.prepare = Prepare(IMAGENET, model.config.image_size).to(processes.device)
        model.to(processes.device)
        if recipe.gradient_checkpointing:
            model.activation_checkpointing_enable()

    def learn(self, folder: Path) -> dict[str, list[float]]:
        """Train, or go on training, and return the curves. The last epoch's weights are kept."""
        recipe, weights = self.recipe, list(self.model.named_parameters())
        assert recipe.epochs and recipe.batch_size and recipe.learning_rate
        decayed = {name for name, w in weights if w.ndim > 1 and name != "mask_token"}
        groups: list[dict[str, Any]] = [
            {"params": [w for name, w in weights if name in decayed]},
            {"params": [w for name, w in weights if name not in decayed], "weight_decay": 0.0},
        ]
        optimiser = torch.optim.AdamW(
            groups, recipe.learning_rate, (0.9, 0.95), weight_decay=recipe.weight_decay
        )
        training = Training(
            "Pretraining", self.model, optimiser, recipe.epochs,
            shuffled(self.table.train, recipe.batch_size, self.seed), self.load, self._loss,
            seed=self.seed, mean=True, schedule=schedule, validate=self._validate,
            folder=folder, save_minutes=recipe.save_minutes,
        )  # fmt: skip
        return fit(training, self.engine).history.curves

    def load(self, rows: np.ndarray, epoch: int | None = None) -> Batch:
        """A clip's crop and mask follow from its row and epoch. No epoch: whole, and one mask."""
        config, clips, masks = self.model.config, [], []
        for row in rows:
            rng = np.random.default_rng([self.seed, row, 0 if epoch is None else epoch + 1])
            box = None if epoch is None else crop_box(rng)
            clips.append(clip_pixels(read_clip(*self.table.locate(row)), config.image_size, box))
            masks.append(tube_mask(config, self.recipe.mask, rng))
        return torch.from_numpy(np.stack(clips)), torch.from_numpy(np.stack(masks))

    def forward(self, model: nn.Module, batch: Batch) -> Any:
        pixels, masks = (tensor.to(self.engine.device) for tensor in batch)
        return model(self.prepare(pixels), bool_masked_pos=masks)

    def losses(self, batch: Batch) -> Tensor:
        """(clips, 2): the model's mean squared error, and that of predicting zeros."""
        predicted = self.forward(self.model, batch).logits.float()
        pixels, masks = (tensor.to(self.engine.device) for tensor in batch)
        truth = targets(pixels, self.model.config)[0][masks].view_as(predicted)
        return torch.stack([error.square().mean((1, 2)) for error in (predicted - truth, truth)], 1)

    def _loss(self, model: nn.Module, batch: Batch, epoch: int) -> Tensor:
        return self.forward(model, batch).loss * len(batch[0])

    def _validate(self, epoch: int) -> dict[str, float]:
        if not len(rows := self.table.held_out):
            return {}
        loss, zeros = self.engine.infer(self.losses, self.load, rows, 2).mean(axis=0).tolist()
        return {"held_out_loss": loss, "zeros_loss": zeros}


def schedule(done: float) -> float:
    factor = cosine(WARM_UP)(done)
    return factor if done < WARM_UP else FLOOR + (1 - FLOOR) * factor


def _engine(processes: Processes, recipe: PretrainRecipe, width: int) -> Engine:
    engine = Engine(processes, recipe.precision, micro_batch=1, readers=1)
    if processes.device.type == "cuda":  # a guess: 0.4 GB a clip at base size
        gigabytes = torch.cuda.get_device_properties(processes.device).total_memory / 1e9
        clips = np.clip((gigabytes - 2) / (0.4 * max(width / 768, 0.5)), 1, 32)
        engine = replace(engine, micro_batch=2 ** int(math.log2(clips)), readers=8)
    return replace(engine, micro_batch=recipe.micro_batch or engine.micro_batch)
