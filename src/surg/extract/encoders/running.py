"""Runs a torch network on a device, in batches that fit."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from surg.device import fast_bfloat16, is_out_of_memory
from surg.errors import SurgError
from surg.extract.encoders.encoder import Encoder, brief, require_finite
from surg.extract.encoders.network import VisionNetwork, require_shape
from surg.progress import log
from surg.threads import cpu_threads
from surg.video import CLIP_FRAMES

# Frames in one forward pass. A CPU is quickest while the activations stay in its cache.
FRAMES_A_PASS = {"cpu": 4, "cuda": 128, "mps": 32}
PASSES_A_CALL = 4  # a GPU computes one while the next is copied
TEXTS_A_PASS = 16
# Scans run on readers' threads. MPS dies of two threads at once, and cuDNN's flags are global.
_ONE_AT_A_TIME = threading.RLock()


class VisionRunner:
    """The `Vision` of a network."""

    def __init__(
        self, encoder: Encoder, network: VisionNetwork, device: str, precision: str
    ) -> None:
        self._encoder = encoder
        self._device = device
        with _running(encoder, device):
            self._network = network.to(device)
        self._arithmetic = _Arithmetic(network, device, precision)
        self._copies = torch.cuda.Stream() if device == "cuda" else None
        frames = CLIP_FRAMES if encoder.kind == "video" else 1
        self._per_pass = max(1, FRAMES_A_PASS[device] // frames)
        passes = 1 if frames > FRAMES_A_PASS[device] else PASSES_A_CALL
        self.batch_size = self._per_pass * passes

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        outputs, done = [], 0
        with _running(self._encoder, self._device), self._arithmetic.applied():
            while done < len(pixels):
                part = pixels[done : done + self._per_pass]
                try:
                    outputs.append(self._forward(part))
                    done += len(part)
                except RuntimeError as error:
                    if len(part) == 1 or not is_out_of_memory(error):
                        raise
                    self._per_pass = len(part) // 2
                    log.warning(
                        "The GPU ran out of memory; going on in batches of %d", self._per_pass
                    )
            return _finite(self._encoder, outputs)  # the only wait for the GPU

    def _forward(self, pixels: np.ndarray) -> Tensor:
        try:
            output = self._network(self._upload(pixels))
        except (RuntimeError, TypeError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            raise SurgError(
                f"'{self._encoder.name}' fails on frames of 224 x 224 ({brief(error)}). "
                "docs/encoders.md says what an encoder must accept."
            ) from error
        # A copy, since a class token is a view that would keep all the other tokens alive.
        return require_shape(self._encoder, output, len(pixels)).to(torch.float32, copy=True)

    def _upload(self, pixels: np.ndarray) -> Tensor:
        """Pixels cross to the device as bytes, a quarter of their size as floats."""
        host = torch.empty(pixels.shape, dtype=torch.uint8, pin_memory=self._copies is not None)
        host.numpy()[:] = pixels
        if self._copies is None:
            return host.to(self._device)
        with torch.cuda.stream(self._copies):
            uploaded = host.to(self._device, non_blocking=True)
        torch.cuda.current_stream().wait_stream(self._copies)
        uploaded.record_stream(torch.cuda.current_stream())
        return uploaded


def text_runner(
    encoder: Encoder, model: nn.Module, embed: Callable[[Sequence[str], str], Tensor], device: str
) -> Callable[[Sequence[str]], np.ndarray]:
    with _running(encoder, device):
        model.to(device)
    arithmetic = _Arithmetic(model, device, "float32")

    def encode(texts: Sequence[str]) -> np.ndarray:
        starts = range(0, len(texts), TEXTS_A_PASS)
        with _running(encoder, device), arithmetic.applied():
            return _finite(encoder, [embed(texts[at : at + TEXTS_A_PASS], device) for at in starts])

    return encode


class _Arithmetic:
    """Products in the chosen precision.

    The patch embedding stays float32, and with it the residual stream. In bfloat16, that one
    layer moves CLIP's features five times as far as all the others together.
    """

    def __init__(self, model: nn.Module, device: str, precision: str) -> None:
        self._device = device
        # A processor would take many times as long over a precision that it lacks.
        is_native = device != "cpu" or (precision == "bfloat16" and fast_bfloat16(device))
        self._dtype = getattr(torch, precision) if is_native else torch.float32
        if torch.get_num_threads() > cpu_threads():  # torch overlooks a container's quota
            torch.set_num_threads(cpu_threads())
        for layer in filter(_is_patch_embedding, model.modules()):
            layer.forward = torch.autocast(device, enabled=False)(layer.forward)

    @contextmanager
    def applied(self) -> Iterator[None]:
        reduced: AbstractContextManager[Any] = nullcontext()
        if self._dtype != torch.float32:
            reduced = torch.autocast(self._device, self._dtype)
        # Left alone, cuDNN keeps only ten bits in a float32 convolution.
        exact_convolutions = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with torch.inference_mode(), reduced, exact_convolutions:
            yield


def _is_patch_embedding(layer: nn.Module) -> bool:
    is_first = isinstance(layer, nn.Conv2d | nn.Conv3d) and layer.in_channels == 3
    return is_first and layer.stride == layer.kernel_size


@contextmanager
def _running(encoder: Encoder, device: str) -> Iterator[None]:
    try:
        with _ONE_AT_A_TIME:
            yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise SurgError(
            f"'{encoder.name}' does not fit in the free memory of the {device} device, even one "
            "item at a time. Close other programs that use it, or use --device cpu."
        ) from None


def _finite(encoder: Encoder, outputs: list[Tensor]) -> np.ndarray:
    return require_finite(encoder, torch.cat(outputs).cpu().numpy())
