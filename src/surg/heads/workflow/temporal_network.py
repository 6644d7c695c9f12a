"""A multi-stage temporal convolutional network, and the ways in which it takes in a step."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class Stage(nn.Module):
    """Residual convolutions whose dilation doubles. Causal ones are padded on the left alone."""

    def __init__(self, channels: int, layers: int, classes: int, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.dilated = nn.ModuleList(nn.Linear(3 * channels, channels) for _ in range(layers))
        self.mixing = nn.ModuleList(nn.Linear(channels, channels) for _ in range(layers))
        self.out = nn.Linear(channels, classes)

    def forward(self, hidden: Tensor) -> Tensor:
        # Three shifted copies and a product, as a Conv1d plans anew for every length of video.
        for layer, (dilated, mixing) in enumerate(zip(self.dilated, self.mixing, strict=True)):
            reach = 2**layer
            padding = (2 * reach, 0) if self.causal else (reach, reach)
            padded = functional.pad(hidden, (0, 0, *padding))
            taps = [padded[tap * reach : tap * reach + len(hidden)] for tap in range(3)]
            hidden = hidden + mixing(dilated(torch.cat(taps, 1)).relu())
        return self.out(hidden)


class FieldReader(nn.Module):
    """Convolutions over a step's field of motion, which know a movement wherever it is."""

    def __init__(self, shape: Sequence[int], channels: int) -> None:
        super().__init__()
        planes, side, _ = shape
        self.fine = nn.Conv2d(planes, 12, 3, padding=1)
        self.coarse = nn.Conv2d(12, 40, 3, stride=2, padding=1)
        self.out = nn.Linear(40 * (side // 4) ** 2, channels)
        self.shape = tuple(shape)

    def forward(self, steps: Tensor) -> Tensor:
        # A convolution plans anew for every size of batch, so the sizes are kept few.
        padded = functional.pad(steps, (0, 0, 0, -len(steps) % 32))
        fields = padded.view(-1, *self.shape).contiguous(memory_format=torch.channels_last)
        found = functional.max_pool2d(self.coarse(self.fine(fields).relu()), 2).relu()
        return self.out(found.permute(0, 2, 3, 1).flatten(1))[: len(steps)]


class TemporalNetwork(nn.Module):
    """TeCNO if causal, and MS-TCN if not. Each stage refines the one before."""

    def __init__(
        self,
        entry: nn.Module,
        sizes: Sequence[int],
        stages: int,
        layers: int,
        channels: int,
        causal: int,
    ) -> None:
        super().__init__()
        self.sizes = list(sizes)  # the number of outputs of each task
        refining = [nn.Linear(sum(sizes), channels) for _ in range(stages - 1)]
        self.entries = nn.ModuleList([entry, *refining])
        self.stages = nn.ModuleList(
            Stage(channels, layers, sum(sizes), bool(causal)) for _ in range(stages)
        )

    def forward(self, features: Tensor, slots: Tensor) -> Tensor:
        """Log-probabilities (stages, frames, labels) of standardised frames in rising slots."""
        frames = self.entries[0](features)
        # An empty slot is zero, without the bias, so that it differs from an average frame.
        hidden = frames.new_zeros(int(slots[-1]) + 1, frames.shape[1]).index_copy(0, slots, frames)
        outputs = [self._normalised(self.stages[0](hidden))]
        for entry, stage in zip(self.entries[1:], self.stages[1:], strict=True):
            outputs.append(self._normalised(stage(entry(outputs[-1].exp()))))
        return torch.stack(outputs)[:, slots]

    def _normalised(self, logits: Tensor) -> Tensor:
        return torch.cat([task.log_softmax(1) for task in logits.split(self.sizes, 1)], 1)
