"""What a skill head learns from: the rated videos, row by row."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surg.cache import Cache
from surg.errors import SurgError, some
from surg.study.model import NO_COMMENT, Ratings, Study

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
        return trainee_groups(self.ratings, self.ids)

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

    def using(self, backbone: str, sampler: str | None) -> "Examples":
        """The same videos with one feature set, which must hold them all."""
        features = self.cache.features(backbone, sampler)
        if missing := [video for video in self.ids if video not in features]:
            made = self.cache.named("features", backbone, sampler)
            command = f"surg extract --backbone {made['backbone']} --sampler {made['sampler']}"
            command += f" --weights {made['weights']}" if made["weights"] else ""
            command += f" --name {backbone}" if backbone != made["backbone"] else ""
            command += " --exact" if made["exact"] else ""
            raise SurgError(
                f"Nothing was trained on {backbone} ({sampler}): it lacks {len(missing)} of the "
                f"{len(self.ids)} videos ({some(missing)}). Run `{command}`."
            )
        return replace(self, backbone=backbone, sampler=sampler)


def trainee_groups(ratings: Ratings, videos: Iterable[str]) -> np.ndarray:
    """Each video's trainee, numbered from 0. Where none are named, each video stands alone."""
    return np.unique([ratings.trainees.get(v, v) for v in videos], return_inverse=True)[1]


def require_ratings(study: Study) -> Ratings:
    if not study.ratings or not study.ratings.targets:
        raise SurgError(
            f"{study.root} has no scores. Fill in its rating sheet; `surg init` writes a blank one."
        )
    return study.ratings


def load_examples(
    study: Study, cache: Cache, backbone: str | None = None, sampler: str | None = None
) -> Examples:
    """The rated videos that any feature set holds, so that all models see the same ones."""
    ratings = require_ratings(study)
    durations: dict[str, float] = {}
    for name in cache.listed():
        entries = cache.features(*name).entries
        for video in (entries.keys() & ratings.targets) - durations.keys():
            durations[video] = entries[video].attrs["duration"]
    if not durations:
        raise SurgError(f"No rated video has features in {cache.path}. Run `surg extract` first.")
    ids = tuple(sorted(durations))
    examples = Examples(ids, ratings, cache, np.array([durations[video] for video in ids]))
    return examples.using(backbone, sampler) if backbone else examples
