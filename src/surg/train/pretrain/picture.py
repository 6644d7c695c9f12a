"""Frames as they are, as the model is given them, and as it rebuilds them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from surg.files import new_file
from surg.train.pretrain.model import targets, tubelets
from surg.train.pretrain.trainer import Pretrainer

CLIPS, FRAMES = 3, (0, 15)
GREY = 0.5
ROWS = ("Original", "Masked: the input", "Zeros", "Rebuilt")


def draw_rebuilt(trainer: Pretrainer, path: Path) -> None:
    table, config = trainer.table, trainer.model.config
    rows = table.held_out if len(table.held_out) else table.train
    rows = np.array([part[len(part) // 2] for part in np.array_split(rows, min(CLIPS, len(rows)))])
    pixels, masks = trainer.load(rows)
    with torch.no_grad():
        logits = trainer.forward(trainer.model.eval(), (pixels, masks)).logits.float().cpu()
    versions = rebuild(pixels, masks, logits, config)[:, :, list(FRAMES)].flatten(1, 2)

    columns = versions.shape[1]
    figure = Figure(figsize=(max(2.2 * columns + 0.4, 8), 9.8), layout="constrained")
    figure.suptitle(f"{'Held-out' if len(table.held_out) else 'Training'} clips")
    figure.supxlabel(
        "The model predicts the pattern within each hidden square. Its mean colour and contrast\n"
        'are taken from the original, so "Zeros" is what a model that has learned nothing shows.',
        fontsize=10,
    )
    grid = figure.subplots(len(ROWS), columns, squeeze=False)
    for (line, column), axes in np.ndenumerate(grid):
        axes.imshow(versions[line, column].numpy())
        axes.set(xticks=[], yticks=[], ylabel=None if column else ROWS[line])
        if not line:
            clip, frame = divmod(column, len(FRAMES))
            axes.set_title(f"clip {clip + 1}, frame {FRAMES[frame] + 1}", fontsize=10)
    with new_file(path) as draft:
        figure.savefig(draft, dpi=110)


def rebuild(pixels: Tensor, masks: Tensor, logits: Tensor, config: Any) -> Tensor:
    """The clips in each version of `ROWS`, from 0 to 1."""
    _, mean, spread = targets(pixels, config)
    # Cutting up the pixels' own positions says where each value of a tubelet belongs.
    places = tubelets(torch.arange(pixels.numel()).view(pixels.shape), config)[masks]
    predicted = logits.reshape(places.shape) * spread[masks] + mean[masks]
    versions = (pixels.flatten() / 255).repeat(len(ROWS), 1)
    for version, filling in zip(versions[1:], (GREY, mean[masks], predicted), strict=True):
        version[places] = filling
    return versions.view(len(ROWS), *pixels.shape).clamp(0, 1)
