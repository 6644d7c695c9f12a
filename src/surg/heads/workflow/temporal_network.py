"""A multi-stage temporal convolutional network, and the even grid of time that it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

LONGEST_GAP = 256  # slots; longer gaps are cut to this, which bounds memory


@dataclass(frozen=True)
class Slots:
    """One video's frames on a grid of equal steps. A slot may hold none of them, or several."""

    of_frames: np.ndarray

    @classmethod
    def at(cls, times: np.ndarray, step: float) -> "Slots":
        # Counted from the first frame, so that even frames never lie on a border between slots.
        slots = np.round((times - times[0]) / step) + np.round(times[0] / step)
        return cls(np.diff(slots, prepend=0).clip(0, LONGEST_GAP).cumsum().astype(int))

    @property
    def depth(self) -> int:
        return int(np.bincount(self.of_frames).max())

    def pick(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """The slots that hold frames, and each one's frame of that rank, counting round."""
        slots, first, count = np.unique(self.of_frames, return_index=True, return_counts=True)
        return slots, first + rank % count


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


class TemporalNetwork(nn.Module):
    """TeCNO if causal, and MS-TCN if not. Each stage refines the one before."""

    def __init__(
        self, width: int, sizes: Sequence[int], stages: int, layers: int, channels: int, causal: int
    ) -> None:
        super().__init__()
        self.sizes = list(sizes)  # the number of labels of each task
        widths = [width] + [sum(sizes)] * (stages - 1)
        self.entries = nn.ModuleList(nn.Linear(inputs, channels) for inputs in widths)
        self.stages = nn.ModuleList(
            Stage(channels, layers, sum(sizes), bool(causal)) for _ in widths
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

    @torch.no_grad()
    def score(self, features: np.ndarray, slots: Slots) -> np.ndarray:
        """The log-odds of every frame. Frames that share slots take turns, a pass for each."""
        device = next(self.parameters()).device
        odds = np.empty((len(features), sum(self.sizes)), np.float32)
        for rank in reversed(range(slots.depth)):  # so that a frame's own turn is written last
            filled, frames = slots.pick(rank)
            given = (torch.from_numpy(array).to(device) for array in (features[frames], filled))
            likelihood = self(*given)[-1]
            odds[frames] = (likelihood - (-likelihood.expm1()).clamp(1e-7).log()).cpu().numpy()
        return odds


def video_logits(
    weights: Mapping[str, np.ndarray], features: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Logits (frames, labels) of one video, from a run's weights. Other tasks' columns are 0."""
    network = TemporalNetwork(
        features.shape[1], weights["sizes"].tolist(), *weights["shape"].tolist()
    )
    network.load_state_dict({name: torch.tensor(weights[name]) for name in network.state_dict()})
    standardised = (features - weights["mean"]) / weights["spread"]
    logits = np.zeros((len(features), len(weights["learned"])), np.float32)
    logits[:, weights["learned"]] = network.score(
        standardised, Slots.at(times, weights["step"].item())
    )
    return logits
