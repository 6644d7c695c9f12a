"""What a skill head learns from: the rated videos, row by row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surg.cache import Cache
from surg.study.model import NO_COMMENT, Ratings

TEXT_ENCODER = "gpt2"


@dataclass(frozen=True)
class Examples:
    """Every array has a row for each of `ids`, and is read from the cache on first use."""

    ids: tuple[str, ...]
    ratings: Ratings
    cache: Cache
    durations: np.ndarray  # seconds
    backbone: str | None = None  # None for the baselines, as is the sampler
    sampler: str | None = None

    @cached_property
    def targets(self) -> np.ndarray:
        """(videos, dimensions): the mean over raters, NaN where all left it blank."""
        return np.stack([self.ratings.targets[video] for video in self.ids])

    @cached_property
    def trainees(self) -> np.ndarray:
        """A number for each trainee. A video without one counts as a trainee of its own."""
        named = self.ratings.trainees
        names = [f"trainee {named[v]}" if v in named else f"video {v}" for v in self.ids]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def tokens(self) -> np.ndarray:
        """(videos, tokens, width) float32."""
        assert self.backbone
        features = self.cache.features(self.backbone, self.sampler)
        return np.stack([features[video] for video in self.ids])

    @cached_property
    def comments(self) -> list[np.ndarray]:
        """(comments, width) float32 for each video; one placeholder row where it has none."""
        texts = [self.ratings.comments.get(video, [NO_COMMENT]) for video in self.ids]
        vectors = self.cache.texts(TEXT_ENCODER, [text for own in texts for text in own])
        return np.split(vectors, np.cumsum([len(own) for own in texts])[:-1])

    def mean(self, rows: np.ndarray) -> np.ndarray:
        """The mean score of `rows` on each dimension; mid-scale where none of them has one."""
        scores = np.ma.masked_invalid(self.targets[rows])
        return scores.mean(axis=0).filled(np.mean(self.ratings.scale))
