"""The videos that someone asks to have scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from surg.errors import Problem, raise_errors
from surg.study.model import Study
from surg.study.opening import absolute
from surg.study.settings import Settings
from surg.study.videos import find_files
from surg.video import Video


def find_videos(
    paths: Sequence[Path], study: Study, view: Mapping[str, Any]
) -> tuple[list[Video], list[Problem]]:
    """The videos at `paths`, in order, under `view`. The study's own keep their crop and trim."""
    paths = [absolute(path) for path in paths]
    there = [path for path in paths if path.exists()]
    with TemporaryDirectory() as empty:
        settings = Settings.model_validate({"data": there, "video": {"fps": view["fps"]}})
        found = find_files(Path(empty), settings)
    own = {video.path.resolve(): video for video in study.videos.values()}
    videos, problems = {}, found.problems
    for path in paths:
        inside = [video for video in found.videos.values() if video.path.is_relative_to(path)]
        if not inside:
            fault = "holds no video" if path in there else "does not exist"
            problems.append(Problem(f"{path} {fault}. Check its name."))
        for video in inside:
            known = own.get(video.path.resolve())
            crop, trim = (known.crop, known.trim) if known else (view["crop"], view["trim"])
            videos[video.id] = replace(video, crop=crop and tuple(crop), trim=trim and tuple(trim))
    if not videos:
        raise_errors(problems or [Problem("Name at least one video.")])
    return list(videos.values()), problems
