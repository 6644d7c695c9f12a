"""Features from a chosen layer of a network, pooled in a chosen way."""

import inspect
from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from surg.errors import SurgError
from surg.extract.encoders.encoder import Encoder
from surg.study.settings.encoders import Tap
from surg.video import CLIP_FRAMES

# The class token (pictures, width), if there is one, and the patches (pictures, width, rows,
# columns). Each step of a clip counts as a picture.
Tokens = tuple[Tensor | None, Tensor]


def tapped(encoder: Encoder, model: Any, tap: Tap) -> Callable[[Tensor], Tensor]:
    """What takes the place of a `VisionNetwork`'s own `features`."""
    if hasattr(model, "forward_intermediates"):
        tokens_of = _of_timm_or_clip
    elif hasattr(model, "config"):
        tokens_of = _of_transformers
    else:
        raise _fault(encoder, "has no `layer` or `pooling` to choose. Leave them out")

    def features(frames: Tensor) -> Tensor:
        pooled = _pooled(encoder, tap, *tokens_of(encoder, model, frames, tap.layer or -1))
        return pooled.unflatten(0, (frames.shape[0], -1)) if encoder.kind == "video" else pooled

    return features


def _pooled(encoder: Encoder, tap: Tap, class_token: Tensor | None, patches: Tensor) -> Tensor:
    pooling = tap.pooling or ("mean" if class_token is None else "class")
    if pooling == "tokens":
        if tap.grid and tap.grid > (side := min(patches.shape[2:])):
            raise _fault(encoder, f"has {side} patches a side. Set `grid` to that or less")
        cells = functional.adaptive_avg_pool2d(patches.float(), tap.grid) if tap.grid else patches
        return cells.flatten(2).transpose(1, 2)
    mean = patches.float().mean((2, 3))
    if pooling == "mean":
        return mean
    if class_token is None:
        raise _fault(encoder, 'has no class token for each frame. Pool by "mean" or "tokens"')
    return class_token if pooling == "class" else torch.cat([class_token.float(), mean], 1)


def _of_timm_or_clip(encoder: Encoder, model: Any, frames: Tensor, layer: int) -> Tokens:
    """The two libraries have the same method, with other words."""
    words = ["norm", "return_prefix_tokens", "normalize_intermediates", "output_extra_tokens"]
    taken = inspect.signature(model.forward_intermediates).parameters
    options = {word: True for word in words if word in taken}
    layers = partial(model.forward_intermediates, frames, intermediates_only=True, **options)

    def listed(found: Any) -> list[Any]:
        if not isinstance(found, dict):
            return [one if isinstance(one, tuple) else (one, None) for one in found]
        patches = found["image_intermediates"]
        leading = found.get("image_intermediates_prefix") or [None] * len(patches)
        return list(zip(patches, leading, strict=True))

    try:
        ((patches, leading),) = listed(layers(indices=[_index(layer)], stop_early=True))
    except AssertionError:  # how both say that there is no such layer
        _require_layer(encoder, layer, len(listed(layers())))
        raise
    has_class_token = leading is not None and getattr(model, "has_class_token", True)
    return leading[:, 0] if has_class_token else None, patches


def _of_transformers(encoder: Encoder, model: Any, frames: Tensor, layer: int) -> Tokens:
    from transformers.modeling_layers import GradientCheckpointingLayer

    blocks = [part for part in model.modules() if isinstance(part, GradientCheckpointingLayer)]
    if blocks:  # `hidden_states` would give the last one after the final norm in some models only
        _require_layer(encoder, layer, len(blocks))
        outputs = []
        with blocks[_index(layer)].register_forward_hook(lambda _, __, out: outputs.append(out)):
            model(frames)
        state = outputs[0][0] if isinstance(outputs[0], tuple) else outputs[0]
    else:
        stages = model(frames, output_hidden_states=True).hidden_states[1:]  # after the stem
        _require_layer(encoder, layer, len(stages))
        state = stages[_index(layer)]
    if state.ndim == 4:
        return None, state

    count, width = state.shape[1:]
    for name, norm in model.named_modules():
        is_final = name.removeprefix("vision_model.") in ("layernorm", "norm", "post_layernorm")
        if is_final and isinstance(norm, nn.LayerNorm) and norm.normalized_shape == (width,):
            state = norm(state)
    steps = 1
    if encoder.kind == "video":
        tubelet = model.config.tubelet_size
        steps = CLIP_FRAMES // (tubelet if isinstance(tubelet, int) else tubelet[0])
    side = isqrt(count // steps)
    leading = count - steps * side**2  # a class token, and any registers
    patches = state[:, leading:].reshape(-1, side, side, width).permute(0, 3, 1, 2)
    return state[:, 0] if leading and encoder.kind == "image" else None, patches


def _index(layer: int) -> int:
    return layer - 1 if layer > 0 else layer


def _require_layer(encoder: Encoder, layer: int, count: int) -> None:
    if abs(layer) > count:
        raise _fault(encoder, f"has {count} layers, so `layer` cannot be {layer}")


def _fault(encoder: Encoder, what: str) -> SurgError:
    return SurgError(f"surg.toml: the model of [encoders.{encoder.name}] {what}.")
