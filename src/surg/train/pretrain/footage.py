"""Which videos pretraining learns from, and which it must leave out."""

import filecmp
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from surg.cache import Cache
from surg.errors import Problem, SurgError, plain_os_error, raise_errors
from surg.extract.decode import probe
from surg.extract.job import WorkItem
from surg.progress import progress
from surg.study.folds import study_folds
from surg.study.model import Study
from surg.study.opening import absolute
from surg.study.parts import PartFinder
from surg.study.splits import BY_TRAINEE, TooSmall
from surg.study.videos import find_files
from surg.threads import cpu_threads
from surg.video import WHOLE, Video


@dataclass(frozen=True)
class SourceVideo:
    """A video that opens."""

    item: WorkItem
    content: str
    frames: int  # by its packets, so nearly always right
    fps: float
    held_out: bool


def find_sources(
    study: Study, cache: Cache, folder: Path | None, problems: list[Problem]
) -> list[SourceVideo]:
    """The videos in `folder`, or else the study's. Copies count once."""
    raise_errors(study.problems)  # a sheet that is misread would hide the test videos
    study_videos = [_whole(video) for video in study.videos.values()]
    videos = _videos_in(absolute(folder), study, problems) if folder else study_videos
    if not videos:
        raise SurgError(
            f"There are no videos in {folder or study.root / 'videos'}. Put some there, or name "
            "their folder with --videos DIR."
        )
    cache.create()
    before = dict(cache.footage)
    contents = {video: known["content"] for video, known in cache.index.items()}

    def examine(video: Video) -> SourceVideo:
        path = str(video.path)
        known = before.get(path, {})
        try:
            found = cache.identify(video, known)
        except OSError as error:
            raise SurgError(plain_os_error(error)) from None
        if video.id in study.videos and video.files == study.videos[video.id].files:
            contents[video.id] = found["content"]
        if found["key"] != known.get("key"):
            header = probe(video, count=True)
            known = {"frames": max(header.frames, 1), "fps": header.fps}
        cache.footage.put(path, known | found)
        item = WorkItem(video, found["key"], found["stamp"])
        return SourceVideo(item, found["content"], known["frames"], known["fps"], False)

    if folder and (study.ratings or study.labels):  # for the checksums of its test videos
        list(map_videos(examine, study_videos, "Opening the study's videos", []))
    opened = map_videos(examine, videos, "Opening videos", problems)
    sources = {source.item.key: source for source in opened}
    test_videos = _test_videos(study, contents, problems)
    tested = {contents[video] for video in test_videos}
    # In the order of their keys, so that renaming a video changes nothing.
    ordered = [sources[key] for key in sorted(sources)]
    others = [source for source in ordered if source.content not in tested]
    tested |= _sharing_a_part(others, [video for video in study_videos if video.id in test_videos])
    return [replace(source, held_out=source.content in tested) for source in ordered]


def map_videos[Given, Made](
    work: Callable[[Given], Made], videos: Sequence[Given], title: str, problems: list[Problem]
) -> Iterator[Made]:
    """Work on several videos at once. One that cannot be read becomes a problem."""
    pool = ThreadPoolExecutor(max(1, cpu_threads() // 2))
    try:
        with progress(title, len(videos), "videos") as advance:
            for future in [pool.submit(work, video) for video in videos]:
                try:
                    yield future.result()
                except SurgError as error:
                    problems.append(Problem(str(error)))
                advance(1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _whole(video: Video) -> Video:
    """Every frame of a file, not just those that have labels."""
    return video if video.fps else replace(video, numbers=None, rate=None, ends_before=None)


def _videos_in(folder: Path, study: Study, problems: list[Problem]) -> list[Video]:
    if not folder.is_dir():
        raise SurgError(f"{folder} is not a folder. Give --videos the folder that holds them.")
    found = find_files(folder, study.settings.model_copy(update={"data": [folder]}))
    finder = PartFinder(study.views[WHOLE], study.settings.video.parts)
    videos = finder.joined(found.videos.values())
    problems += [*found.problems, *finder.problems]
    return videos


def _sharing_a_part(sources: Sequence[SourceVideo], tested: Iterable[Video]) -> set[str]:
    """The checksums of those that hold a test video's file, joined in another way or not at all."""
    by_size = defaultdict(list)
    for video in tested:
        for part in video.parts:
            by_size[part.stat().st_size].append(part)
    return {
        source.content
        for source in sources
        for part in source.item.video.parts
        for twin in by_size[part.stat().st_size]
        if filecmp.cmp(part, twin, shallow=False)
    }


def _test_videos(study: Study, contents: Mapping[str, str], problems: list[Problem]) -> set[str]:
    """Those that every fold of the default split tests on, and the others of their trainees."""
    if not study.labelled:
        return set()
    folds = []
    for kind in study.kinds:
        try:
            name, of_kind, faults = study_folds(study, kind, None, contents, save=True)
        except TooSmall:
            continue
        raise_errors(faults)
        folds.append(of_kind)
    if not folds:
        message = "The study is too small to split, so no video is left out of pretraining."
        problems.append(Problem(message, notice=True))
        return set()
    trainees = study.people if name in BY_TRAINEE else {}
    tested = set()
    for of_kind in folds:
        tested |= set.intersection(*(set(fold.test) for fold in of_kind))
    if not tested:
        message = (
            f"The {name} split tests different videos in each fold, so none is left out of "
            "pretraining."
        )
        if study.ratings:
            message += " Results will say which of them the encoder saw."
        if study.labels:
            message += " No head for the labels is trained on a fold whose test videos it saw."
        problems.append(Problem(message, notice=True))
    people = {trainees[video] for video in tested if video in trainees}
    return {video for video in contents if video in tested or trainees.get(video) in people}
