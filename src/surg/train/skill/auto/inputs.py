"""What `auto` sees of a video, in training and in prediction alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surg.cache import Cache
from surg.errors import SurgError, some
from surg.train.skill.auto.descriptors import DESCRIPTORS, describe

Blocks = Mapping[str, np.ndarray]  # name -> (videos, inputs)


def video_blocks(
    cache: Cache, videos: Sequence[str], backbone: str, sampler: str | None
) -> dict[str, np.ndarray]:
    features, entries = cache.features(backbone, sampler), cache.output("motion").entries
    if missing := [video for video in videos if video not in entries]:
        raise SurgError(f"The cache lacks the motion of {some(missing)}. Run `surg extract`.")
    motion = [
        describe(
            entry.read("motion"), entry.read("camera"), entry.read("view"), entry.attrs["duration"]
        )
        for entry in map(entries.__getitem__, videos)
    ]
    appearance = [_appearance(features[video]) for video in videos]
    return {"motion": np.stack(motion), "appearance": np.stack(appearance)}


def _appearance(tokens: np.ndarray) -> np.ndarray:
    """How the clip looks, then how its end differs from its start: what was made, in any scene."""
    quarter = max(1, len(tokens) // 4)
    change = tokens[-quarter:].mean(axis=0) - tokens[:quarter].mean(axis=0)
    return np.concatenate([tokens.mean(axis=0), change], dtype=float)


def comment_block(comments: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    return {"comments": np.stack([own.mean(axis=0, dtype=float) for own in comments])}


def take(blocks: Blocks, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: block[rows] for name, block in blocks.items()}


@dataclass(frozen=True)
class Norms:
    """The centre and the spread of every input over some training videos."""

    centres: dict[str, np.ndarray]
    spreads: dict[str, np.ndarray]

    @classmethod
    def of(cls, blocks: Blocks) -> "Norms":
        """An input that barely varies keeps a wider spread, or its noise would be blown up."""
        spreads = {}
        for name, block in blocks.items():
            variance = block.var(axis=0)
            least = _RESOLUTIONS**2 if name == "motion" else 0.1 * np.median(variance) + 1e-8
            spreads[name] = np.sqrt(variance + least)
        return cls({name: block.mean(axis=0) for name, block in blocks.items()}, spreads)

    def standardise(self, blocks: Blocks) -> dict[str, np.ndarray]:
        return {
            name: (blocks[name] - self.centres[name]) / self.spreads[name] for name in self.centres
        }

    def distances(self, blocks: Blocks) -> dict[str, np.ndarray]:
        """How far each video lies from the centre, block by block, in spreads."""
        return {name: np.sqrt((z**2).mean(axis=1)) for name, z in self.standardise(blocks).items()}


_RESOLUTIONS = np.array([descriptor.resolution for descriptor in DESCRIPTORS.values()])
