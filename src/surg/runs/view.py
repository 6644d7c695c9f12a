"""How the videos behind a model were cropped and trimmed. The cache knows; surg.toml may not."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from surg.cache import Entry
from surg.errors import SurgError
from surg.study.model import Study
from surg.study.names import VideoNames
from surg.study.settings.video import View
from surg.study.videos import VIDEO_SUFFIXES

Limits = tuple[float, ...] | None  # a crop or a trim


@dataclass(frozen=True)
class Framing:
    """What a new video gets."""

    crop: Limits
    trim: Limits
    fps: float  # of folders of numbered frames
    mixed: tuple[str, ...] = ()  # "crop" or "trim", where the training videos differ in it


def framing_of(study: Study, entries: Mapping[str, Entry]) -> Framing:
    """What most `entries` were made with, apart from videos that have a view of their own."""
    exceptions = views_by_video(study, entries)
    chosen, mixed = {}, []
    for name in ("crop", "trim"):
        found = Counter(
            limits
            for video, entry in entries.items()
            if not _is_exception(limits := limits_of(entry, name), exceptions.get(video), name)
        )
        chosen[name] = _commonest(found, getattr(study.settings.video, name))
        if len(found) > 1:
            mixed.append(name)
    fps = _picture_rate(entries.values()) or study.settings.video.fps
    return Framing(chosen["crop"], chosen["trim"], fps, tuple(mixed))


def limits_of(entry: Entry, name: str) -> Limits:
    stored = entry.attrs.get(name)
    return stored and tuple(math.inf if limit is None else limit for limit in stored)


def views_by_video(study: Study, cached: Iterable[str] = ()) -> dict[str, View]:
    """The entries of `[video.clips]`, by video id."""
    if not study.settings.video.clips:
        return {}
    names, views = VideoNames(study.videos, cached), {}
    for name, view in study.settings.video.clips.items():
        with suppress(SurgError):  # `surg check` names it
            views[names.find(name)] = view
    return views


def _is_exception(limits: Limits, view: View | None, name: str) -> bool:
    return limits is not None and view is not None and getattr(view, name) == limits


def _commonest(found: Counter[Limits], today: Limits) -> Limits:
    """Without a majority, today's setting if any video was made with it, or else none."""
    for limits, count in found.items():
        if 2 * count > found.total():
            return limits
    return today if today in found or not found else None


def _picture_rate(entries: Iterable[Entry]) -> float | None:
    for entry in entries:
        name: Any = entry.attrs.get("file")
        if name and PurePath(name).suffix.lower() not in VIDEO_SUFFIXES:
            index, times = entry.read("index"), entry.read("times")
            if times[-1] > times[0]:
                return round(float((index[-1] - index[0]) / (times[-1] - times[0])), 6)
    return None
