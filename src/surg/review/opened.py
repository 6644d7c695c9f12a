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
from surg.study.rating_sheet import blank_columns, load_rows, rating_files
from surg.study.settings import load_settings
from surg.study.sheets import SUFFIXES
from surg.study.videos import find_files
from surg.video import WHOLE, Video
from surg.workspace import study_problems

WATCHED = (*SUFFIXES, ".toml", ".txt", ".json", ".html")  # a new report shows that a run has ended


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

    def awaited_scores(self) -> list[str]:
        """The dimensions that the settings or a blank sheet name."""
        root, settings = self.study.root, self.study.settings
        sheets = rating_files(root, settings, find_files(root, settings).sheets)
        return settings.ratings.scores or (
            blank_columns(sheets[0], settings.ratings) if sheets else []
        )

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


def listing_of(root: Path) -> list[str]:
    """In place of the folder's own stamp, which every lock and draft changes."""
    names = {path.name for path in root.iterdir()} - {"cache", "runs"}
    return sorted(name for name in names if not name.startswith("."))


def watched_paths(root: Path) -> list[Path]:
    """The sheets and settings, and the folders in which a file may appear."""
    places = [path for path in root.iterdir() if path.name.lower() in ("videos", "video")]
    with suppress(SurgError):  # which opening the study reports
        settings = load_settings(root)
        named = [*settings.data, settings.ratings.file, settings.workflow.sheet]
        places += [root / place.expanduser() for place in named if place]
    watched = [*places, *(root / name for name in listing_of(root) if _is_watched(name))]
    seen = {os.path.realpath(root / name) for name in ("cache", "runs")}
    for place in places:
        for folder, folders, files in os.walk(place, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                folders.clear()
                continue
            seen.add(real)
            watched.append(Path(folder))
            watched += [Path(folder, name) for name in files if _is_watched(name)]
    return [path for path in watched if path != root]


def _is_watched(name: str) -> bool:
    return name.lower().endswith(WATCHED) and not name.startswith(".")
