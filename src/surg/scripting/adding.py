"""Puts features that were made elsewhere into a study's cache."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from surg.cache import Cache
from surg.cache.store import name_title
from surg.errors import Problem, Result, SurgError, require_known, some
from surg.files import digest, writing_in
from surg.scripting.placing import Placer
from surg.study.model import Study
from surg.study.settings.workflow import MAX_RATE
from surg.video import LABELLED, SAMPLERS, TIMELINE, WHOLE, view_of
from surg.workspace import load_study

Shape = tuple[int, ...]


@dataclass(frozen=True)
class AddedFeatures(Result):
    name: str
    sampler: str
    videos: int
    problems: list[Problem] = field(default_factory=list)

    def text(self) -> str:
        title = name_title(self.name, self.sampler)
        return f"{title}: {self.videos} videos added. Next: surg train-heads --backbone {self.name}"


def add_features(
    folder: Path,
    name: str,
    features: Mapping[str, Any],
    sampler: str | None,
    rate: float | None,
    durations: Mapping[str, float],
    fps: float | None,
) -> AddedFeatures:
    """See `StudyCache.add_features`. The arrays are read twice, and never held all at once."""
    _require_sound_options(name, features, sampler, rate, durations, fps)
    shapes, checksum = _survey(features)
    with _with_videos(folder, list(features)) as (study, cache):
        if any(own == name and not cache.is_added(own, of) for own, of in cache.listed()):
            raise SurgError(f"'{name}' names features that surg extracted. Choose another name.")
        counts = {video: shape[0] for video, shape in shapes.items()}
        placer = Placer(study, cache, counts, rate, durations, fps)
        sampler = sampler or placer.fitting_sampler()
        places = {video: placer.place(sampler, video) for video in features}
        settings = {
            "added": digest([checksum, [place.times.tolist() for place in places.values()]])
        }
        settings |= {"sampler": sampler, **placer.settings(sampler)}

        study, cache = placer.opened_for(sampler)
        target = cache.set_for("features", f"{name}-{sampler}", settings)
        with writing_in(cache.path):
            for video, place in places.items():
                key = _key(study, cache, video, sampler)
                if not target.get(key, video):  # it is there if these very features were added
                    with target.write(key, video, place.attrs) as draft:
                        values = _array(video, features[video])
                        draft.append(index=place.index, times=place.times, features=values)
            # Last, so that a kill leaves the name with all its earlier features.
            cache.name(target, name, sampler, backbone=name, weights=None, exact=False, added=True)

    problems = []
    needed = study.videos_for("skill" if sampler in SAMPLERS else "workflow")
    if lacking := sorted(needed - features.keys()):
        message = f"'{name}' lacks {some(lacking)}. Add all the videos in one call."
        problems.append(Problem(message))
    return AddedFeatures(name, sampler, len(features), problems)


def _require_sound_options(
    name: str,
    features: Mapping[str, Any],
    sampler: str | None,
    rate: float | None,
    durations: Mapping[str, float],
    fps: float | None,
) -> None:
    if not name.strip() or not name.isprintable() or "/" in name:
        raise SurgError(f"{name!r} cannot name features. Give a word without a slash.")
    if not features or not all(isinstance(video, str) for video in features):
        raise SurgError(
            "Give the features as a mapping from each video's id, as text, to an array."
        )
    require_known("sampler", [sampler] if sampler else [], ("uniform", LABELLED, TIMELINE))
    if rate is not None and (sampler not in (None, TIMELINE) or not 0 < rate <= MAX_RATE):
        raise SurgError(f"`rate` is a timeline's steps a second, above 0 and up to {MAX_RATE}.")
    if not all(0 < number < np.inf for number in [*durations.values(), 1 if fps is None else fps]):
        raise SurgError("`durations` and `fps` must be numbers above 0.")


def _survey(features: Mapping[str, Any]) -> tuple[dict[str, Shape], str]:
    """Each array's shape, and a checksum of them all."""
    shapes: dict[str, Shape] = {}
    checksum = xxhash.xxh3_128()
    for video in sorted(features):
        array = _array(video, features[video])
        first = next(iter(shapes), video)
        shapes[video] = array.shape
        if array.shape[1:] != shapes[first][1:]:
            raise SurgError(
                f"The features of {first} are {shapes[first]}, and those of {video} are "
                f"{array.shape}. Each array must be (rows, width), with one width for all."
            )
        checksum.update(f"{video} {array.shape}".encode())
        checksum.update(array.data)
    return shapes, checksum.hexdigest()


def _array(video: str, given: Any) -> np.ndarray:
    try:
        values = given.detach().float().cpu().numpy() if hasattr(given, "detach") else given
        with np.errstate(over="ignore"):
            array = np.asarray(values, np.float32, order="C")
    except TypeError, ValueError:
        raise SurgError(f"The features of {video} are not an array of numbers.") from None
    if not 1 <= array.ndim <= 3 or not array.size:
        raise SurgError(f"The features of {video} are {array.shape}, and not (rows, width).")
    if not np.isfinite(array).all():
        raise SurgError(f"The features of {video} hold NaN or infinity. Mend or leave out those.")
    return np.atleast_2d(array)


@contextmanager
def _with_videos(folder: Path, videos: list[str]) -> Iterator[tuple[Study, Cache]]:
    """The study, in which a video that only its sheets know counts as cached unless this fails."""
    study, cache = load_study(folder)
    known = {*study.videos, *study.views[WHOLE], *cache.index}
    absent = [video for video in videos if video not in known]
    cache.create()
    try:
        for video in absent:
            cache.index.put(video, dict.fromkeys(("content", "key"), digest(["added", video])))
        if absent:
            study, cache = load_study(folder)
        listed = {*study.labelled, *(study.ratings.listed if study.ratings else ())}
        if strangers := [video for video in absent if video not in listed]:
            ids = sorted((known | listed) - set(strangers))
            hint = f" Its ids are: {some(ids, 5)}." if ids else " `surg check` says what it lacks."
            raise SurgError(f"The study has no video {some(strangers)}.{hint}")
        yield study, cache
    except BaseException:
        for video in absent:
            cache.index.drop(video)
        raise


def _key(study: Study, cache: Cache, video: str, sampler: str) -> str:
    """Of the video's entry. The index learns of the video, so that it may leave the disk."""
    view = view_of(sampler)
    if video in study.videos or video in study.views[WHOLE]:
        cache.index.put(video, cache.identify_views(video, cache.views_in_use() | {view}))
    elif sampler == LABELLED and study.labels and "numbers" not in cache.index[video]:
        numbers = study.labels.videos[video].numbers.tolist()
        cache.index.put(video, cache.index[video] | {"numbers": digest(numbers)})
    return cache.keys_of(view)[video]
