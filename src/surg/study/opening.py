"""Reading a study folder."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from surg.errors import Problem, SurgError, some
from surg.study.model import Study
from surg.study.names import VideoNames
from surg.study.rating_sheet import load_ratings
from surg.study.settings import FILE_NAME, Settings, load_settings
from surg.study.videos import find_files
from surg.study.workflow.loading import load_labels


def absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 - links stay links


def open_study(folder: str | Path = ".", cached: Mapping[str, Any] | None = None) -> Study:
    """Read a study's settings, videos and labels. Faults in the data go in its `problems`.

    `cached` is the cache's index, whose videos need not be on disk; `load_study` passes it.
    """
    root = absolute(folder)
    if not root.is_dir():
        raise SurgError(f"There is no study folder {root}. Check the path, or run `surg init`.")
    return read_study(root, load_settings(root), cached or {})


def read_study(root: Path, settings: Settings, cached: Mapping[str, Any]) -> Study:
    if loaded := load_labels(root, settings, cached):
        videos, labels, problems = loaded
        study = Study(root, settings, "workflow", videos, labels=labels, problems=tuple(problems))
        return _with_views(study, cached)
    found = find_files(root, settings)
    ratings, problems = load_ratings(root, settings, found, cached)
    problems = found.problems + problems
    if ratings and (unrated := sorted(found.videos.keys() - ratings.targets.keys())):
        problems.append(Problem(f"Not rated, so not trained on: {some(unrated)}.", notice=True))
    study = Study(root, settings, "skill", found.videos, ratings, problems=tuple(problems))
    return _with_views(study, cached)


def _with_views(study: Study, cached: Mapping[str, Any]) -> Study:
    """Give each video its crop and trim."""
    default = study.settings.video
    if not (default.crop or default.trim or default.clips):
        return study
    names = VideoNames(study.videos, cached)
    views, problems = {}, list(study.problems)
    for name, view in default.clips.items():
        try:
            views[names.find(name)] = view
        except SurgError as error:
            place = f"{study.root / FILE_NAME}, [video.clips]"
            problems.append(Problem(f"{place}: {error} Mend or remove that entry."))
    videos = {}
    for name, video in study.videos.items():
        view = views.get(name, default)
        trim = view.trim or default.trim
        videos[name] = replace(video, crop=view.crop or default.crop, trim=trim)
    return replace(study, videos=videos, problems=tuple(problems))
