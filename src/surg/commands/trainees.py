"""`surg trainees`: the class list, and a page for each trainee."""

import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from surg.classlist.gather import gather
from surg.classlist.peers import Peers, peers_of
from surg.classlist.records import Attempt, ClassList
from surg.classlist.steps import step_times
from surg.errors import Problem, Result, SurgError
from surg.files import digest, new_file
from surg.report.classlist.feedback import FeedbackPages, timed_videos
from surg.report.classlist.overview import class_page, for_the_terminal
from surg.report.classlist.tables import as_json
from surg.report.classlist.workbook import is_unedited, save_workbook
from surg.report.formats import printable
from surg.runs.store import RunStore

FILE_STEM = "class-list"
LONGEST_LINE = 100


@dataclass(frozen=True)
class Trainees(Result):
    class_list: ClassList
    problems: Sequence[Problem]
    written: Sequence[Path]
    examples: Mapping[str, Attempt] = field(default_factory=dict)  # by their codes on the pages

    def to_json(self) -> list[dict[str, Any]]:
        return as_json(self.class_list)

    def overview(self) -> str:
        width = min(shutil.get_terminal_size().columns, LONGEST_LINE)
        return for_the_terminal(self.class_list, width)

    def text(self) -> str:
        hint = "For Excel, add --table class.xlsx. For feedback to print, add --pages feedback"
        lines = [f"Wrote {path}" for path in self.written]
        for code, example in self.examples.items():
            lines.append(f"On the pages, example {code} is {example.video} ({example.trainee}).")
        ending = "\n".join(map(printable, lines)) or hint
        return f"{self.overview()}\n\n{ending}"


def list_trainees(
    folder: str | Path = ".", *, table: str | Path | None = None, pages: str | Path | None = None
) -> Trainees:
    """Every trainee's attempts, rated or predicted, their standing, and what to rate next.

    `table` is an .xlsx file to write, and `pages` a folder for each trainee's feedback.
    """
    if table:
        _check_workbook_path(Path(table))
    store = RunStore(folder)
    class_list, problems = gather(store)
    peers, written = peers_of(class_list), []
    if table:
        save_workbook(class_list, peers, Path(table))
        written.append(Path(table))
    if pages:
        _write_pages(store, class_list, peers, Path(pages))
        written.append(Path(pages))
    return Trainees(class_list, problems, written, peers.examples if pages else {})


def write_class_list(folder: str | Path) -> Trainees | None:
    """As a page and a workbook in the study's folder, if its sheet names trainees."""
    store = RunStore(folder)
    study = store.study
    if not study.ratings or not study.ratings.trainees:
        return None
    class_list, problems = gather(store)
    peers = peers_of(class_list)
    page, workbook = _spare(study.root, ".html"), _spare(study.root, ".xlsx")
    _write(page, class_page(class_list, peers, f"Class list: {study.root.name}"))
    save_workbook(class_list, peers, workbook)
    return Trainees(class_list, problems, [page, workbook])


def _may_replace(path: Path) -> bool:
    """Only what surg wrote is replaced, and no workbook that someone has saved since."""
    if not path.exists():
        return True
    if path.suffix.lower() == ".xlsx":
        return is_unedited(path)
    return path.is_file() and b"Made by surg" in path.read_bytes()


def _spare(root: Path, suffix: str) -> Path:
    stems = (f"{FILE_STEM}-{number}" if number > 1 else FILE_STEM for number in count(1))
    return next(filter(_may_replace, (root / f"{stem}{suffix}" for stem in stems)))


def _check_workbook_path(path: Path) -> None:
    if path.suffix.lower() != ".xlsx":
        raise SurgError(f"The table is an Excel workbook. Name it {path.stem}.xlsx.")
    if not _may_replace(path):
        raise SurgError(
            f"{path} exists, and is no class list or has been edited. Choose another name."
        )


def _write_pages(store: RunStore, class_list: ClassList, peers: Peers, folder: Path) -> None:
    names = _file_names([trainee.name for trainee in class_list.trainees])
    paths = [folder / name for name in names]
    if foreign := [path for path in paths if not _may_replace(path)]:
        raise SurgError(f"{foreign[0]} exists, and surg did not write it. Choose another folder.")
    pages = FeedbackPages(class_list, peers, step_times(store, timed_videos(class_list, peers)))
    for trainee, path in zip(class_list.trainees, paths, strict=True):
        _write(path, pages.page(trainee))


def _file_names(trainees: Sequence[str]) -> list[str]:
    """In any alphabet. The first word keeps Con and Aux from meaning a device on Windows."""
    stems = ["-".join(["feedback", *re.findall(r"\w+", name[:48])]) for name in trainees]
    uses = Counter(stem.casefold() for stem in stems)
    return [
        f"{stem}.html" if uses[stem.casefold()] == 1 else f"{stem}-{digest(name)[:6]}.html"
        for name, stem in zip(trainees, stems, strict=True)
    ]


def _write(path: Path, page: str) -> None:
    with new_file(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace", newline="\n")
