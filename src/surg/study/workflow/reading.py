"""What the readers of labelled footage share."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import charset_normalizer
import numpy as np

from surg.errors import Problem, SurgError, some
from surg.files import digest
from surg.study.settings.workflow import WorkflowSettings
from surg.video import Video

MAX_LABEL_BYTES = 64 * 2**20  # the largest released label file has about 5 MB
MAX_FRAME = 10**9
OWN = "own"  # the dataset of videos in a user's sheet
PICTURE = r"\.(?:png|jpe?g)"
SEPARATORS = str.maketrans(',;"', "   ")  # leaves a line of plain words and numbers to split
UNLABELLED = "Left out, as they have no labels"
REPLACE = "Replace the file with the released one."


@dataclass(frozen=True)
class TaskLabels:
    """One task's labels on the frames of one recording."""

    positives: np.ndarray  # (frames, the task's labels) bool
    observed: np.ndarray  # (frames,) bool

    @classmethod
    def everywhere(cls, positives: np.ndarray) -> Self:
        return cls(positives, np.ones(len(positives), bool))

    @classmethod
    def one_of(cls, columns: np.ndarray, width: int) -> Self:
        """From each frame's column; -1 stands for a frame without a label."""
        return cls(columns[:, None] == np.arange(width), columns >= 0)


@dataclass(frozen=True)
class Recording:
    """One video of one dataset. `video` is None while its footage is not on disk."""

    id: str
    dataset: str
    surgery: str
    part: str | None  # in the default split; None: in no part of it
    numbers: np.ndarray
    task_labels: dict[str, TaskLabels]  # by task
    step: int | None = None  # between frame numbers, where the whole video is sampled
    video: Video | None = None

    def select(self, rows: slice | np.ndarray) -> Self:
        task_labels = {
            task: TaskLabels(labels.positives[rows], labels.observed[rows])
            for task, labels in self.task_labels.items()
        }
        return replace(self, numbers=self.numbers[rows], task_labels=task_labels)

    @property
    def may_lack_last_picture(self) -> bool:
        """Sampling a video once a second often yields one picture fewer than there are labels."""
        return self.step is not None and len(self.numbers) > 1 and is_dense(self.numbers, self.step)


@dataclass
class Collector:
    """Collects recordings and problems, so that one bad file does not hide the next."""

    settings: WorkflowSettings
    cached: Mapping[str, Mapping[str, Any]]  # the cache's record of each video
    recordings: dict[str, Recording] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    _notices: dict[str, list[str]] = field(default_factory=dict)

    @contextmanager
    def attempt(self, path: Path) -> Iterator[None]:
        """Turn a failure to read `path` into a problem."""
        try:
            yield
        except SurgError as error:
            self.problems.append(Problem(str(error)))
        except OSError as error:
            self.problems.append(Problem(f"{path} cannot be read: {error.strerror}."))

    def notice(self, heading: str, *items: object) -> None:
        """Add to the one notice that lists all such cases."""
        if items:
            self._notices.setdefault(heading, []).extend(map(str, items))

    def notice_unlabelled(self, footage: Mapping[int, Path], labels: Mapping[int, Path]) -> None:
        unlabelled = [path for number, path in footage.items() if number not in labels]
        self.notice(UNLABELLED, *unlabelled)

    def findings(self) -> list[Problem]:
        notices = [f"{heading}: {some(items)}." for heading, items in self._notices.items()]
        return self.problems + [Problem(notice, notice=True) for notice in notices]

    def add(self, recording: Recording) -> None:
        if recording.id in self.recordings:
            self.notice("Found twice, and read from the first place only", recording.id)
        elif recording.video:
            self.recordings[recording.id] = recording
        elif recording.id in self.cached:
            self.recordings[recording.id] = self._as_cached(recording)
        else:
            self.notice("Left out, as they have labels but no footage", recording.id)

    def _as_cached(self, recording: Recording) -> Recording:
        """Without footage, the labelled frames must be those that were extracted."""
        numbers = recording.numbers.tolist()
        extracted = self.cached[recording.id].get("numbers")
        if extracted in (None, digest(numbers)):
            return recording
        if recording.may_lack_last_picture and extracted == digest(numbers[:-1]):
            return recording.select(slice(-1))
        raise SurgError(
            f"The labels of {recording.id} name other frames than were extracted, and its footage "
            "is not on disk. Restore its labels, or bring the footage back and run `surg extract`."
        )

    def add_pictures(
        self,
        recording: Recording,
        pictures: Mapping[int, Path],
        fps: float,
        stem: Callable[[int], str],
    ) -> None:
        """Join labels and pictures by frame number. `stem` gives a number's file name."""
        if not pictures:
            self.add(recording)
            return
        numbers = recording.numbers.tolist()
        lacking = [number for number in numbers if number not in pictures]
        example = next(iter(pictures.values()))
        if (
            recording.may_lack_last_picture
            and lacking == numbers[-1:]
            and lacking[0] > max(pictures)
        ):
            absent = f"{recording.id} ({stem(lacking[0])}{example.suffix})"
            self.notice("The last label has no picture, and is left out", absent)
            recording, numbers = recording.select(slice(-1)), numbers[:-1]
        elif lacking:
            names = some([stem(number) + example.suffix for number in lacking], 5)
            raise SurgError(
                f"{example.parent} is missing {len(lacking)} of the {len(numbers)} labelled frames "
                f"of {recording.id}: {names}. Copy the missing files again."
            )
        files = tuple(pictures[number] for number in numbers)
        self.add(replace(recording, video=Video(recording.id, files, fps, tuple(numbers))))

    def numbered(self, folder: Path, pattern: str, known: str = "") -> dict[int, Path]:
        """The entries of `folder` by the number that `pattern` captures from their names."""
        return {int(key[0]): path for key, path in self.listing(folder, pattern, known).items()}

    def listing(self, folder: Path, pattern: str, known: str) -> dict[tuple[int, ...], Path]:
        """As `numbered`, by several numbers. Names that fit neither it nor `known` are strays."""
        wanted = re.compile(pattern, re.IGNORECASE).fullmatch
        found: dict[tuple[int, ...], Path] = {}
        strays = []
        # Falling order puts a released .png before a .jpg made from it.
        for name in sorted(names_in(folder), key=str.lower, reverse=True):
            match = wanted(name)
            if match and (key := tuple(map(int, match.groups()))) not in found:
                found[key] = folder / name
            elif not name.startswith(".") and not re.fullmatch(known, name, re.IGNORECASE):
                strays.append(folder / name)
        self.notice("Stray or duplicate files are passed over", *reversed(strays))
        return dict(sorted(found.items()))


def names_in(folder: Path) -> list[str]:
    return os.listdir(folder) if os.path.isdir(folder) else []  # noqa: PTH112, PTH208 - quickest


def has_entry(folder: Path, pattern: str) -> bool:
    return any(re.fullmatch(pattern, name, re.IGNORECASE) for name in names_in(folder))


def label_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_LABEL_BYTES:
        raise SurgError(
            f"{path} is larger than {MAX_LABEL_BYTES >> 20} MB, the limit for labels. {REPLACE}"
        )
    return path.read_bytes()


def label_text(path: Path) -> str:
    return str(charset_normalizer.from_bytes(label_bytes(path)).best() or "")


@contextmanager
def label_json(path: Path) -> Iterator[Any]:
    """Yield a label file's content. A field that the block finds missing or odd names the file."""
    try:
        content = json.loads(label_bytes(path))
    except (ValueError, RecursionError) as error:
        raise SurgError(f"{path} is cut short or is not JSON ({error}). {REPLACE}") from None
    try:
        yield content
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise SurgError(f"{path} is not in the released format: {cause}. {REPLACE}") from None


def whole_number(value: Any, low: int = 0, high: int = MAX_FRAME) -> int:
    """An id or frame number, also when written as a float."""
    number = float(value)
    if not (low <= number <= high and number.is_integer()):
        raise ValueError(f"{value} is not a whole number from {low} to {high}")
    return int(number)


def in_time_order(
    path: Path, numbers: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sort labels by frame number. A frame may be listed twice only with the same labels."""
    if not len(numbers):
        raise SurgError(f"{path} holds no labels; it may be cut short. {REPLACE}")
    unique, first, inverse = np.unique(numbers, return_index=True, return_inverse=True)
    as_first_listed = rows[first][inverse]
    differs = (rows != as_first_listed).reshape(len(numbers), -1).any(axis=1)
    if differs.any():
        raise SurgError(
            f"{path} lists frame {numbers[differs][0]} twice, with different labels. {REPLACE}"
        )
    return unique, rows[first]


def refuse_cut_short(path: Path, numbers: np.ndarray, step: int, last: int, source: Path) -> None:
    """Labels without gaps should end within a sample of `last`, the last frame of `source`."""
    if is_dense(numbers, step) and last > numbers[-1] + step:
        raise SurgError(
            f"{path} is cut short: it ends at frame {numbers[-1]}, but {source} goes on to "
            f"frame {last}. {REPLACE}"
        )


def is_dense(numbers: np.ndarray, step: int) -> bool:
    """Are these all of 0, step, 2 x step and so on?"""
    return bool(numbers[-1] == (len(numbers) - 1) * step)
