"""`surg check`: how a study was understood, and everything that is wrong with it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surg.cache.store import Cache
from surg.errors import Problem, plain_os_error, some
from surg.study import open_study
from surg.study.model import Study
from surg.study.opening import absolute
from surg.study.summary import describe


def load(folder: str | Path = ".") -> tuple[Study, Cache]:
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


@dataclass(frozen=True)
class Check:
    study: Study
    videos: int  # on disk, or labelled and cached
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        ratings = self.study.ratings
        targets = ratings.targets if ratings else {}
        return {
            "videos": self.videos,
            "dimensions": list(ratings.dimensions) if ratings else [],
            "targets": {
                video: [None if np.isnan(score) else float(score) for score in scores]
                for video, scores in targets.items()
            },
            "problems": [problem.message for problem in self.problems if not problem.notice],
            "notices": [problem.message for problem in self.problems if problem.notice],
            "kind": self.study.kind,
            "scale": list(ratings.scale) if ratings else None,
            "trainees": ratings.trainees if ratings else {},
        }

    def __str__(self) -> str:
        errors = sum(not problem.notice for problem in self.problems)
        verdict = f"Errors to mend: {errors}" if errors else "Nothing to mend."
        return "\n".join([*describe(self.study), verdict])


def check_study(folder: str | Path = ".") -> Check:
    """Read a study as every command would, and list all its problems at once. Loads no model."""
    study, cache = load(folder)
    labelled = (
        study.labels.videos if study.labels else study.ratings.targets if study.ratings else {}
    )
    videos = study.videos.keys() | (labelled.keys() & cache.index.keys())
    problems = [*study_problems(study, cache), *_file_problems(study, cache)]
    if not videos:
        remedy = "Put them there, or point the study at them with `surg init --data PATH`."
        problems.insert(0, Problem(f"There are no videos in {study.root / 'videos'}. {remedy}"))
    return Check(study, len(videos), problems)


def _file_problems(study: Study, cache: Cache) -> Iterator[Problem]:
    """Empty files and copies. Only files of equal size are read."""
    by_size = defaultdict(list)
    for video in study.videos.values():
        try:
            sizes = [file.stat().st_size for file in video.files]
        except OSError as error:
            yield Problem(plain_os_error(error))
            continue
        if 0 in sizes:
            yield Problem(f"{video.files[sizes.index(0)]} is empty. Copy it again, or remove it.")
        else:
            by_size[sum(sizes)].append(video)
    by_content = defaultdict(list)
    for video in (video for alike in by_size.values() if len(alike) > 1 for video in alike):
        try:
            by_content[cache.identify(video)["content"]].append(video.id)
        except OSError as error:
            yield Problem(plain_os_error(error))
    for copies in by_content.values():
        if len(copies) > 1:
            message = f"Identical copies of one video, which splits keep together: {some(copies)}."
            yield Problem(message, notice=True)
