"""Recordings that were cut into several files, and which files those are."""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from surg.errors import Problem, SurgError, some
from surg.study.names import MissingVideo, VideoNames
from surg.study.settings import FILE_NAME
from surg.study.videos import VIDEO_SUFFIXES, FoundFiles
from surg.text import clean_name, natural_key
from surg.video import Video

Parts = tuple[str, ...]  # one recording's files in order, by the ids that they have alone
Lists = Sequence[Sequence[str]]  # `parts` under [video]

PLACE = f"`parts` under [video] in {FILE_NAME}"
# GoPro's chapters: GOPR1234, GP011234, ... up to HERO5; then GH011234, GH021234, ... or with GX.
_CHAPTER = re.compile(r"(?i)(?:GOPR|(?P<scheme>G[PHX])(?P<chapter>(?!00)\d\d))(?P<number>\d{4})")
_LAST_NUMBER = re.compile(r"(?P<before>.*?)(?P<number>\d{1,15})(?P<after>( ?of ?\d+)?\D*)")
_SAYS_PART = re.compile(r"(?i)(?<![a-z])(part|pt|chapter|split|vts_\d\d)[\W_]*$")
_CUT_SIZES = ((1.9e9, 2**31), (3.7e9, 2**32))  # bytes, a little under the limits of old formats


def join_parts(
    found: FoundFiles, lists: Lists, named: Container[str], cached: Mapping[str, Any]
) -> FoundFiles:
    """Each recording as one video. Chapters stay apart if a later one is `named` on its own."""
    problems = list(found.problems)
    listed = []
    for parts in dict.fromkeys([*_resolved(lists, found.videos, problems), *found.listed]):
        if parts[0] in found.videos:
            listed.append(parts)
        elif len(cached.get(parts[0], {}).get("parts", ())) != len(parts):
            message = f"{parts[0]} is not on disk, and was not extracted as {' + '.join(parts)}."
            problems.append(Problem(f"{message} Bring the files back, or mend that list."))
    recordings = _consistent(listed, found.videos, problems)
    taken = {part for parts in listed for part in parts}
    for parts, gap in _chapters(v for v in found.videos.values() if v.id not in taken):
        if any(part in named for part in parts[1:]):
            message = f"Chapters that are named one by one, so not joined: {' + '.join(parts)}."
            problems.append(Problem(message, notice=True))
        elif gap:
            problems.append(replace(gap, notice=len(parts) == 1 or parts[0] not in named))
        else:
            recordings.append(parts)
    part_of = {part: first for first, *later in recordings for part in later}
    videos = {name: video for name, video in found.videos.items() if name not in part_of}
    for parts in recordings:
        if len(parts) > 1:
            files = tuple(found.videos[part].path for part in parts)
            videos[parts[0]] = replace(videos[parts[0]], files=files)
    return replace(found, videos=videos, problems=problems, part_of=part_of)


def without_remnants(found: FoundFiles, lists: Lists, cached: Mapping[str, Any]) -> FoundFiles:
    """A cached recording that has lost a part must not be extracted again as a shorter one."""
    on_disk = {clean_name(video.path.name) for video in found.videos.values()}
    as_listed = {parts[0] for parts in _resolved(lists, found.videos, [])}
    videos, problems = dict(found.videos), list(found.problems)
    for name in sorted(videos.keys() & cached.keys() - as_listed):
        if gone := [part for part in cached[name].get("parts", ()) if part not in on_disk]:
            del videos[name]
            message = (
                f"{name} is taken from the cache, as its part {some(gone)} is not on disk. "
                f"To use just what is left, list that as {PLACE}."
            )
            problems.append(Problem(message, notice=True))
    return replace(found, videos=videos, problems=problems)


class PartFinder:
    """The recording that any file belongs to: as its study has it, or else by the files nearby."""

    def __init__(self, study_videos: Mapping[str, Video], lists: Lists) -> None:
        self.problems: list[Problem] = []
        self._own = {p.resolve(): v.parts for v in study_videos.values() for p in v.parts}
        # Cameras repeat their names, so a list of the study's files says nothing of others.
        names = VideoNames(study_videos)
        self._lists = [parts for parts in lists if not _begins_in(names, parts)]
        self._folders: dict[Path, FoundFiles] = {}

    def parts_with(self, file: Path) -> tuple[Path, ...]:
        if own := self._own.get(file.resolve()):
            return own if len(own) > 1 else (file,)
        if file.parent not in self._folders:
            self._folders[file.parent] = self._recordings_in(file.parent)
        found, name = self._folders[file.parent], clean_name(file.name)
        for problem in found.problems:  # others in the folder may be nobody's concern
            is_named = re.search(rf"(?<!\w){re.escape(clean_name(file.stem))}(?!\w)", str(problem))
            if is_named and problem not in self.problems:
                self.problems.append(problem)
        video = found.videos.get(found.part_of.get(name, name))
        return video.parts if video else (file,)

    def joined(self, videos: Iterable[Video]) -> list[Video]:
        """Each of `videos` with all its parts, and each recording once."""
        recordings: dict[Path, Video] = {}
        for video in videos:
            files = self.parts_with(video.path) if video.parts else video.files
            first = files[0].resolve() if len(files) > 1 and video.parts else video.path
            if first not in recordings or video.path.resolve() == first:
                recordings[first] = replace(video, files=files)
        return list(recordings.values())

    def _recordings_in(self, folder: Path) -> FoundFiles:
        found = FoundFiles()
        with suppress(OSError):  # a folder may give its files and refuse to list them
            for file in folder.iterdir():
                if file.suffix.lower() in VIDEO_SUFFIXES:
                    found.videos[clean_name(file.name)] = Video(clean_name(file.name), (file,))
        names = VideoNames(found.videos)
        lists = [parts for parts in self._lists if _begins_in(names, parts)]
        return join_parts(found, lists, (), {})


def likely_parts(videos: Collection[Video], named: Container[str], lists: Lists) -> list[Problem]:
    """Files that are numbered in a row, and whose names or sizes suggest one recording."""
    settled = {part for parts in _resolved(lists, {v.id: v for v in videos}, []) for part in parts}
    series = defaultdict(list)
    for video in sorted(videos, key=lambda video: natural_key(video.id)):
        match = _LAST_NUMBER.fullmatch(video.path.stem)
        is_open = len(video.parts) == 1 and video.id not in settled
        if match and is_open and not _CHAPTER.fullmatch(video.path.stem):
            pattern = video.path.parent, match["before"], match["after"], video.path.suffix
            series[pattern].append((int(match["number"]), video))
    suspects: list[list[str]] = []
    for (_, before, after, _), files in series.items():
        for (number, video), (next_number, following) in pairwise(files):
            says_so = _SAYS_PART.search(before) or re.match(r" ?of ?\d", after)
            if next_number == number + 1 and (says_so or _is_full(video.path)):
                if not suspects or suspects[-1][-1] != video.id:
                    suspects.append([video.id])
                suspects[-1].append(following.id)
    listed = [" + ".join(parts) for parts in suspects if not all(part in named for part in parts)]
    message = (
        f"These look like the parts of one recording, and are read as separate videos: "
        f"{some(listed)}. To join them, write them so in the sheet's cell, or list them as {PLACE}."
    )
    return [Problem(message, notice=True)] if listed else []


def _is_full(file: Path) -> bool:
    size = file.stat().st_size
    return any(low <= size <= high for low, high in _CUT_SIZES)


def _begins_in(names: VideoNames, parts: Sequence[str]) -> bool:
    try:
        names.find_parts(parts[:1])
    except SurgError as error:
        return not isinstance(error, MissingVideo)
    return True


def _resolved(
    lists: Lists, videos: Mapping[str, Video], problems: list[Problem]
) -> Iterator[Parts]:
    """A list whose first file is not here is of a cached video, or of one to be scored."""
    names = VideoNames(videos if lists else {})
    for parts in lists:
        try:
            yield names.find_parts(parts)
        except SurgError as error:
            if _begins_in(names, parts):
                problems.append(Problem(f"{PLACE}: {error} Mend {' + '.join(parts)}."))
            else:
                message = f"{PLACE} lists {parts[0]}, which is not among the videos on disk."
                problems.append(Problem(message, notice=True))


def _consistent(
    listed: Iterable[Parts], videos: Mapping[str, Video], problems: list[Problem]
) -> list[Parts]:
    """The lists that can be followed."""
    recordings: dict[str, Parts] = {}  # by each part
    for parts in listed:
        if any(part not in videos or videos[part].fps for part in parts):
            fault = "each must be a video file that is on disk"
        elif len(set(parts)) < len(parts):
            fault = "a file is listed twice"
        elif rival := next((recordings[part] for part in parts if part in recordings), None):
            fault = f"another list says {' + '.join(rival)}"
        else:
            recordings |= dict.fromkeys(parts, parts)
            continue
        problems.append(Problem(f"{' + '.join(parts)} cannot be joined: {fault}. Mend the list."))
    return list(dict.fromkeys(recordings.values()))


def _chapters(videos: Iterable[Video]) -> Iterator[tuple[Parts, Problem | None]]:
    """The chapters of each recording, and a problem if one is missing before the last."""
    by_recording: dict[tuple[Path, str, str, str], dict[int, str]] = defaultdict(dict)
    for video in videos:
        if video.parts and (match := _CHAPTER.fullmatch(video.path.stem)):
            scheme = (match["scheme"] or "GP").upper()
            recording = video.path.parent, scheme, match["number"], video.path.suffix.lower()
            by_recording[recording][int(match["chapter"] or 0)] = video.id
    for (folder, scheme, number, _), chapters in by_recording.items():
        parts = tuple(chapters[chapter] for chapter in sorted(chapters))
        missing = [
            f"{scheme}{chapter:02}{number}" if chapter else f"GOPR{number}"
            for chapter in range(0 if scheme == "GP" else 1, max(chapters))
            if chapter not in chapters
        ]
        message = (
            f"{folder} lacks the chapter {some(missing)} of {' + '.join(parts)}, so nothing is "
            f"joined. Copy it there, or list the chapters to use as {PLACE}."
        )
        yield parts, Problem(message) if missing else None
