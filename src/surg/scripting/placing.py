"""Where in their videos the rows of added features lie."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surg.cache import Cache, Entry
from surg.cache.entry import Json
from surg.errors import SurgError
from surg.extract.lengths import frames_of
from surg.study.model import Study
from surg.video import CLIP_FRAMES, LABELLED, TIMELINE, WHOLE
from surg.workspace import load_study

SLACK = 0.02  # of a video's length, by which its timeline may miss it, beside two steps


@dataclass(frozen=True)
class Place:
    """What an extracted entry holds beside its features."""

    index: np.ndarray
    times: np.ndarray
    attrs: Json


@dataclass(frozen=True)
class Length:
    seconds: float | None
    fps: float | None
    first_frame: int = 0


@dataclass(frozen=True)
class Placer:
    study: Study
    cache: Cache
    counts: Mapping[str, int]  # each video's number of rows
    # As the user gave them.
    rate: float | None
    durations: Mapping[str, float]
    fps: float | None

    def fitting_sampler(self) -> str:
        """Where it fits none, the likeliest, which then says what is wrong."""
        if self.rate or self._twin:
            return TIMELINE
        if not self.study.labels:
            return "uniform"
        frames = self.study.labels.videos
        are_frames = all(
            v in frames and len(frames[v].numbers) == n for v, n in self.counts.items()
        )
        are_clips = self.study.ratings and len(set(self.counts.values())) == 1
        return "uniform" if are_clips and not are_frames else LABELLED

    def opened_for(self, sampler: str) -> tuple[Study, Cache]:
        return self._at_own_rate if sampler == LABELLED else (self.study, self.cache)

    def settings(self, sampler: str) -> Json:
        if sampler != TIMELINE:
            return {}
        return {TIMELINE: {"rate": self.rate or self.cache.timeline_rates()[str(self._twin)]}}

    def place(self, sampler: str, video: str) -> Place:
        place = {LABELLED: self._of_frames, TIMELINE: self._of_steps}.get(sampler, self._of_clip)
        index, times, attrs = place(video)
        attrs = {"video": video, "file": None, "crop": None, "trim": None} | attrs
        return Place(index.astype(np.int64), times.astype(np.float64), attrs)

    def _of_clip(self, video: str) -> tuple[np.ndarray, np.ndarray, Json]:
        first, count = next(iter(self.counts.items()))
        if self.counts[video] != count:
            raise SurgError(
                f"{first} has {count} rows of features, and {video} has {self.counts[video]}. "
                "Skill heads need the same number for each video. For a timeline, give `rate`."
            )
        # The baselines' durations must not change with the set that they are read from.
        clips = [
            entries[video]
            for is_added, entries in self._clips
            if video in entries and not (is_added and video in self.durations)
        ]
        seconds = clips[0].attrs["duration"] if clips else self._length(video).seconds
        if not seconds:
            raise SurgError(f"{video} is not on disk, so give its seconds in `durations`.")
        trim = clips[0].attrs.get("trim") if clips else None
        times = (trim[0] if trim else 0) + np.linspace(0, seconds, CLIP_FRAMES)
        attrs = {"duration": seconds, "trim": trim, "fallback": False}
        return np.arange(CLIP_FRAMES), times, attrs

    def _of_frames(self, video: str) -> tuple[np.ndarray, np.ndarray, Json]:
        labels = self._at_own_rate[0].labels
        frames = labels.videos.get(video) if labels else None
        if (wanted := len(frames.numbers) if frames else 0) != self.counts[video]:
            raise SurgError(
                f"{video} has {wanted} labelled frames, and {self.counts[video]} rows of features. "
                "Give a row for each of them, or a timeline with its `rate`."
            )
        assert frames
        return frames.numbers, frames.numbers / (frames.rate or self._fps(video)), {}

    def _of_steps(self, video: str) -> tuple[np.ndarray, np.ndarray, Json]:
        if self._twin and not self.rate:
            entry = self._timelines[self._twin][video]
            attrs = {key: entry.attrs[key] for key in ("trim", "duration", "last_frame")}
            return entry.read("index"), entry.read("times"), attrs
        if not self.rate:
            raise SurgError("A timeline needs `rate`, its number of steps a second.")
        count, length = self.counts[video], self._length(video)
        seconds = length.seconds or count / self.rate
        if abs(count / self.rate - seconds) > 2 / self.rate + SLACK * seconds:
            raise SurgError(
                f"{video} lasts {seconds:.1f} s, but its {count} rows at {self.rate:g} a second "
                f"cover {count / self.rate:.1f} s. Check `rate`, and give rows for the whole video."
            )
        frames = self.study.labels.videos.get(video) if self.study.labels else None
        fps = self._fps(video) if frames and not frames.rate else length.fps or self.rate
        times = np.arange(count) / self.rate
        index = length.first_frame + np.floor((times * fps).round(6))
        last_frame = length.first_frame + round(seconds * fps) - 1
        return index, times, {"duration": seconds, "last_frame": last_frame}

    def _fps(self, video: str) -> float:
        if not (fps := self._length(video).fps):
            raise SurgError(f"{video} is not on disk and its labels count frames, so give `fps`.")
        return fps

    def _length(self, video: str) -> Length:
        footage = self.study.views[WHOLE].get(video) or self.study.videos.get(video)
        if not footage:
            return Length(self.durations.get(video), self.fps)
        frames, fps = frames_of(footage)
        return Length(len(frames) / fps, fps, frames.start)

    @cached_property
    def _at_own_rate(self) -> tuple[Study, Cache]:
        """Features of labelled frames hold the labels to the rate in surg.toml."""
        return load_study(self.study.root, follow_timelines=False)

    @cached_property
    def _clips(self) -> list[tuple[bool, dict[str, Entry]]]:
        cache = self.cache
        return [(cache.is_added(*of), cache.features(*of).entries) for of in cache.clip_features()]

    @cached_property
    def _timelines(self) -> dict[str, dict[str, Entry]]:
        backbones = self.cache.timeline_rates()
        return {name: self.cache.features(name, TIMELINE).entries for name in backbones}

    @cached_property
    def _twin(self) -> str | None:
        """A backbone whose timelines have just as many steps, and so lend their times."""
        for name, entries in self._timelines.items():
            steps = {video: entry.shape("features")[0] for video, entry in entries.items()}
            if self.counts.items() <= steps.items():
                return name
        return None
