"""Opening a study together with its cache."""

from pathlib import Path

from surg.cache.store import Cache
from surg.errors import Problem, some
from surg.study import open_study
from surg.study.model import Study
from surg.study.opening import absolute


def load_study(folder: str | Path = ".") -> tuple[Study, Cache]:
    """A study and its cache, which need not exist yet. Cached videos need not be on disk."""
    index = Cache(absolute(folder) / "cache").index
    study = open_study(folder, index)
    cache = Cache(study.cache_dir, study.videos.values())
    cache.index = index  # read once
    return study, cache


def study_problems(study: Study, cache: Cache) -> list[Problem]:
    """The study's problems, and a notice of the rated videos that only the cache still has."""
    rated = study.ratings.targets if study.ratings else {}
    gone = [video for video in rated if video not in study.videos and video in cache.index]
    notice = Problem(f"Not on disk, so taken from the cache: {some(gone)}.", notice=True)
    return [*study.problems, *([notice] if gone else [])]
