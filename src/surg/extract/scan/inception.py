"""InceptionV3 up to its pooled features, built for OpenVINO straight from timm's weight file.

Describing the network here, rather than exporting it from torch, means that a scan on the
processor never imports torch and that the int8 network is the same on every machine.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from surg.extract.cpu_model import ov
from surg.video import SIZE

ops = ov.opset13

VERSION = 1  # of the kept copies; raise it when `build` makes something else
EPSILON = 1e-3  # of this network's batch normalisation
# Batch normalisation has recorded each channel's mean and spread on ImageNet, so int8 needs
# no calibration pictures: a channel's 255 levels reach this many deviations above its mean.
HEADROOM = 10
_QUANTILES = np.array([NormalDist().inv_cdf((i + 0.5) / 64) for i in range(64)], np.float32)


@dataclass(frozen=True)
class _Map:
    """A feature map. Its true values are the node's times `step`."""

    node: Any
    step: np.ndarray  # per channel
    mean: np.ndarray  # per channel, as expected of photographs


def build(weights: Mapping[str, np.ndarray], *, int8: bool) -> ov.Model:
    """The network from one uint8 picture to its 2,048 features."""
    net = _Layers(weights, int8)
    pixels = ops.parameter([1, SIZE, SIZE, 3], np.uint8)
    x = _shrink(net.conv(net.stem(pixels), "Conv2d_2b_3x3"))
    x = _shrink(net.conv(net.conv(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", padded=False))
    for block in ("5b", "5c", "5d"):
        x = net.mixed(x, block, "1x1", "5x5_1 5x5_2", "3x3dbl_1 3x3dbl_2 3x3dbl_3", "_pool")
    x = net.reduction(x, "6a", "3x3", "3x3dbl_1 3x3dbl_2 3x3dbl_3")
    for block in ("6b", "6c", "6d", "6e"):
        double = "7x7dbl_1 7x7dbl_2 7x7dbl_3 7x7dbl_4 7x7dbl_5"
        x = net.mixed(x, block, "1x1", "7x7_1 7x7_2 7x7_3", double, "_pool")
    x = net.reduction(x, "7a", "3x3_1 3x3_2", "7x7x3_1 7x7x3_2 7x7x3_3 7x7x3_4")
    for block in ("7b", "7c"):
        double = "3x3dbl_1 3x3dbl_2 3x3dbl_3a+3x3dbl_3b"
        x = net.mixed(x, block, "1x1", "3x3_1 3x3_2a+3x3_2b", double, "_pool")
    pooled = ops.reduce_mean(x.node, np.array([2, 3]), keep_dims=False)
    return ov.Model([ops.multiply(pooled, np.float32(x.step))], [pixels])


class _Layers:
    def __init__(self, weights: Mapping[str, np.ndarray], int8: bool) -> None:
        self._weights, self._int8 = weights, int8

    def mixed(self, x: _Map, block: str, *branches: str) -> _Map:
        """Each branch lists its layers in order; layers joined by + stand side by side."""
        ends: list[_Map] = []
        for branch in branches:
            maps = [x]
            for layers in branch.split():
                maps = [self.conv(maps[0], f"Mixed_{block}.branch{n}") for n in layers.split("+")]
            ends += maps
        return _join(ends)

    def reduction(self, x: _Map, block: str, *branches: str) -> _Map:
        """A block whose branches each end by halving the map."""
        ends = []
        for branch in branches:
            *layers, last = (f"Mixed_{block}.branch{name}" for name in branch.split())
            y = x
            for layer in layers:
                y = self.conv(y, layer)
            ends.append(self.conv(y, last, stride=2, padded=False))
        return _join([*ends, _shrink(x)])

    def stem(self, pixels: Any) -> _Map:
        """The first two layers stay in float: rounding between them would treble the error."""
        node = ops.transpose(ops.convert(pixels, np.float32), np.array([0, 3, 1, 2]))
        kernel, bias = self._folded("Conv2d_1a_3x3", np.full(3, 2 / 255))
        bias = bias - kernel.sum((1, 2, 3)) * 255 / 2  # the pixels stand for -1 to 1
        node = _rectify(_convolve(node, kernel, stride=2), bias)
        kernel, bias = self._folded("Conv2d_2a_3x3", np.ones(len(bias)))
        step, mean = self._levels("Conv2d_2a_3x3")
        node = _rectify(_convolve(node, kernel / _column(step)), bias / step)
        return _Map(self._rounded(node), step, mean)

    def conv(self, x: _Map, name: str, *, stride: int = 1, padded: bool = True) -> _Map:
        kernel, bias = self._folded(name, x.step)
        step, mean = self._levels(name)
        filters = kernel
        if self._int8:
            unit = _column(np.maximum(np.abs(kernel).max((1, 2, 3)), 1e-12) / 127)
            whole = np.rint(kernel / unit)
            # Rounding the weights shifts the average output, which the bias takes back.
            bias = bias + np.einsum("oihw,i->o", kernel - whole * unit, x.mean / x.step)
            filters = ops.multiply(ops.convert(np.int8(whole), np.float32), unit / _column(step))
        pads = (kernel.shape[2] // 2, kernel.shape[3] // 2) if padded else (0, 0)
        node = _convolve(x.node, filters, stride, pads)
        if name.endswith("_pool"):  # averaging commutes with a 1 x 1 filter; it is cheaper after
            node = ops.avg_pool(node, [1, 1], [1, 1], [1, 1], [3, 3], exclude_pad=False)
        return _Map(self._rounded(_rectify(node, bias / step)), step, mean)

    def _folded(self, name: str, input_step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias that do the work of a convolution and its normalisation."""
        gain, shift, mean, variance = (
            self._weights[f"{name}.bn.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + EPSILON)
        factor = np.outer(scale, input_step).astype(np.float32)[:, :, None, None]
        return self._weights[f"{name}.conv.weight"] * factor, shift - mean * scale

    def _levels(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The size of one int8 level in each channel of a layer's output, and the mean output."""
        centre, variance = self._weights[f"{name}.bn.bias"], self._weights[f"{name}.bn.running_var"]
        spread = np.abs(self._weights[f"{name}.bn.weight"]) * np.sqrt(
            variance / (variance + EPSILON)
        )
        # The mean of a rectified normal variable, from 64 of its quantiles.
        mean = np.maximum(centre[:, None] + spread[:, None] * _QUANTILES, 0).mean(1)
        top = np.maximum(centre + HEADROOM * spread, 1e-3)
        return top / 255 if self._int8 else np.ones_like(top), mean

    def _rounded(self, node: Any) -> Any:
        low, high = np.float32(0), np.float32(255)
        return ops.fake_quantize(node, low, high, low, high, 256) if self._int8 else node


def _convolve(node: Any, filters: Any, stride: int = 1, pads: tuple[int, int] = (0, 0)) -> Any:
    return ops.convolution(node, filters, [stride] * 2, pads, pads, [1, 1])


def _rectify(node: Any, bias: np.ndarray) -> Any:
    return ops.relu(ops.add(node, np.float32(bias).reshape(1, -1, 1, 1)))


def _shrink(x: _Map) -> _Map:
    node = ops.max_pool(x.node, [2, 2], [1, 1], [0, 0], [0, 0], [3, 3]).output(0)
    return _Map(node, x.step, x.mean)


def _join(maps: list[_Map]) -> _Map:
    steps, means = np.concatenate([(x.step, x.mean) for x in maps], axis=1)
    return _Map(ops.concat([x.node for x in maps], 1), steps, means)


def _column(values: np.ndarray) -> np.ndarray:
    return np.float32(values).reshape(-1, 1, 1, 1)
