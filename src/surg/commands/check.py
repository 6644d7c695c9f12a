"""`surg check`: how a study was understood, and everything that is wrong with it."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from surg.cache.dropouts import cached_dropouts
from surg.cache.store import Cache
from surg.errors import Problem, Result, SurgError, plain_os_error, some
from surg.extract.decode import probe
from surg.extract.dropouts import dropout_notice
from surg.extract.lengths import video_lengths
from surg.heads.catalogue import Catalogue
from surg.progress import progress
from surg.study.folds import study_folds
from surg.study.model import SKILL_TASK, Kind, Labels, Study
from surg.study.opening import named_videos
from surg.study.parts import likely_parts
from surg.study.splits import TooSmall, group_videos
from surg.study.summary import describe
from surg.study.workflow.extents import low_rate_notices, misfits
from surg.video import WHOLE
from surg.workspace import load_study, study_problems


@dataclass(frozen=True)
class Check(Result):
    study: Study
    videos: int  # on disk, or labelled and cached
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        ratings = self.study.ratings
        tasks = self.study.labels.tasks if self.study.labels else ()
        return {
            "videos": self.videos,
            "dimensions": list(ratings.dimensions) if ratings else [],
            "targets": {
                video: [None if np.isnan(score) else float(score) for score in scores]
                for video, scores in _rated(self.study).items()
            },
            "problems": [problem.message for problem in self.problems if not problem.notice],
            "notices": [problem.message for problem in self.problems if problem.notice],
            "kind": self.study.kind,
            "tasks": [SKILL_TASK] * bool(ratings) + [task.name for task in tasks],
            "scale": list(ratings.scale) if ratings else None,
            "trainees": ratings.trainees if ratings else {},
        }

    def text(self) -> str:
        errors = sum(not problem.notice for problem in self.problems)
        verdict = f"Errors to mend: {errors}" if errors else "Nothing to mend."
        return "\n".join([*describe(self.study), verdict])


def check_study(folder: str | Path = ".") -> Check:
    """Read a study as every command would, and list all its problems at once. Loads no model."""
    study, cache = load_study(folder)
    videos = study.videos.keys() | (cache.index.keys() & study.labelled)
    problems = study_problems(study, cache)
    if not videos and study.kind == "skill":
        remedy = "Put them there, or point the study at them with `surg init --data PATH`."
        problems.insert(0, Problem(f"There are no videos in {study.root / 'videos'}. {remedy}"))
    problems += Catalogue(study).faults()
    unreadable = _unreadable(study, cache)
    problems += unreadable.values()
    on_disk = study.views[WHOLE]
    readable = [video for name, video in on_disk.items() if name not in unreadable]
    problems += likely_parts(readable, named_videos(study), study.settings.video.parts)
    contents = _contents(study, cache, sorted(videos), unreadable.keys())
    unchanged = [v for v in contents if contents[v] == cache.index.get(v, {}).get("content")]
    for video, dropouts in cached_dropouts(cache, unchanged).items():
        problems += dropout_notice(video, dropouts)
    for copies in group_videos(contents, {}):
        if len(copies) > 1:
            message = f"Identical copies of one video, which splits keep together: {some(copies)}."
            problems.append(Problem(message, notice=True))
    if study.labels:
        problems += _label_problems(study, study.labels, cache)
    if study.ratings and all(problem.notice for problem in problems):
        problems += _split_problems(study, "skill", contents)
    if study.labels and study.labels.videos:
        problems += _split_problems(study, "workflow", contents)
    return Check(study, len(videos | on_disk.keys()), list(dict.fromkeys(problems)))


def _rated(study: Study) -> dict[str, np.ndarray]:
    return study.ratings.targets if study.ratings else {}


def _unreadable(study: Study, cache: Cache) -> dict[str, Problem]:
    """Try the header and first frame of each video that has no features yet."""
    feature_sets = [entry_set for entry_set in cache.sets() if entry_set.level == "features"]
    extracted = {key for entry_set in feature_sets for key in entry_set.entries()}
    problems = {}
    with progress("Opening videos", len(study.videos), "video") as advance:
        for name, video in study.videos.items():
            try:
                if name not in cache.index or cache.identify(video)["key"] not in extracted:
                    probe(video)
            except SurgError as error:
                problems[name] = Problem(str(error))
            except OSError as error:
                problems[name] = Problem(plain_os_error(error))
            advance(1)
    return problems


def _label_problems(study: Study, labels: Labels, cache: Cache) -> list[Problem]:
    """Labels that do not fit their videos, or the rate at which they are taken."""
    lengths = video_lengths(study, labels.extents)
    rates = cache.timeline_rates().values()
    on_timelines = bool(rates or study.ratings)
    # Without a timeline, labels by frame number are taken as they stand.
    at_a_rate = {
        video: extent
        for video, extent in labels.extents.items()
        if on_timelines or extent.unit == "second"
    }
    rate = max(rates, default=labels.rate)
    problems = misfits(labels.extents, lengths)
    if all(problem.notice for problem in problems):  # misread times say nothing of the rate
        problems += low_rate_notices(at_a_rate, lengths, rate)
    return problems


def _contents(
    study: Study, cache: Cache, videos: list[str], unreadable: Container[str]
) -> dict[str, str]:
    """What tells copies apart. Of videos that were never cached, only equal-sized ones are read."""
    contents = {name: cache.index.get(name, {}).get("content", name) for name in videos}
    sizes = {
        name: sum(file.stat().st_size for file in video.files)
        for name, video in study.videos.items()
        if name not in unreadable
    }
    videos_of_size = Counter(sizes.values())
    for name, size in sizes.items():
        if videos_of_size[size] > 1 or name in cache.index:
            contents[name] = cache.identify(study.videos[name])["content"]
    return contents


def _split_problems(study: Study, kind: Kind, contents: dict[str, str]) -> list[Problem]:
    """What would stop training. A study that is only too small so far has nothing to mend."""
    try:
        _, _, problems = study_folds(study, kind, None, contents)
    except SurgError as error:
        return [Problem(str(error), notice=isinstance(error, TooSmall))]
    return problems
