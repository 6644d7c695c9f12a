"""Reading and writing surg-review.csv, and the record of who has been shown which scores."""

import errno
import json
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from filelock import FileLock, Timeout

from surg.errors import SurgError
from surg.files import write_json
from surg.review.opened import Opened, stamp_of
from surg.study.entered import AFTER, BEFORE, FILE_NAME, read_entered, score_headings
from surg.study.facts import is_finished
from surg.study.names import VideoNames, name_in_sheet
from surg.study.people import rater_key
from surg.study.sheets import Sheet, heading_words, to_number
from surg.study.tables import write_csv
from surg.video import Video

SEEN = "runs/scores-seen.json"
FACTS = ("trainee", "date", "start", "end")  # about the video, and alike in all its rows

Row = dict[str, str]  # by the `heading_words` of its columns


@dataclass
class Entered:
    """The file's content. Columns that the user has added are kept."""

    header: list[str] = field(default_factory=lambda: [*BEFORE, *AFTER])
    dimensions: list[str] = field(default_factory=list)
    rows: list[tuple[str, Row]] = field(default_factory=list)  # each with its video's id

    def of(self, video: str) -> list[Row]:
        return [row for name, row in self.rows if name == video]

    def by(self, rater: str) -> dict[str, Row]:
        """By video: the rows in which they have given a verdict."""
        verdict, key = (
            ["finished", "comment", *map(heading_words, self.dimensions)],
            rater_key(rater),
        )
        return {
            video: row
            for video, row in self.rows
            if rater_key(row["rater"]) == key and any(map(row.get, verdict))
        }

    def row_for(self, video: Video, rater: str) -> Row:
        """Theirs, or else the one that has no rater yet, or else a new one."""
        rows = self.of(video.id)
        scores = list(map(heading_words, self.dimensions))
        own = [row for row in rows if rater_key(row["rater"]) == rater_key(rater)]
        free = [row for row in rows if not any(map(row.get, ["rater", "comment", *scores]))]
        if own or free:
            return (own or free)[0]
        facts = {fact: row[fact] for row in rows for fact in FACTS if row.get(fact)}
        self.rows.append((video.id, {"video": name_in_sheet(video), "rater": "", **facts}))
        return self.rows[-1][1]

    def set_facts(self, video: Video, facts: Row) -> None:
        for row in self.of(video.id) or [self.row_for(video, "")]:
            row.update(facts)

    def add_columns(self, dimensions: Sequence[str]) -> None:
        keys = [heading_words(heading) for heading in self.header]
        missing = [name for name in dimensions if heading_words(name) not in keys]
        place = keys.index("comment")
        self.header[place:place] = missing
        self.dimensions += missing
        self.header += [name for name in (*BEFORE, *AFTER) if name not in keys]


class Entries:
    def __init__(self, root: Path) -> None:
        self._root, self._path = root, root / FILE_NAME
        self._read_at = lru_cache(1)(lambda opened, _: self._read(opened))

    def read(self, opened: Opened) -> Entered:
        """As it is now, even if the study has not been opened again since."""
        return self._read_at(opened, tuple(stamp_of([self._path])))

    @contextmanager
    def changing(self, opened: Opened, dimensions: Sequence[str]) -> Iterator[Entered]:
        """The changes are on disk when this ends. Other tabs and servers wait their turn."""
        with self._turn():
            self._require_writable()
            entered = self._read(opened, to_rewrite=True)
            entered.add_columns(dimensions)
            yield entered
            self._write(entered)

    def seen_by(self, rater: str) -> set[str]:
        """The videos whose scores they asked to see without having rated them."""
        return set(self._seen().get(rater_key(rater), ()))

    def mark_seen(self, rater: str, videos: Iterable[str]) -> None:
        with self._turn():
            own = sorted({*self.seen_by(rater), *videos})
            write_json(self._root / SEEN, self._seen() | {rater_key(rater): own})

    def _seen(self) -> dict[str, list[str]]:
        path = self._root / SEEN
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except ValueError, TypeError:
            raise SurgError(f"{path} is damaged. Restore it, or delete it.") from None

    @contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            with FileLock(self._root / ".surg-review.lock", timeout=5):
                yield
        except Timeout:
            raise SurgError("Another `surg review` is writing to this study. Try again.") from None

    def _require_writable(self) -> None:
        """A rename would replace a file that is read-only, or that an office program has open."""
        if not self._path.exists():
            return
        for sign in (f"~${FILE_NAME}", f".~lock.{FILE_NAME}#"):
            if (self._root / sign).exists():
                raise SurgError(
                    f"{self._path} is open in another program. Close it there. If it is closed, "
                    f"delete {sign} beside it."
                )
        if not self._path.stat().st_mode & stat.S_IWUSR:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), self._path)
        self._path.open("r+b").close()

    def _read(self, opened: Opened, to_rewrite: bool = False) -> Entered:
        if not (sheet := read_entered(self._root)):
            return Entered()
        if to_rewrite:
            _require_whole(sheet)
        names = lru_cache(1)(lambda: VideoNames(opened.videos))

        def video_of(row: Row) -> str:
            try:
                name = row["video"]
                return name if name in opened.videos else names().find(name, row.get("trainee", ""))
            except SurgError:  # which `check` reports
                return row["video"]

        dimensions, keys = score_headings(sheet), list(map(heading_words, sheet.header))
        rows = [_respelt(dict(zip(keys, row.cells, strict=True)), dimensions) for row in sheet.rows]
        return Entered(sheet.header, dimensions, [(video_of(row), row) for row in rows])

    def _write(self, entered: Entered) -> None:
        keys = list(map(heading_words, entered.header))
        numeric = {"start", "end", *map(heading_words, entered.dimensions)}

        def cell(row: Row, key: str) -> object:
            text = row.get(key, "")
            number = to_number(text) if key in numeric else None
            return text if number is None else int(number) if number.is_integer() else number

        path = self._path.resolve()
        mode = path.stat().st_mode if path.exists() else None
        write_csv(
            path, entered.header, ([cell(row, key) for key in keys] for _, row in entered.rows)
        )
        if mode and mode != path.stat().st_mode:
            path.chmod(mode)


def number_cell(number: float | None) -> str:
    return "" if number is None else f"{number:.10g}"


def _respelt(row: Row, dimensions: Sequence[str]) -> Row:
    """A verdict is the same after Excel has made 3,5 of 3.5, or someone has typed No for no."""
    for key in map(heading_words, dimensions):
        row[key] = number_cell(to_number(row[key])) or row[key]
    if (finished := is_finished(row.get("finished", ""))) is not None:
        row["finished"] = "yes" if finished else "no"
    return row


def _require_whole(sheet: Sheet) -> None:
    """Writing it again must lose no cell."""
    if sheet.problems:
        raise SurgError(sheet.problems[0].message)
    keys = list(map(heading_words, sheet.header))
    for column, key in enumerate(keys):
        if keys.count(key) > 1 and any(row.cells[column] for row in sheet.rows):
            raise SurgError(
                f"{sheet.source}, column {sheet.label(column)} needs a heading of its own."
            )
