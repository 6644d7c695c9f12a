"""Which video a name in a sheet means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Self

from surg.errors import Problem, SurgError, some
from surg.study.videos import VIDEO_SUFFIXES, FoundFiles
from surg.text import clean_name
from surg.video import Video

HEADINGS = (
    *("video", "video id", "video name", "video file", "video filename", "video path", "videos"),
    *("clip", "clip id", "clip name", "clip key", "file", "file name", "recording"),
)
PART_SEPARATORS = "\n;|+,"  # between the files of one recording in a cell
MOST_HINTS = 20  # finding the nearest name takes a pass over all of them


class MissingVideo(SurgError):
    """The name fits no video."""


def folded(text: str) -> str:
    """`text` without what differs between two people typing it."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def without_zeros(name: str) -> str:
    """A name that is a whole number, as Excel would rewrite it."""
    return re.sub(r"^0*(\d+?)(?:[.,]0+)?$", r"\1", name)


def name_in_sheet(video: Video) -> str:
    """Excel would turn 007 into 7, and 3-4 or mar1 into a date; it leaves 007.mp4 alone."""
    at_risk = re.fullmatch(r"[\d\W_eE]+|[A-Za-z]{3}\W?\d+|\d+\W?[A-Za-z]{3}", video.id)
    suffix = video.path.suffix if at_risk and video.fps is None else ""
    return video.id.removesuffix(suffix) + suffix


def _parts(name: str) -> list[str]:
    """Folders and file name, folded and without a video's extension."""
    *folders, last = (folded(part) for part in re.split(r"[/\\]", name.rstrip("/\\")))
    stem, dot, suffix = last.rpartition(".")
    return [*folders, stem.strip() if dot + suffix in VIDEO_SUFFIXES else last]


def _same_tail(one: list[str], other: list[str]) -> bool:
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))


class VideoNames:
    """Matches names to the ids of videos on disk or cached. A loose match must be the only one."""

    def __init__(self, videos: Mapping[str, Video], cached: Iterable[str] = ()) -> None:
        self._videos = videos
        self._cached = set(cached) - videos.keys()
        self._by_name: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for video in [*videos, *sorted(self._cached)]:
            parts = _parts(video)
            self._by_name[without_zeros(parts[-1])][video] = parts
        self._folders_given: dict[str, list[str]] = {}
        self._loose: dict[str, str] = {}  # a name without its leading zeros -> the id
        self._hints = 0
        self._found = FoundFiles()

    @classmethod
    def of(cls, found: FoundFiles, cached: Iterable[str]) -> Self:
        """For a sheet. The lists of parts that its cells hold are added to `found.listed`."""
        names = cls(found.videos, [*cached, *found.part_of])
        names._found = found
        return names

    def find(self, name: str, folder: str = "") -> str:
        """The id that `name` means. Of videos that share a name, the one in `folder` is taken.

        A list of a recording's parts means the first.
        """
        parts = self.find_parts(self._split(name), folder)
        if whole := self._found.part_of.get(parts[0]):
            raise MissingVideo(f"'{name}' is a later part of the video {whole}.")
        if len(parts) > 1:
            self._found.listed.append(parts)
        return parts[0]

    def find_parts(self, names: Sequence[str], folder: str = "") -> tuple[str, ...]:
        """Of a recording that is only cached, just the first part is known."""
        first, later = self._find(names[0], folder), names[1:]
        if later and first in self._videos:
            beside = clean_name(self._videos[first].path.parent.name)
            later = [self._find(name, beside) for name in later]
        return first, *later

    def _split(self, cell: str) -> list[str]:
        """A file's own name may hold a separator too."""
        is_known = cell in self._videos or self.knows(cell)
        if is_known and (cell in self._videos or len(_parts(cell)) == 1):
            return [cell]
        for separator in PART_SEPARATORS:
            names = [name.strip() for name in cell.split(separator) if name.strip()]
            if len(names) > 1 and all(map(self.knows, names if is_known else names[:1])):
                return names
        return [cell]

    def _find(self, name: str, folder: str) -> str:
        if name in self._videos:
            return name
        parts = _parts(name)
        namesakes = self._by_name.get(without_zeros(parts[-1]), {})
        fits = [video for video in namesakes if self._folders_fit(video, namesakes[video], parts)]
        file_name = folded(re.split(r"[/\\]", name)[-1])
        preferences: list[Callable[[str], bool]] = [
            lambda video: namesakes[video][-1] == parts[-1],
            lambda video: folded(folder) in namesakes[video][:-1],
            # A cached id that a video on disk also answers to is a name that it has outgrown.
            lambda video: video in self._videos,
            lambda video: video == name,
            lambda video: folded(video.rpartition("/")[2]) == file_name,
            lambda video: len(parts) > 1 and "/" in video,
        ]
        for preferred in preferences:
            fits = list(filter(preferred, fits)) or fits
        if len(fits) > 1:
            raise SurgError(f"'{name}' could be {some(fits)}. Write the one that is meant.")
        if not fits or not self._folder_agrees(fits[0], parts):
            raise MissingVideo(
                f"the video '{name}' is neither on disk nor cached.{self._hint(name)}"
            )
        if namesakes[fits[0]][-1] != parts[-1]:
            self._loose[name] = fits[0]
        return fits[0]

    def knows(self, name: str) -> bool:
        return without_zeros(_parts(name)[-1]) in self._by_name

    def notices(self) -> list[Problem]:
        pairs = [f"'{name}' as {video}" for name, video in self._loose.items()]
        message = f"Spreadsheets drop leading zeros, so surg read {some(pairs)}."
        return [Problem(message, notice=True)] if pairs else []

    def _folders_fit(self, video: str, id_parts: list[str], parts: list[str]) -> bool:
        """The folders in a name are the video's, or a path to the folder that holds the videos."""
        folders = parts[:-1]
        if video not in self._videos:
            return _same_tail(id_parts[:-1], folders)
        if not folders:
            return True
        parent = folded(clean_name(self._videos[video].path.parts[-2]))
        return folders[-1] == parent and _same_tail(id_parts[:-1], folders)

    def _folder_agrees(self, video: str, parts: list[str]) -> bool:
        """A cached id may lack its folder; still `a/clip` and `b/clip` are not the same video."""
        folders = parts[:-1]
        if not folders:
            return True
        first_given = self._folders_given.setdefault(video, folders)
        return _same_tail(first_given, folders)

    def _hint(self, name: str) -> str:
        self._hints += 1
        if self._hints > MOST_HINTS:
            return ""
        known = {folded(video): video for video in [*self._cached, *self._videos]}
        nearest = get_close_matches("/".join(_parts(name[:255])), known, n=1, cutoff=0.3)
        return f" The nearest name is '{known[nearest[0]]}'." if nearest else ""
