"""Where a transformer's last layer looks, read off its torch calls whatever its library."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from surg.errors import SurgError
from surg.extract.encoders.encoder import Encoder
from surg.extract.encoders.loading import load_network
from surg.extract.encoders.running import VisionRunner

MOST_LEADING_TOKENS = 16  # a class token and registers


class NoAttention(SurgError):
    """The encoder has no attention over a grid of patches."""


def attention_weights(
    encoder: Encoder, frames: np.ndarray, device: str = "cpu", revision: str | None = None
) -> np.ndarray:
    """For 16 uint8 frames, float32 (16, rows, columns): the share of attention each patch gets.

    It is the class token's attention, or the mean of all tokens' where there is none, averaged
    over heads. Frames that a video encoder takes in as one time step share a map.
    """
    network = load_network(encoder, revision)
    run = VisionRunner(encoder, network, device, "float32")
    maps = []
    inputs = frames[None] if encoder.kind == "video" else frames
    for item in inputs:
        with _Watcher(network.trailing_tokens) as watcher:
            run(item[None])
        if not watcher.last:
            raise NoAttention(
                f"'{encoder.name}' has no attention over patches to draw. Choose a transformer "
                "backbone, such as dinov2, clip or vjepa2."
            )
        maps.append(watcher.weights())
    steps = torch.cat(maps).cpu().numpy()
    return steps[np.arange(len(frames)) * len(steps) // len(frames)]


class _Watcher(TorchFunctionMode):
    """Notes the grid of the patch embedding, and the last attention whose keys cover that grid."""

    def __init__(self, trailing_tokens: int) -> None:
        super().__init__()
        self._trailing = trailing_tokens
        self._grid = torch.Size()  # batch, time if any, rows, columns
        self.last: tuple[Tensor, Tensor, dict[str, Any]] | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        output = func(*args, **kwargs or {})
        if func in (functional.conv2d, functional.conv3d) and not self._grid:
            self._grid = output[:, 0].shape
        elif func is functional.scaled_dot_product_attention and self._grid:
            query, key = args[:2]
            if len(key) == self._grid[0] and 0 <= self._leading(key) <= MOST_LEADING_TOKENS:
                self.last = query, key, kwargs or {}
        return output

    def _leading(self, key: Tensor) -> int:
        return key.shape[-2] - self._grid[1:].numel() - self._trailing

    def weights(self) -> Tensor:
        assert self.last
        query, key, options = self.last
        leading = self._leading(key)
        # Attending to an identity matrix returns the weights themselves, scale and bias included.
        identity = torch.eye(key.shape[-2], device=key.device).expand(*key.shape[:-1], -1)
        weights = functional.scaled_dot_product_attention(query, key, identity, **options).mean(1)
        received = weights[:, 0] if leading else weights.mean(1)
        return received[:, leading : key.shape[-2] - self._trailing].reshape(-1, *self._grid[-2:])
