"""VideoMAE: its sizes, its mask, its crops and what it is asked to predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import VideoMAEConfig, VideoMAEForPreTraining

from surg.errors import SurgError
from surg.extract.encoders import Encoder, load_network
from surg.extract.encoders.transformers_models import load_model
from surg.extract.encoders.weights import read_tensors
from surg.progress import log
from surg.video import CLIP_FRAMES, SIZE

SCALES = (1, 0.875, 0.75, 0.66)  # of a crop's sides
HEAD_WIDTH = 64


@dataclass(frozen=True)
class ModelSize:
    width: int
    layers: int
    decoder_width: int
    decoder_layers: int
    epochs: int = 200
    batch_size: int = 256
    learning_rate: float | None = None  # None: 1.5e-4 for every 256 clips of a batch

    def config(self) -> Any:
        return VideoMAEConfig(
            image_size=SIZE, num_frames=CLIP_FRAMES, use_mean_pooling=False,
            hidden_size=self.width, intermediate_size=4 * self.width,
            num_hidden_layers=self.layers, num_attention_heads=self.width // HEAD_WIDTH,
            decoder_hidden_size=self.decoder_width,
            decoder_intermediate_size=4 * self.decoder_width,
            decoder_num_hidden_layers=self.decoder_layers,
            decoder_num_attention_heads=self.decoder_width // HEAD_WIDTH,
        )  # fmt: skip


SIZES = {
    "tiny": ModelSize(
        128, 4, 64, 1, epochs=10, batch_size=4, learning_rate=2e-3
    ),  # for a processor
    "small": ModelSize(384, 12, 192, 4),
    "base": ModelSize(768, 12, 384, 4),
}


def starting_model(size: str | None, start: Encoder | None, seed: int) -> tuple[Any, ModelSize]:
    """A new model, or one with the weights of `start`, and the size whose defaults suit it."""
    torch.manual_seed(seed)
    if not start:
        chosen = SIZES[size or "base"]
        return VideoMAEForPreTraining(chosen.config()), chosen
    model = _continued(start)
    width = model.config.hidden_size
    if size and SIZES[size].width != width:
        raise SurgError(
            f"{start.checkpoint().title} is {width} wide, and --size {size} is "
            f"{SIZES[size].width}. Leave --size out: the weights decide it."
        )
    wide_enough = [candidate for candidate in SIZES.values() if width <= candidate.width]
    return model, wide_enough[0] if wide_enough else SIZES["base"]


def _continued(start: Encoder) -> Any:
    encoder: Any = load_network(start).model  # checks that it is a whole VideoMAE
    with start.loading() as checkpoint:
        if "mask_token" in read_tensors(start, checkpoint):
            whole = replace(start, family=None, architecture=VideoMAEForPreTraining.__name__)
            return load_model(whole, checkpoint, num_frames=CLIP_FRAMES, norm_pix_loss=True)
    log.info("%s holds an encoder alone, so the decoder starts afresh", checkpoint.title)
    encoder.config.norm_pix_loss = True
    model = VideoMAEForPreTraining(encoder.config)
    model.videomae = encoder
    return model


def tube_mask(config: Any, share: float, rng: np.random.Generator) -> np.ndarray:
    """Which tubelets are hidden, by time, row and column: the same places at every time."""
    places = (config.image_size // config.patch_size) ** 2
    hidden = rng.permutation(places) < np.clip(int(share * places), 1, places - 1)
    return np.tile(hidden, CLIP_FRAMES // config.tubelet_size)


def crop_box(rng: np.random.Generator) -> tuple[float, float, float, float]:
    """Anywhere in the picture, with sides of equal or neighbouring `SCALES`."""
    steps = range(len(SCALES))
    shapes = [(SCALES[a], SCALES[b]) for a in steps for b in steps if abs(a - b) <= 1]
    width, height = SIZE * rng.choice(shapes)
    left, top = rng.uniform(0, SIZE - width), rng.uniform(0, SIZE - height)
    return left, top, left + width, top + height


def clip_pixels(
    frames: Sequence[Image.Image], size: int, box: tuple[float, float, float, float] | None
) -> np.ndarray:
    resized = (frame.resize((size, size), Image.Resampling.BILINEAR, box) for frame in frames)
    return np.stack([np.asarray(frame) for frame in resized])


def tubelets(pixels: Tensor, config: Any) -> Tensor:
    """(clips, frames, height, width, 3) -> (clips, tubelets, pixels of a tubelet, 3)."""
    grid = config.image_size // config.patch_size
    patch = config.patch_size
    split = (len(pixels), -1, config.tubelet_size, grid, patch, grid, patch, 3)
    return pixels.reshape(split).permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4, 6).flatten(1, 3)


def targets(pixels: Tensor, config: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Each tubelet's channels standardised, with the mean and spread that undo it (0 to 1)."""
    parts = tubelets(pixels, config) / 255
    spread, mean = torch.std_mean(parts, dim=2, keepdim=True)
    return (parts - mean) / (spread + 1e-6), mean, spread
