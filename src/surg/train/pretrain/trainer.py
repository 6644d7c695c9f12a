"""Masked video modelling, as the one training loop runs it."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surg.extract.encoders.network import Prepare
from surg.extract.encoders.records import IMAGENET
from surg.loop import Engine, Training, cosine, fit, shuffled
from surg.loop.processes import Processes
from surg.study.settings.pretrain import PretrainRecipe
from surg.train.pretrain.clips import read_clip
from surg.train.pretrain.corpus import ClipTable
from surg.train.pretrain.model import clip_pixels, crop_box, targets, tube_mask

WARM_UP, FLOOR = 0.05, 1 / 15  # shares of the training, and of the peak learning rate
Batch = tuple[Tensor, Tensor]  # uint8 (clips, 16, size, size, 3), and which tubelets are hidden


class Pretrainer:
    def __init__(
        self, model: Any, table: ClipTable, recipe: PretrainRecipe, seed: int, processes: Processes
    ) -> None:
        self.model, self.table, self.recipe, self.seed = model, table, recipe, seed
        self.engine = _engine(processes, recipe, model.config.hidden_size)
        self.prepare = Prepare(IMAGENET, model.config.image_size).to(processes.device)
        model.to(processes.device)
        if recipe.gradient_checkpointing:
            model.activation_checkpointing_enable()

    def train(self, folder: Path) -> dict[str, list[float]]:
        """Train, or go on training, and return the curves. The last epoch's weights are kept."""
        recipe = self.recipe
        assert recipe.epochs and recipe.batch_size and recipe.learning_rate
        decayed, undecayed = [], []
        for name, weight in self.model.named_parameters():
            if weight.ndim > 1 and name != "mask_token":
                decayed.append(weight)
            else:
                undecayed.append(weight)
        groups: list[dict[str, Any]] = [
            {"params": decayed},
            {"params": undecayed, "weight_decay": 0.0},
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
        config = self.model.config
        clips, masks = [], []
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
        rows = self.table.held_out
        if not len(rows):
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
