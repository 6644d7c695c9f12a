"""Quicker CPU kernels for a frozen model of any library, swapped in as torch calls are made."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from surg.device import fast_bfloat16

SCORES_AT_ONCE = 2**19  # attention scores that stay within a core's cache


class CpuKernels(TorchFunctionMode):
    """Runs linear layers in oneDNN on weights packed once, and attention as two products.

    torch sends float32 products to MKL, which leaves an AMD processor's AVX-512 unused; without
    AVX-512 it is the quicker of the two, and stays. A `dtype` that the processor lacks is rounded
    to and then multiplied in float32, so that a laptop can add to features begun on a GPU at its
    usual speed.
    """

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        is_native = dtype == torch.bfloat16 and fast_bfloat16("cpu")
        self._compute = dtype if is_native else torch.float32
        is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
        self._is_packing = is_wide and torch.backends.mkldnn.is_available()
        self._constants = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
        self._packed: dict[tuple[Any, ...], Tensor] = {}
        self._kernels: dict[object, Any] = {functional.linear: self._linear}
        if dtype != torch.float32:
            self._kernels[functional.scaled_dot_product_attention] = self._attention
            for convolve in (functional.conv2d, functional.conv3d):
                self._kernels[convolve] = partial(self._rounded, convolve)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_exempt = self._dtype != torch.float32 and not torch.is_autocast_enabled("cpu")
        if func not in self._kernels or is_exempt:
            return func(*args, **kwargs or {})
        with torch.autocast("cpu", enabled=False):
            return self._kernels[func](*args, **kwargs or {})

    def _operand(self, value: Any) -> Any:
        is_real = isinstance(value, Tensor) and value.is_floating_point()
        return value.to(self._dtype).to(self._compute) if is_real else value

    def _rounded(self, func: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        named = {name: self._operand(value) for name, value in kwargs.items()}
        return func(*map(self._operand, args), **named).to(self._dtype)

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        is_constant = weight.untyped_storage().data_ptr() in self._constants
        if not (self._is_packing and is_constant and weight.ndim == 2):
            return self._rounded(functional.linear, input, weight, bias)
        key = (weight.data_ptr(), weight.shape, weight.stride())  # a weight may be used in slices
        if key not in self._packed:
            self._packed[key] = torch.ops.mkldnn._reorder_linear_weight(self._operand(weight), 1024)
        return torch.ops.mkldnn._linear_pointwise(
            self._operand(input), self._packed[key], self._operand(bias), "none", [], ""
        ).to(self._dtype)

    def _attention(
        self, query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any
    ) -> Tensor:
        scale = kwargs.get("scale") or query.shape[-1] ** -0.5
        extras = [*args, *(v for name, v in kwargs.items() if name != "scale")]
        is_plain = not any(isinstance(extra, Tensor) or extra for extra in extras)
        if not is_plain or self._compute == torch.float32:
            attend = functional.scaled_dot_product_attention
            return self._rounded(attend, query, key, value, *args, **kwargs)
        # torch's fused attention runs at float32 speed whatever the type.
        # Centring the keys changes no weight, and shrinks the scores that are about to be rounded.
        key = key - key.mean(-2, keepdim=True)
        heads = max(1, SCORES_AT_ONCE // (query.shape[-2] * key.shape[-2]))
        parts = (self._operand(t).flatten(0, -3).split(heads) for t in (query * scale, key, value))
        mixed = [(q @ k.mT).softmax(-1) @ v for q, k, v in zip(*parts, strict=True)]
        return torch.cat(mixed).unflatten(0, query.shape[:-2])
