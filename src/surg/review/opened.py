"""A study as it stood at one moment, and how to tell that it has changed since."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from starlette.exceptions import HTTPException

from surg.errors import SurgError
from surg.files import digest
from surg.runs.store import RunStore
from surg.study.model import Ratings
from surg.study.rating_sheet import load_rows
from surg.study.settings import load_settings
from surg.study.sheets import SUFFIXES
from surg.study.videos import find_files
from surg.video import WHOLE, Video
from surg.workspace import study_problems

READ_AS_TEXT = (*SUFFIXES, ".toml", ".txt", ".json")


def code_of(name: str) -> str:
    """Stands for a video or a trainee in an address, where it gives no name or path away."""
    return digest(name)


class Opened:
    def __init__(self, root: Path) -> None:
        self.store = RunStore(root)
        self.study = study = self.store.study
        self.videos = study.views[WHOLE]
        self.problems = study_problems(study, self.store.cache)
        # Even before the first score, the sheets may name dimensions and trainees.
        self.ratings = study.ratings or self._blank_rows()
        self._by_code = {code_of(name): video for name, video in self.videos.items()}

    def video(self, code: str) -> Video:
        if code not in self._by_code:
            raise HTTPException(404, "That video is not in the study now.")
        return self._by_code[code]

    def _blank_rows(self) -> Ratings:
        root, settings = self.study.root, self.study.settings
        rows, _ = load_rows(root, settings, find_files(root, settings), self.store.cache.index)
        return rows or Ratings((), settings.ratings.scale, ())


def stamp_of(paths: Iterable[Path]) -> list[object]:
    """Changes when one of the files or folders is written, replaced or removed."""
    stamp: list[object] = []
    for path in paths:
        with suppress(OSError):
            stat = path.stat()
            stamp.append((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return stamp


def watched_paths(root: Path) -> list[Path]:
    """The sheets and settings, and the folders in which a file may appear."""
    places = [path for path in root.iterdir() if path.name.lower() in ("videos", "video")]
    with suppress(SurgError):  # which opening the study reports
        settings = load_settings(root)
        named = [*settings.data, settings.ratings.file, settings.workflow.sheet]
        places += [root / place.expanduser() for place in named if place]
    watched = [root, root / "runs", *places]
    watched += [path for path in root.iterdir() if path.suffix.lower() in READ_AS_TEXT]
    seen = {os.path.realpath(root / name) for name in ("cache", "runs")}
    for place in places:
        for folder, folders, files in os.walk(place, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                folders.clear()
                continue
            seen.add(real)
            watched.append(Path(folder))
            watched += [Path(folder, name) for name in files if name.lower().endswith(READ_AS_TEXT)]
    return watched
