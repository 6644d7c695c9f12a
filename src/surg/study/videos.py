"""Finding a study's videos and spreadsheets on disk, and giving each video its id."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from surg.errors import Problem, some
from surg.study import datasets, entered, sheets
from surg.study.settings import Settings
from surg.text import clean_name
from surg.video import BARE_SUFFIXES, Video

VIDEO_SUFFIXES = {
    ".3gp", ".asf", ".avi", ".dv", ".flv", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg",
    ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm",
    ".wmv", ".y4m", *BARE_SUFFIXES,
}  # fmt: skip
PICTURE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_SYSTEM_NAMES = {"__macosx", "$recycle.bin", "@eadir", "thumbs.db", "desktop.ini"}
_NUMBERED = re.compile(r"(?P<before>.*?)(?P<number>\d{1,15})(?P<after>\D*)")


@dataclass
class FoundFiles:
    videos: dict[str, Video] = field(default_factory=dict)
    sheets: list[Path] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    listed: list[tuple[str, ...]] = field(default_factory=list)  # parts, as sheets' cells list them
    part_of: dict[str, str] = field(default_factory=dict)  # a later part's id -> its video's


def find_files(root: Path, settings: Settings, passing_over: Iterable[Path] = ()) -> FoundFiles:
    """What lies in the study's `videos` folder and its `data` locations, less some folders."""
    search = _Search(settings.video.fps, [root / "cache", root / "runs", *passing_over])
    for entry in search.entries(root):
        if entry.name.lower() in ("videos", "video") and entry.is_dir():
            search.add_location(Path(entry))
        elif _is_sheet(entry.name):
            search.found.sheets.append(Path(entry))
    for location in settings.data:
        search.add_location(root / location.expanduser())
    found = search.found
    found.sheets = sorted(set(found.sheets) - {root / entered.FILE_NAME})
    # Of a file that two locations hold, the first location's entry counts.
    by_file = {video.files[0]: video for video in reversed(search.videos)}
    videos = [video.at_rate(settings.video.stream_fps) for video in by_file.values()]
    found.videos = _with_ids(videos, found.problems)
    for path in found.sheets:
        dataset = datasets.rated_in(path.name)
        if dataset and dataset.choose_videos:
            found.videos = dataset.choose_videos(found.videos)
            return found  # the dataset's other files are no strays
    if search.strays:
        message = f"Passed over, as not videos or frames: {clean_name(some(search.strays))}."
        found.problems.append(Problem(message, notice=True))
    return found


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def _is_sheet(name: str) -> bool:
    spreadsheet = _suffix(name) in (*sheets.SUFFIXES, *sheets.OTHER_SUFFIXES)
    return spreadsheet or name.lower() == "ratings.txt" or bool(datasets.reader_of(name))


class _Search:
    """One walk over the locations. Until ids are given, a video's id is its path in a location."""

    def __init__(self, fps: float, passing_over: Iterable[Path]) -> None:
        self.found = FoundFiles()
        self.videos: list[Video] = []
        self.strays: list[str] = []
        self._fps = fps
        # Links may form loops, and locations may overlap or hold the study itself.
        self._seen = {os.path.realpath(folder) for folder in passing_over}

    def add_location(self, path: Path) -> None:
        if path.is_dir():
            self._add_folder(path, "")
        elif not path.exists():
            self._note(f"The data location {path} is not there.", notice=True)
        elif _suffix(path.name) in VIDEO_SUFFIXES:
            self.videos.append(Video(path.stem, (path,)))
        else:
            self.found.sheets.append(path)

    def entries(self, folder: Path) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            self._note(f"{folder} cannot be read: {error.strerror}. Check its permissions.")
            return []
        return [
            entry
            for entry in entries
            if not entry.name.startswith((".", "~$")) and entry.name.lower() not in _SYSTEM_NAMES
        ]

    def _note(self, message: str, notice: bool = False) -> None:
        self.found.problems.append(Problem(message, notice))

    def _add_folder(self, folder: Path, prefix: str) -> None:
        if (real := os.path.realpath(folder)) in self._seen:
            return
        self._seen.add(real)
        pictures, videos = [], []
        for entry in self.entries(folder):
            name, suffix = entry.name, _suffix(entry.name)
            if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110 - never raises
                self.strays.append(f"{prefix}{name} (a broken link)")
            elif entry.is_dir():
                self._add_folder(folder / name, f"{prefix}{name}/")
            elif suffix in VIDEO_SUFFIXES and entry.is_file():
                videos.append(Video(prefix + name[: -len(suffix)], (folder / name,)))
            elif suffix in PICTURE_SUFFIXES:
                pictures.append(name)
            elif _is_sheet(name):
                self.found.sheets.append(folder / name)
            else:
                self.strays.append(prefix + name)
        frames = {} if videos else self._frames(folder, pictures)  # else they are thumbnails
        if frames:
            files = tuple(folder / name for name in frames.values())
            videos.append(
                Video(prefix.removesuffix("/") or folder.name, files, self._fps, tuple(frames))
            )
        self.videos += videos
        self.strays += [prefix + name for name in sorted(set(pictures) - set(frames.values()))]

    def _frames(self, folder: Path, pictures: list[str]) -> dict[int, str]:
        """The folder's one series of numbered pictures, by rising number."""
        by_pattern = defaultdict(list)
        for name in pictures:
            if match := _NUMBERED.fullmatch(name.rpartition(".")[0]):
                pattern = match["before"].lower(), match["after"].lower()
                by_pattern[pattern].append((int(match["number"]), name))
        series = [sorted(numbered) for numbered in by_pattern.values() if len(numbered) > 1]
        if not series:
            return {}
        if len(series) > 1:
            first_names = [name for (_, name), *_ in series]
            self._note(
                f"{folder} holds several series of pictures ({some(first_names)}). "
                "Give each video's frames a folder of their own."
            )
            return {}
        frames = dict(series[0])
        for number, name in series[0]:
            if name != frames[number]:
                self._note(
                    f"{folder}: {name} and {frames[number]} have the same number. Remove one."
                )
                return {}
        return frames


def _with_ids(videos: Iterable[Video], problems: list[Problem]) -> dict[str, Video]:
    """Give each video the shortest of its names that no other video has."""
    named: dict[str, Video] = {}
    waiting = [(video, _names(video)) for video in videos]
    for _ in range(4):  # as many as `_names` gives
        claims = defaultdict(list)
        for video, names in waiting:
            claims[clean_name(next(names))].append((video, names))
        waiting = []
        for name, rivals in claims.items():
            if len(rivals) == 1 and name not in named:
                [(video, _)] = rivals
                named[name] = replace(video, id=name)
            else:
                waiting += rivals
    if waiting:
        paths = clean_name(some([str(video.path) for video, _ in waiting]))
        problems.append(Problem(f"These videos cannot be told apart by name: {paths}. Rename one."))
    return dict(sorted(named.items()))


def _names(video: Video) -> Iterator[str]:
    """Its name, then with its folders, then with its location's name, then with its extension."""
    yield video.id.rpartition("/")[2]
    yield video.id
    location = video.path.parents[video.id.count("/")]
    yield f"{location.name}/{video.id}"
    yield video.id + (video.path.suffix if video.fps is None else "")
