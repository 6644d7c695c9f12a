"""Opening a study together with its cache."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from surg.cache.dropouts import cached_dropouts
from surg.cache.store import Cache, in_view
from surg.errors import Problem, some
from surg.files import digest
from surg.study import open_study
from surg.study.model import Study
from surg.study.opening import absolute
from surg.study.workflow.extents import Length, doubts
from surg.study.workflow.reading import Extracted
from surg.video import LABELLED, TIMELINE


def load_study(folder: str | Path = ".", *, follow_timelines: bool = True) -> tuple[Study, Cache]:
    """A study and its cache, which need not exist yet. Cached videos need not be on disk.

    Labels by time are taken at the rate of the cached timelines, unless there are features of the
    labelled frames, which hold them to the rate in surg.toml.
    """
    recorded = Cache(absolute(folder) / "cache")
    study = open_study(folder, recorded.index, _extracted(recorded, follow_timelines))
    cache = Cache(study.cache_dir, study.videos.values(), study.views)
    cache.index, cache.names = recorded.index, recorded.names  # read once
    for video, frames in study.labels.videos.items() if study.labels else ():
        if video not in study.videos:
            extracted = in_view(cache.index[video], LABELLED).get("numbers")
            if extracted not in (None, digest(frames.numbers.tolist())):
                cache.relabelled.add(video)
    return replace(study, problems=(*study.problems, *_doubts(study, cache))), cache


def load_for_runs(folder: str | Path) -> tuple[Study, Cache]:
    """The same, less the labels within dropouts: there is no picture to train or test on."""
    study, cache = load_study(folder)
    if not study.labels:
        return study, cache
    videos = dict(study.labels.videos)
    for video, dropouts in cached_dropouts(cache, videos).items():
        videos[video] = videos[video].without(dropouts)
        if not len(videos[video].numbers):
            del videos[video]
    return replace(study, labels=replace(study.labels, videos=videos)), cache


def _extracted(cache: Cache, follow_timelines: bool) -> Extracted:
    recorded = {v: in_view(record, LABELLED).get("numbers") for v, record in cache.index.items()}
    numbers = {video: known for video, known in recorded.items() if known != digest(None)}
    rates = cache.timeline_rates()
    for backbone in rates:
        numbers |= dict.fromkeys(cache.features(backbone, TIMELINE))
    is_free = follow_timelines and all(sampler != LABELLED for _, sampler in cache.listed())
    return Extracted(numbers, max(rates.values(), default=None) if is_free else None)


def _doubts(study: Study, cache: Cache) -> list[Problem]:
    """Times that may have been misread. A timeline knows its video's length without a decoder."""
    extents = study.labels.extents if study.labels else {}
    unclear = [video for video, extent in extents.items() if extent.other_reading]
    lengths = {}
    for backbone in cache.timeline_rates() if unclear else ():
        timelines = cache.features(backbone, TIMELINE).entries
        for video in filter(timelines.__contains__, unclear):
            attrs = timelines[video].attrs
            start = attrs["trim"][0] if attrs["trim"] else 0
            lengths[video] = Length(start + attrs["duration"], attrs["last_frame"] + 1)
    return doubts(extents, lengths)


def study_problems(study: Study, cache: Cache) -> list[Problem]:
    """The study's problems, and a notice of the rated videos that only the cache still has."""
    rated = study.ratings.targets if study.ratings else {}
    gone = [video for video in rated if video not in study.videos and video in cache.index]
    notice = Problem(f"Not on disk, so taken from the cache: {some(gone)}.", notice=True)
    return [*study.problems, *_misfit_spans(study, cache), *([notice] if gone else [])]


def _misfit_spans(study: Study, cache: Cache) -> Iterator[Problem]:
    """A sheet's `start` or `end` that would leave next to nothing of an extracted video."""
    if not study.ratings or not study.ratings.spans or not cache.listed("motion"):
        return
    entries = cache.output("motion").entries
    for video, (start, end) in study.ratings.spans.items():
        if video not in entries or video in study.ratings.unfinished:
            continue
        first = (entries[video].attrs.get("trim") or [0])[0]
        last = first + entries[video].attrs["duration"]
        # Minutes that were taken for seconds end within a sixtieth of the video.
        is_early = end is not None and end <= max(first, last / 50)
        if is_early or (start or 0) >= last:
            fault = f"an end at {end:g} s" if is_early else f"a start at {start:g} s"
            yield Problem(
                f"The rating sheet gives {video} {fault}, but the video runs from {first:.0f} to "
                f"{last:.0f} s. Type the time in seconds, such as 95, or leave it blank."
            )
