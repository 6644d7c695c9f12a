"""The file runs/splits/NAME.json, which keeps every video's place in every fold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    model_validator,
)

from surg.errors import Damaged, Problem, SurgError
from surg.files import write_json
from surg.study.model import PARTS, Fold

FORMAT = 1

Placement = dict[str, str]  # one fold: video id -> part


class _Stored(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class DrawSettings(_Stored):
    """What a split was drawn with. Some splits have more to record."""

    seed: NonNegativeInt


class SavedVideo(_Stored):
    """What is known of a video even after it has left the study. Each kind of split adds to it."""

    content: str  # its checksum; empty if that is not known yet


class _SavedFold(_Stored):
    train: list[str]
    val: list[str]
    test: list[str]
    unused: list[str] = Field(default_factory=list)


class _SplitFormat(_Stored):
    model_config = ConfigDict(extra="ignore")

    format: PositiveInt


class _SplitFile[SettingsT: DrawSettings, VideoT: SavedVideo](_Stored):
    format: PositiveInt
    settings: SettingsT
    videos: dict[str, VideoT]
    folds: list[_SavedFold] = Field(min_length=1)

    @model_validator(mode="after")
    def _folds_are_whole(self) -> Self:
        videos = sorted(self.videos)
        for fold in self.folds:
            if sorted(fold.train + fold.val + fold.test + fold.unused) != videos:
                raise ValueError("each fold must list each video once")
        return self


@dataclass
class SavedSplit[SettingsT: DrawSettings, VideoT: SavedVideo]:
    """A split to extend. Videos that have left the study stay in it, so that they can return."""

    path: Path
    settings: SettingsT
    videos: dict[str, VideoT] = field(default_factory=dict)
    folds: list[Placement] = field(default_factory=list)  # the first is fold 1
    notices: list[Problem] = field(default_factory=list)
    _on_disk: BaseModel | None = None

    @property
    def how_to_redraw(self) -> str:
        """The end of a sentence, for a message."""
        return f"delete {self.path} and train again on a new split."

    def follow_renames(self, contents: Mapping[str, str]) -> None:
        """Let a place follow the footage to its new name. `contents` has each video of today."""
        former_names = {
            saved.content: video
            for video, saved in self.videos.items()
            if saved.content and contents.get(video) not in (saved.content, "")
        }
        renamed = {}
        for video, content in contents.items():
            unchanged = video in self.videos and self.videos[video].content == content
            if content in former_names and not unchanged:
                renamed[video] = former_names[content]
        if not renamed:
            return
        origins = dict(renamed)
        for video in sorted(self.videos.keys() - renamed.values()):
            # A video that has left, and whose name is taken, may still return under another.
            name = f"{video} ({self.videos[video].content})" if video in renamed else video
            origins[name] = video
        self.videos = {video: self.videos[origin] for video, origin in origins.items()}
        self.folds = [
            {video: fold[origin] for video, origin in origins.items() if origin in fold}
            for fold in self.folds
        ]

    def save(self) -> None:
        """Write the file, unless it says the same already."""
        videos = dict(sorted(self.videos.items()))
        folds = []
        for placement in self.folds:
            listed: dict[str, list[str]] = {part: [] for part in PARTS}
            for video in videos:
                listed.setdefault(placement.get(video, "unused"), []).append(video)
            folds.append(listed)
        content = {
            "format": FORMAT,
            "settings": self.settings.model_dump(),
            "videos": {v: saved.model_dump(exclude_defaults=True) for v, saved in videos.items()},
            "folds": folds,
        }
        if self._on_disk is None or content != self._on_disk.model_dump(exclude_unset=True):
            write_json(self.path, content)


def open_split[SettingsT: DrawSettings, VideoT: SavedVideo](
    runs_dir: Path, name: str, settings: SettingsT, video_type: type[VideoT]
) -> SavedSplit[SettingsT, VideoT]:
    """The saved split, or one without folds that is yet to be drawn with `settings`."""
    path = runs_dir / "splits" / f"{name}.json"
    split: SavedSplit[SettingsT, VideoT] = SavedSplit(path, settings)
    if not path.exists():
        return split
    text = path.read_bytes()
    try:
        if (found := _SplitFormat.model_validate_json(text).format) > FORMAT:
            raise SurgError(
                f"{path} has split format {found}; this surg reads up to {FORMAT}. Upgrade surg."
            )
        stored = _SplitFile[type(settings), video_type].model_validate_json(text)  # type: ignore[misc]
    except ValidationError as error:
        raise Damaged(
            f"{path} is damaged ({_first_fault(error)}). Restore it, or {split.how_to_redraw}"
        ) from None
    folds = [placement_of(fold) for fold in stored.folds]
    split = SavedSplit(path, stored.settings, dict(stored.videos), folds, _on_disk=stored)
    if stored.settings != settings:
        drawn_with = stored.settings.model_dump()
        message = f"{path} stays as drawn with {drawn_with}. Delete it to draw it again."
        split.notices.append(Problem(message, notice=True))
    return split


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    cause = fault["msg"].removeprefix("Value error, ")
    return f"{place}: {cause}" if place else cause


def placement_of(fold: Fold | _SavedFold) -> Placement:
    return {video: part for part in PARTS for video in getattr(fold, part)}


def fold_of(number: int, placement: Placement, present: Mapping[str, object]) -> Fold:
    """The fold without the videos that have left the study."""
    videos = sorted(video for video in placement if video in present)
    train, val, test = (tuple(v for v in videos if placement[v] == part) for part in PARTS)
    return Fold(number, train, val, test)
