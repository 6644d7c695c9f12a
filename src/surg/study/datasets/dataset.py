"""What a public dataset tells surg about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from surg.study.sheets import Sheet
from surg.study.workflow.reading import Collector
from surg.study.workflow.vocabulary import Vocabulary
from surg.video import Video


@dataclass(frozen=True)
class KnownColumns:
    """What a dataset knows of its rating sheet, where surg would guess wrongly."""

    scores: list[int]
    headings: dict[str, str]  # by role, such as "attempt"


@dataclass(frozen=True)
class Dataset:
    """A dataset brings ratings, labels by time, or both, and sets the fields that it needs."""

    name: str
    # Is this its folder? Go by the label files, as the footage may have been moved.
    is_at: Callable[[Path], bool] | None = None

    # Ratings: a regular expression for the name of the file that holds them.
    rating_file: str | None = None
    # Where that file is no spreadsheet, this makes one of it.
    read_ratings: Callable[[Path], Sheet] | None = None
    # None for any sheet but the dataset's, which may have been saved under another name.
    known_columns: Callable[[Sheet], KnownColumns | None] | None = None
    # Of the videos found with its rating file, those to use, by the ids that the ratings use.
    choose_videos: Callable[[dict[str, Video]], dict[str, Video]] | None = None

    # Labels by time: add a recording for each video in the folder.
    read_labels: Callable[[Path, Collector], None] | None = None
    # Where a copy may come without them: has this folder any?
    has_labels: Callable[[Path], bool] | None = None
    # False: its videos are found as a user's are, and `read_labels` has them in `footage`.
    finds_footage: bool = True
    has_split: bool = True  # do its recordings' parts come from a published split?
    rate: float = 1.0  # steps a second that suit its labels
    # Its tasks, other than those of labels.csv.
    tasks: tuple[Vocabulary, ...] = ()
