"""When in their videos the labelled frames lie."""

from collections.abc import Iterable

import numpy as np

from surg.cache import Cache, Entry
from surg.study.model import Labels
from surg.video import LABELLED, TIMELINE


def frame_seconds(labels: Labels, cache: Cache, videos: Iterable[str]) -> dict[str, np.ndarray]:
    """By video. One whose labels count frames is absent until some of it has been decoded."""
    decoded: dict[str, Entry] = {}
    for backbone, sampler in cache.listed():
        if sampler in (LABELLED, TIMELINE):
            decoded |= cache.features(backbone, sampler).entries
    seconds = {}
    for video in videos:
        frames = labels.videos[video]
        if frames.rate:
            seconds[video] = frames.numbers / frames.rate
        elif video in decoded:
            index, times = decoded[video].read("index"), decoded[video].read("times")
            seconds[video] = np.interp(frames.numbers, index, times)
    return seconds
