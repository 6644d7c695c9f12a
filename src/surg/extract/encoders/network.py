"""The one shape that every adapter gives its model: uint8 pixels in, features out."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
import xxhash
from torch import Tensor, nn
from torch.nn import functional

from surg.errors import SurgError
from surg.extract.encoders.encoder import Encoder
from surg.files import digest
from surg.study.settings.encoders import Normalisation
from surg.video import CLIP_FRAMES, SIZE

InputSize = int | tuple[int, int] | list[int]


class Prepare(nn.Module):
    """uint8 (..., height, width, 3) -> normalised (..., 3, height, width), with nothing cropped.

    A model whose positions were learned at another `size` gets the frames resized to it.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, normalisation: Normalisation | None, size: InputSize = SIZE) -> None:
        super().__init__()
        assert normalisation
        self.size = (size, size) if isinstance(size, int) else tuple(size)
        for name, values in normalisation:
            self.register_buffer(name, 255 * torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        # By whole rows, as a processor is slow to broadcast over three channels.
        mean, std = (values.flatten().repeat(pixels.shape[-2]) for values in (self.mean, self.std))
        rows = (pixels.flatten(0, -4).flatten(-2) - mean).div_(std)
        frames = rows.unflatten(-1, (-1, 3)).permute(0, 3, 1, 2)
        return self.resized(frames.unflatten(0, pixels.shape[:-3]))

    def resized(self, frames: Tensor) -> Tensor:
        if frames.shape[-2:] == self.size:
            return frames
        stills = frames.flatten(0, -4)
        stills = functional.interpolate(stills, self.size, mode="bilinear", antialias=True)
        return stills.unflatten(0, frames.shape[:-3])


class VisionNetwork(nn.Module):
    """A library's `model`, with `features` saying how to call it and what to keep."""

    def __init__(
        self,
        model: nn.Module,
        prepare: Prepare,
        features: Callable[[Tensor], Tensor] | None = None,
        *,
        trailing_tokens: int = 0,
    ) -> None:
        super().__init__()
        self.model = model
        self.prepare = prepare
        self.features = features or model.__call__
        self.trailing_tokens = trailing_tokens  # that follow the patches, for attention maps

    def forward(self, pixels: Tensor) -> Tensor:
        return self.features(self.prepare(pixels))


class OnNormalised(nn.Module):
    """A network that takes frames (..., 3, 224, 224) which are already normalised."""

    def __init__(self, network: VisionNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor) -> Tensor:
        return self.network.features(self.network.prepare.resized(frames))


def wrap_module(encoder: Encoder, module: nn.Module) -> VisionNetwork:
    return VisionNetwork(copy.deepcopy(module), Prepare(encoder.normalisation)).eval()


def module_identity(module: nn.Module) -> dict[str, Any]:
    """Checksums of a module's tensors, and of the settings and code that turn them into output."""
    weights = xxhash.xxh3_128()
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        weights.update(f"{name} {tuple(tensor.shape)} {tensor.dtype}".encode())
        weights.update(tensor.detach().contiguous().flatten().view(torch.uint8).numpy().data)
    settings = []
    for name, part in module.named_modules():
        attributes = [(key, value) for key, value in vars(part).items() if _is_plain(value)]
        settings.append([name, type(part).__qualname__, part.extra_repr(), *attributes])
    code = ""
    with suppress(OSError, TypeError):  # typed at a prompt, it has no source
        code = inspect.getsource(type(module).forward)
    return {"weights": weights.hexdigest(), "structure": digest([settings, code])}


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return _is_plain(list(value.items())) and all(isinstance(key, str) for key in value)
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, bool | int | float | str | None)


def require_shape(encoder: Encoder, output: object, count: int) -> Tensor:
    axes = encoder.axes
    wanted = f"({', '.join(axes)})"
    if not isinstance(output, Tensor):
        raise SurgError(
            f"'{encoder.name}' returns a {type(output).__name__}, not a tensor {wanted}."
        )
    if output.ndim != len(axes) or len(output) != count:
        raise SurgError(
            f"'{encoder.name}' returns the shape {tuple(output.shape)} for n = {count}, not "
            f"{wanted}. Pool its output to that."
        )
    return output


def spread(count: int) -> list[int]:
    """`count` of a clip's frames, evenly from the first to the last."""
    return torch.linspace(0, CLIP_FRAMES - 1, count).round().int().tolist()
