"""What a head reads of some videos, in training and in prediction alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from surg.cache import Arrays, Cache, Entry
from surg.errors import SurgError, some
from surg.files import digest
from surg.runs.fingerprints import TEXT_ENCODER, cached_durations
from surg.study.model import NO_COMMENT, Labels, Ratings
from surg.video import LABELLED, SIZE

Source = Callable[[np.ndarray], np.ndarray]  # rows -> their features or pixels


@dataclass(frozen=True)
class Steps:
    """All of one video's cached steps. Those that are not `scored` are context, and have no label.

    Under the `labelled` sampler, the labelled frames are the only steps.
    """

    features: np.ndarray  # float32 (steps, width). Shared: do not change it
    times: np.ndarray  # (steps,) seconds. An output's first row is at a timeline's first step
    scored: np.ndarray  # the step of each of the video's rows, in order. In prediction, every step


@dataclass(frozen=True)
class Inputs:
    """Everything comes in the order of `videos`, and is read from the cache on first use.

    A head gets only what is in its `reads`, so that a run's key covers all that it depends on:

    features   a backbone's: `tokens` for skill; `frames` and `times`, or `steps`, for workflow
    pixels     `frames` as pictures, with the `encoder` to start from
    comments, durations, trainees, prompts, wording   the properties of those names
    attempts   what the sheet says of them: `spans`, `order` and `vouched`
    motion, or any other cached output                `output(name)`, and `has_output(name)`
    """

    cache: Cache
    videos: Sequence[str]
    reads: Sequence[str] = ()
    backbone: str | None = None
    sampler: str | None = None
    ratings: Ratings | None = None  # for its comments and trainees
    labels: Labels | None = None  # for its prompts
    encoder: Any = None  # an `Encoder`, which only heads on pixels may import
    cache_pixels: Callable[[], Cache] | None = None  # fills the cache, if they may be missing
    scored: Mapping[str, np.ndarray] | None = None  # see `Steps`. None: every step is a row
    _loaded: dict[str, Any] = field(default_factory=dict, repr=False)

    def declaring(self, reads: Sequence[str]) -> Inputs:
        """The same inputs for another head. What is loaded already is shared."""
        return replace(self, reads=reads)

    def of(self, videos: Sequence[str]) -> Inputs:
        return replace(self, videos=videos, _loaded={})

    def derived[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        """Work something out from the inputs once, for all folds and splits."""
        if name not in self._loaded:
            self._loaded[name] = compute()
        return self._loaded[name]

    @property
    def tokens(self) -> np.ndarray:
        """Float32 (videos, tokens, width)."""
        entries = self._features()
        return self.derived("tokens", lambda: np.stack([*map(_rows_of, entries)]))

    @property
    def token_times(self) -> list[np.ndarray]:
        """Each token's seconds. A video encoder's tokens share out the frames."""
        entries, count = self._features(), self.tokens.shape[1]

        def spread(times: np.ndarray) -> np.ndarray:
            return np.interp(np.linspace(0, len(times) - 1, count), np.arange(len(times)), times)

        return self.derived("token times", lambda: [spread(e.read("times")) for e in entries])

    @property
    def frames(self) -> Source:
        """Serves frames by row, counted video after video: as pixels, if the head reads those."""
        if "pixels" in self.reads:
            return self.derived("pixels", self._pixel_source)
        self._require("features")
        return self.derived("frames", self._feature_source)

    @property
    def steps(self) -> dict[str, Steps]:
        """By video. A head that reads these still gives scores by row: `logits[steps.scored]`."""
        entries = self._features()

        def read() -> dict[str, Steps]:
            steps, start = {}, 0
            for video, entry in zip(self.videos, entries, strict=True):
                times = entry.read("times")
                scored = self.scored[video] if self.scored else np.arange(len(times))
                steps[video] = Steps(self._all_steps()[start : start + len(times)], times, scored)
                start += len(times)
            return steps

        return self.derived("steps", read)

    @property
    def frame_counts(self) -> list[int]:
        """Each video's number of rows."""
        if self.scored:
            return [len(self.scored[video]) for video in self.videos]
        array = "pixels" if "pixels" in self.reads else "features"
        entries = self._pixels() if array == "pixels" else self._features()
        return [entry.shape(array)[0] for entry in entries]

    @property
    def pixel_entries(self) -> dict[str, Entry]:
        self._require("pixels")
        return dict(zip(self.videos, self._pixels(), strict=True))

    @property
    def times(self) -> dict[str, np.ndarray]:
        """By video: the seconds of its rows."""
        return {video: steps.times[steps.scored] for video, steps in self.steps.items()}

    @property
    def frame_numbers(self) -> list[np.ndarray]:
        """For each video: which of its frames each of its `steps` shows."""
        return [entry.read("index") for entry in self._features()]

    @property
    def durations(self) -> np.ndarray:
        """Seconds."""
        self._require("durations")
        seconds = self.derived("durations", lambda: cached_durations(self.cache, self.videos))
        return np.array([seconds[video] for video in self.videos])

    @property
    def trainees(self) -> np.ndarray:
        """See `Ratings.trainee_numbers`."""
        self._require("trainees")
        assert self.ratings
        return self.ratings.trainee_numbers(self.videos)

    @property
    def spans(self) -> list[tuple[float | None, float | None]]:
        """The exercise's start and end in seconds, where the sheet gives them."""
        self._require("attempts")
        given = self.ratings.spans if self.ratings else {}
        return [given.get(video, (None, None)) for video in self.videos]

    @property
    def order(self) -> np.ndarray:
        """How many of the trainee's rated attempts came before each video."""
        self._require("attempts")
        before = self.ratings.rated_before if self.ratings else {}
        return np.array([before.get(video, 0) for video in self.videos])

    @property
    def vouched(self) -> np.ndarray:
        """Does the sheet say that the attempt was finished?"""
        self._require("attempts")
        finished = self.ratings.finished if self.ratings else {}
        return np.array([finished.get(video, False) for video in self.videos])

    @property
    def comments(self) -> list[np.ndarray]:
        """Float32 (comments, width) for each video; one placeholder row where it has none."""
        self._require("comments")
        return self.derived("comments", self._comment_vectors)

    @property
    def wording(self) -> Sequence[str]:
        """Each label's prompt."""
        self._require("wording")
        assert self.labels
        return self.labels.prompts

    @property
    def prompts(self) -> np.ndarray:
        """Float32 (labels, width): the backbone's embedding of each prompt."""
        self._require("prompts")
        assert self.labels and self.backbone
        return self.cache.texts(self.backbone, self.labels.prompts)

    def output(self, name: str) -> list[Entry]:
        """Each video's entry of a cached output, such as "motion"."""
        self._require(name)
        return self.derived(name, lambda: self._entries(name, self.cache.output(name)))

    def has_output(self, name: str) -> bool:
        """Is it cached for every video? A head that can do without an output asks this first."""
        self._require(name)
        if self.sampler == LABELLED or not self.cache.listed(name):
            return False
        return self.cache.output(name).keys() >= set(self.videos)

    def encoded_by(self, encoder: str) -> np.ndarray:
        """In prediction: every frame's features from one of the head's `Details.encoders`."""
        entries = self._entries("features", self.cache.features(encoder_label(encoder)))
        return np.concatenate([entry.read("features") for entry in entries])

    def _require(self, name: str) -> None:
        if name not in self.reads:
            raise LookupError(f"A head that reads '{name}' must list it in its `reads`.")

    def _features(self) -> list[Entry]:
        self._require("features")

        def find() -> list[Entry]:
            return self._entries("features", self.cache.features(str(self.backbone), self.sampler))

        return self.derived("features", find)

    def _all_steps(self) -> np.ndarray:
        entries = self._features()
        return self.derived("all steps", lambda: _in_memory(entries))

    def _pixels(self) -> list[Entry]:
        def find() -> list[Entry]:
            cache = self.cache_pixels() if self.cache_pixels else self.cache
            return self._entries("pixels", cache.frames(LABELLED))

        return self.derived("pixel entries", find)

    def _entries(self, what: str, cached: Arrays) -> list[Entry]:
        if missing := [video for video in self.videos if video not in cached]:
            option = " --keep-frames" if what == "pixels" else ""
            raise SurgError(
                f"The cache lacks the {what} of {some(missing)}. Run `surg extract{option}`."
            )
        return [cached.entries[video] for video in self.videos]

    def _feature_source(self) -> Source:
        features, start, scored = self._all_steps(), 0, []
        for steps in self.steps.values():
            scored.append(start + steps.scored)
            start += len(steps.times)
        step_of_row = np.concatenate(scored)
        return lambda rows: features.take(step_of_row[rows], axis=0)

    def _pixel_source(self) -> Source:
        scored = self.scored or {}
        rows = zip(self.videos, self.frame_counts, strict=True)
        return _from_disk(self._pixels(), [scored.get(v, np.arange(count)) for v, count in rows])

    def _comment_vectors(self) -> list[np.ndarray]:
        assert self.ratings
        said: Mapping[str, list[str]] = self.ratings.comments
        comments = [said.get(video, [NO_COMMENT]) for video in self.videos]
        vectors = self.cache.texts(TEXT_ENCODER, [text for texts in comments for text in texts])
        return np.split(vectors, np.cumsum([len(texts) for texts in comments])[:-1])


def encoder_label(encoder: str) -> str:
    """What prediction calls the features of a trained encoder."""
    return f"trained-{digest(encoder)}"


def _rows_of(entry: Entry) -> np.ndarray:
    """(rows, width), in which a frame's patch tokens lie side by side."""
    features = entry.read("features")
    return features.reshape(len(features), -1)


def _in_memory(entries: Sequence[Entry]) -> np.ndarray:
    counts = [entry.shape("features")[0] for entry in entries]
    features = np.empty((sum(counts), prod(entries[0].shape("features")[1:])), np.float32)
    start = 0
    for entry, count in zip(entries, counts, strict=True):
        features[start : start + count] = _rows_of(entry)
        start += count
    return features


def _from_disk(entries: Sequence[Entry], scored: Sequence[np.ndarray]) -> Source:
    """Checked once, and then read a frame at a time.

    Plain reads keep no file open and no page mapped, so any amount of footage streams.
    """
    for entry in entries:
        entry.map("pixels")  # checks them
    starts, places = np.cumsum([0, *map(len, scored[:-1])]), np.concatenate(scored)

    def read(rows: np.ndarray) -> np.ndarray:
        pixels = np.empty((len(rows), SIZE, SIZE, 3), np.uint8)
        videos = starts.searchsorted(rows, "right") - 1
        for frame, video, at in zip(pixels, videos, places[rows], strict=True):
            frame[:] = entries[video].part("pixels", at, at + 1)[0]
        return pixels

    return read
