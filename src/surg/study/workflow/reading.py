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
from surg.study.workflow.extents import Extent
from surg.study.workflow.vocabulary import Vocabulary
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
    video: Video | None = None  # the labelled frames alone
    person: str | None = None
    rate: float | None = None  # as in `LabelledFrames`
    fps: float | None = None  # where `numbers` count frames, and the dataset says how fast
    extent: Extent | None = None

    def select(self, rows: slice | np.ndarray) -> Self:
        task_labels = {
            task: TaskLabels(labels.positives[rows], labels.observed[rows])
            for task, labels in self.task_labels.items()
        }
        numbers, video = self.numbers[rows], self.video
        if video:
            files = video.files if video.fps is None else tuple(np.array(video.files)[rows])
            video = replace(video, files=files, numbers=tuple(numbers.tolist()))
        return replace(self, numbers=numbers, task_labels=task_labels, video=video)

    @property
    def may_lack_last_picture(self) -> bool:
        """Sampling a video once a second often yields one picture fewer than there are labels."""
        return self.step is not None and len(self.numbers) > 1 and is_dense(self.numbers, self.step)


@dataclass(frozen=True)
class Extracted:
    """What the cache holds for labels."""

    # The videos that can do without their footage, each with a digest of the labelled frames that
    # it was extracted for. None: any frames will do, as with a timeline.
    numbers: Mapping[str, str | None]
    rate: float | None = None  # of its timelines, which labels by time then follow


@dataclass
class Collector:
    """Collects recordings and problems, so that one bad file does not hide the next."""

    settings: WorkflowSettings
    tasks: Mapping[str, Vocabulary]  # all that the study may have, in column order
    rate: float  # steps a second at which labels by time are taken
    extracted: Extracted
    footage: dict[str, Video]  # whole, labelled or not. A dataset adds what it finds itself
    sheet: Path | None = None  # the user's own
    has_split: bool = False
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

    def findings(self, beside_ratings: bool) -> list[Problem]:
        reworded = (
            {UNLABELLED: "Without labels, so used for ratings alone"} if beside_ratings else {}
        )
        notices = [
            f"{reworded.get(heading, heading)}: {some(items)}."
            for heading, items in self._notices.items()
        ]
        return self.problems + [Problem(notice, notice=True) for notice in notices]

    def add(self, recording: Recording) -> None:
        if recording.id in self.recordings:
            self.notice("Found twice, and read from the first place only", recording.id)
        elif video := recording.video:
            self.recordings[recording.id] = recording
            self.add_footage(video if video.fps else Video(video.id, video.files))
        elif recording.id in self.extracted.numbers:
            self.recordings[recording.id] = self._as_cached(recording)
        else:
            self.notice("Left out, as they have labels but no footage", recording.id)

    def add_numbered(self, recording: Recording) -> None:
        """Add a recording, with the frames that its numbers name in the footage of its id."""
        video, numbers = self.footage.get(recording.id), tuple(recording.numbers.tolist())
        if video and video.fps:
            video = _labelled_pictures(video, numbers, recording.rate)
        elif video:
            video = replace(video, numbers=numbers, rate=recording.rate)
        self.add(replace(recording, video=video))

    def add_footage(self, video: Video) -> None:
        if video.files:
            self.footage.setdefault(video.id, video)

    def trim(self, name: str, bounds: tuple[float, float] | None) -> None:
        """Drop a video's labels outside its trim, where its timeline has no steps."""
        if not bounds:
            return
        recording = self.recordings[name]
        if not (per_second := recording.rate or recording.fps):
            message = (
                f"surg.toml: {name} cannot have a `trim`, as its labels count frames. Remove the "
                "trim, or give the labels' `start` and `end` in seconds."
            )
            self.problems.append(Problem(message))
            return
        seconds = recording.numbers / per_second
        self.recordings[name] = recording.select((seconds >= bounds[0]) & (seconds < bounds[1]))
        if not len(self.recordings[name].numbers):
            del self.recordings[name]
            self.notice("Left out, as they have no label within their trim", name)

    def _as_cached(self, recording: Recording) -> Recording:
        """Without footage, the labelled frames must be those that were extracted."""
        numbers = recording.numbers.tolist()
        extracted = self.extracted.numbers[recording.id]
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
        self.add_footage(Video.of_pictures(recording.id, pictures, fps))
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


def _labelled_pictures(video: Video, numbers: tuple[int, ...], rate: float | None) -> Video:
    assert video.fps and video.numbers
    fps, first, last = video.fps, video.numbers[0], video.numbers[-1]

    def picture(number: int) -> int:
        if rate is None:
            return number
        shown = first + int(round(number / rate * fps, 6))
        return last if last < shown <= last + fps else shown  # an end time may be rounded up

    files = dict(zip(video.numbers, video.files, strict=True))
    if lacking := [str(picture(n)) for n in numbers if picture(n) not in files]:
        raise SurgError(
            f"{video.path} is missing the labelled frames {some(lacking, 5)}. It has "
            f"the numbers {first} to {last}, at {fps:g} a second (the setting video.fps)."
        )
    return Video(video.id, tuple(files[picture(n)] for n in numbers), rate or fps, numbers)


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
