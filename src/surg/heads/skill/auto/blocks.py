"""What `auto` sees of a video, in training and in prediction alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surg.heads.inputs import Inputs
from surg.heads.skill.activity import Attempt
from surg.heads.skill.auto.descriptors import DESCRIPTORS, describe

Blocks = Mapping[str, np.ndarray]  # name -> (videos, inputs)


def attempts_of(inputs: Inputs) -> list[Attempt]:
    """Each video without the waiting at either end."""
    entries, spans = inputs.output("motion"), inputs.spans

    def find() -> list[Attempt]:
        videos = map(Attempt.whole, entries)
        return [video.without_waiting(span) for video, span in zip(videos, spans, strict=True)]

    return inputs.derived("attempts", find)


def video_blocks(inputs: Inputs) -> Blocks:
    attempts, tokens, times = attempts_of(inputs), inputs.tokens, inputs.token_times
    return inputs.derived("blocks", lambda: blocks_from(attempts, tokens, times))


def blocks_from(
    attempts: Sequence[Attempt], tokens: np.ndarray, times: Sequence[np.ndarray]
) -> Blocks:
    during = map(_during, attempts, tokens, times, strict=True)
    return _blocks(attempts, during)


def untrimmed_blocks(inputs: Inputs) -> Blocks:
    """As the first version of `auto` saw videos. Its model files still give their scores."""
    return _blocks(map(Attempt.whole, inputs.output("motion")), inputs.tokens)


def _blocks(attempts: Iterable[Attempt], tokens: Iterable[np.ndarray]) -> Blocks:
    motion, appearance = [*map(describe, attempts)], [*map(_appearance, tokens)]
    return {"motion": np.stack(motion), "appearance": np.stack(appearance)}


def _during(attempt: Attempt, tokens: np.ndarray, times: np.ndarray) -> np.ndarray:
    """As many tokens again, spread evenly over those that show the attempt."""
    places = np.arange(len(tokens))
    first, last = np.interp([attempt.start, attempt.end], times, places)
    wanted = np.linspace(first, last, len(tokens))
    return (1 - np.abs(wanted[:, None] - places)).clip(0) @ tokens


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
    def of(cls, blocks: Blocks) -> Norms:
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
