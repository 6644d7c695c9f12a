"""What `auto` sees of a video, in training and in prediction alike."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from surg.cache import Entry
from surg.heads.inputs import Inputs
from surg.heads.skill.auto.descriptors import DESCRIPTORS, describe

Blocks = Mapping[str, np.ndarray]  # name -> (videos, inputs)


def video_blocks(inputs: Inputs) -> Blocks:
    entries, tokens = inputs.output("motion"), inputs.tokens

    def compute() -> Blocks:
        motion = np.stack([_motion(entry) for entry in entries])
        return {"motion": motion, "appearance": np.stack([*map(_appearance, tokens)])}

    return inputs.derived("blocks", compute)


def _motion(entry: Entry) -> np.ndarray:
    motion, camera, view = (entry.read(name) for name in ("motion", "camera", "view"))
    return describe(motion, camera, view, entry.attrs["duration"])


def _appearance(tokens: np.ndarray) -> np.ndarray:
    """How the clip looks, then how its end differs from its start: what was made, in any scene."""
    quarter = max(1, len(tokens) // 4)
    change = tokens[-quarter:].mean(axis=0) - tokens[:quarter].mean(axis=0)
    return np.concatenate([tokens.mean(axis=0), change], dtype=float)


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
