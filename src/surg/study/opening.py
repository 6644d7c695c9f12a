"""Reading a study folder."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from surg.errors import Problem, SurgError, some
from surg.study import entered
from surg.study.datasets import find_labelled
from surg.study.model import Ratings, Study
from surg.study.names import VideoNames
from surg.study.parts import join_parts, without_remnants
from surg.study.people import share_people
from surg.study.rating_sheet import load_ratings, rating_files
from surg.study.settings import FILE_NAME, Settings, load_settings
from surg.study.settings.video import View
from surg.study.videos import FoundFiles, find_files
from surg.study.workflow.loading import collect_labels, labels_of
from surg.study.workflow.reading import Extracted
from surg.video import LABELLED, WHOLE, Video


def absolute(path: str | Path) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 - links stay links


def open_study(
    folder: str | Path = ".",
    cached: Mapping[str, Any] | None = None,
    extracted: Extracted | None = None,
) -> Study:
    """Read a study's settings, videos, ratings and labels. Faults in them go in its `problems`.

    `cached` is the cache's index, whose videos need not be on disk, and `extracted` is what the
    cache holds for labels. `load_study` passes both.
    """
    root = absolute(folder)
    if not root.is_dir():
        raise SurgError(f"There is no study folder {root}. Check the path, or run `surg init`.")
    return read_study(root, load_settings(root), cached or {}, extracted)


def read_study(
    root: Path, settings: Settings, cached: Mapping[str, Any], extracted: Extracted | None = None
) -> Study:
    extracted = extracted or Extracted({v: known.get("numbers") for v, known in cached.items()})
    lists = settings.video.parts
    files = without_remnants(_find(root, settings), lists, cached)
    # The sheets say which files are parts, so they are first read with each file as a video.
    study = _read(root, settings, files, cached, extracted)
    own_views, _ = _views(root, settings, files.videos, cached)
    recordings = join_parts(files, lists, {*named_videos(study), *own_views}, cached)
    return study if recordings == files else _read(root, settings, recordings, cached, extracted)


def named_videos(study: Study) -> set[str]:
    """Those of which a sheet says something."""
    return {*study.labelled, *(study.ratings.unfinished if study.ratings else ())}


def _read(
    root: Path,
    settings: Settings,
    found: FoundFiles,
    cached: Mapping[str, Any],
    extracted: Extracted,
) -> Study:
    collector = collect_labels(root, settings, found, cached, extracted)
    if not collector:
        ratings, problems = _ratings(root, settings, found, cached)
        views, unknown = _views(root, settings, found.videos, cached)
        videos = _framed(found.videos, views, settings)
        problems = [*found.problems, *problems, *unknown, *_unread_labels(root, settings, found)]
        by_view = {WHOLE: videos, LABELLED: {}}
        return Study(root, settings, "skill", videos, ratings, None, tuple(problems), by_view)

    sheets = [path for path in found.sheets if path != collector.sheet]
    found = replace(
        found, videos=dict(sorted((found.videos | collector.footage).items())), sheets=sheets
    )
    ratings, problems = None, []
    if rating_files(root, settings, sheets) or (root / entered.FILE_NAME).exists():
        ratings, problems = _ratings(root, settings, found, cached)
    elif settings.workflow.tasks and collector.sheet and sheets:
        message = (
            f"Not read: {some([path.name for path in sheets])}. If one holds ratings, name it "
            "with `file` under [ratings] in surg.toml."
        )
        problems.append(Problem(message, notice=True))
    problems += _unread_labels(root, settings, found)
    views, unknown = _views(root, settings, found.videos, cached)
    if not ratings and any(view.trim for view in (settings.video, *views.values())):
        raise SurgError(
            "surg.toml: `trim` is for skill studies. Here the labels say which frames are used."
        )
    for video in list(collector.recordings):
        collector.trim(video, views.get(video, settings.video).trim or settings.video.trim)
    whole = _framed(found.videos, views, settings)
    labelled = {
        name: replace(recording.video, crop=whole[name].crop)
        for name, recording in collector.recordings.items()
        if recording.video
    }
    by_view = {WHOLE: whole, LABELLED: labelled}
    labels = labels_of(collector)
    problems = [*found.problems, *problems, *collector.findings(bool(ratings)), *unknown]
    if not ratings:
        if not labels.videos and all(problem.notice for problem in problems):
            message = "No labelled video is on disk or in the cache. Check `data` in surg.toml."
            problems.append(Problem(message))
        return Study(root, settings, "workflow", labelled, None, labels, tuple(problems), by_view)
    ratings, labels, disagreements = share_people(ratings, labels)
    usable = labels if labels.videos else None
    return Study(
        root, settings, "skill", whole, ratings, usable, (*problems, *disagreements), by_view
    )


def _find(root: Path, settings: Settings) -> FoundFiles:
    """The study's files, apart from those of datasets that know where their own footage is."""

    def is_laid_out(place: Path) -> bool:
        return any(dataset.finds_footage for dataset, _ in find_labelled([place]))

    places = [place for place in settings.data if not is_laid_out(root / place.expanduser())]
    is_a_dataset = not settings.workflow.tasks and any(
        dataset.finds_footage and folder == root for dataset, folder in find_labelled([root])
    )
    passing_over = [root / "videos"] if is_a_dataset else []
    return find_files(root, settings.model_copy(update={"data": places}), passing_over)


def _ratings(
    root: Path, settings: Settings, found: FoundFiles, cached: Mapping[str, Any]
) -> tuple[Ratings | None, list[Problem]]:
    ratings, problems = load_ratings(root, settings, found, cached)
    if ratings and (
        unrated := sorted(found.videos.keys() - {*ratings.targets, *ratings.unfinished})
    ):
        problems.append(Problem(f"Not rated, so not trained on: {some(unrated)}.", notice=True))
    return ratings, problems


def _unread_labels(root: Path, settings: Settings, found: FoundFiles) -> list[Problem]:
    """A sheet of labels is read for the tasks that surg.toml names, so it needs one."""
    if settings.workflow.tasks:
        return []
    rated = rating_files(root, settings, found.sheets)
    sheets = [path for path in found.sheets if path.stem.lower() == "labels" and path not in rated]
    sheets = [root / settings.workflow.sheet] if settings.workflow.sheet else sheets
    if not sheets:
        return []
    message = (
        f"{sheets[0]} is not read, as surg.toml names no task. For each, add a table such as "
        '[workflow.tasks.step] with kind = "one-of" and labels = ["cut", "sew"].'
    )
    return [Problem(message, notice=True)]


def _views(
    root: Path, settings: Settings, videos: Mapping[str, Video], cached: Mapping[str, Any]
) -> tuple[dict[str, View], list[Problem]]:
    """The entries of `[video.clips]` by video id, and those that name no video."""
    if not settings.video.clips:
        return {}, []
    names, views, problems = VideoNames(videos, cached), {}, []
    for name, view in settings.video.clips.items():
        try:
            views[names.find(name)] = view
        except SurgError as error:
            place = f"{root / FILE_NAME}, [video.clips]"
            problems.append(Problem(f"{place}: {error} Mend or remove that entry."))
    return views, problems


def _framed(
    videos: Mapping[str, Video], views: Mapping[str, View], settings: Settings
) -> dict[str, Video]:
    """Each video with its crop and trim."""
    default, framed = settings.video, {}
    for name, video in videos.items():
        view = views.get(name, default)
        framed[name] = replace(
            video, crop=view.crop or default.crop, trim=view.trim or default.trim
        )
    return framed
