"""The videos that someone asks to have scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from surg.cache import Cache, Entry
from surg.errors import Problem, raise_errors
from surg.files import digest_files
from surg.runs.view import Framing, limits_of, views_by_video
from surg.study.model import Study
from surg.study.opening import absolute
from surg.study.parts import PartFinder
from surg.study.settings import Settings
from surg.study.videos import find_files
from surg.video import WHOLE, Video


def find_videos(
    paths: Sequence[Path], study: Study, fps: float
) -> tuple[list[Video], list[Problem]]:
    """The videos at `paths`, in order. Any part of a recording stands for all of it."""
    paths = [absolute(path) for path in paths]
    there = [path for path in paths if path.exists()]
    finder = PartFinder(study.views[WHOLE], study.settings.video.parts)
    first_parts = [finder.parts_with(path)[0] for path in there if path.is_file()]
    given = {path.resolve() for path in there}
    places = [*there, *(part for part in first_parts if part.resolve() not in given)]
    with TemporaryDirectory() as empty:
        settings = Settings.model_validate({"data": places, "video": {"fps": fps}})
        found = find_files(Path(empty), settings)
    stream_fps = study.settings.video.stream_fps  # `fps` may be no more than the default
    recordings = [
        replace(video, stream_fps=None).at_rate(stream_fps)
        for video in finder.joined(found.videos.values())
    ]
    videos: dict[str, Video] = {}
    problems = [*found.problems, *finder.problems]
    for path in paths:
        inside = {video.id: video for video in recordings if _lies_at(video, path)}
        if not inside:
            fault = "holds no video" if path in there else "does not exist"
            problems.append(Problem(f"{path} {fault}. Check its name."))
        videos |= inside
    if not videos:
        raise_errors(problems or [Problem("Name at least one video.")])
    return list(videos.values()), problems


def _lies_at(video: Video, path: Path) -> bool:
    if len(video.parts) < 2:
        return video.path.is_relative_to(path)
    # A study's own parts may be reached through a link.
    return any(
        part.is_relative_to(path) or part.resolve().is_relative_to(path.resolve())
        for part in video.parts
    )


def framed(
    videos: Sequence[Video],
    framing: Framing,
    study: Study,
    cache: Cache,
    entries: Mapping[str, Entry],
) -> list[Video]:
    """Cropped and trimmed as the model's training videos were, whose features are `entries`.

    A video keeps a view of its own: one that it was learned with, or that `[video.clips]` gives.
    """
    usual: dict[str, Any] = {"crop": framing.crop, "trim": framing.trim}
    by_content = {}
    for video_id, entry in entries.items():
        if (view := {name: limits_of(entry, name) for name in usual}) != usual:
            by_content[cache.identities[video_id]["content"]] = view
    by_path = {
        study.videos[video_id].path.resolve(): view.model_dump(exclude_none=True)
        for video_id, view in views_by_video(study).items()
        if video_id in study.videos
    }

    def view_of(video: Video) -> dict[str, Any]:
        learned = by_content.get(digest_files(video.files), {}) if by_content else {}
        return usual | by_path.get(video.path.resolve(), {}) | learned

    return [replace(video, **view_of(video)) for video in videos]


def framing_warnings(framing: Framing, study: Study) -> list[str]:
    warnings = []
    for name in ("crop", "trim"):
        learned, today = getattr(framing, name), getattr(study.settings.video, name)
        used = f"the {name} {list(learned)}" if learned else f"no {name}"
        if name in framing.mixed:
            warnings.append(
                f"The training videos differ in their {name}. New videos get {used}. To make them "
                "alike, bring all the videos back, and run `surg run`."
            )
        elif today and today != learned:
            warnings.append(
                f"The {name} in surg.toml was not used: the model learned from videos with {used}."
            )
    return warnings
