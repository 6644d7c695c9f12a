"""The splits of a skill study."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from surg.errors import Problem, SurgError, require_known, some
from surg.progress import log
from surg.study.model import PARTS, Fold, Ratings, Study
from surg.study.splits import placing
from surg.study.splits.groups import Group, group_videos
from surg.study.splits.own import check_parts, follow_sheet
from surg.study.splits.placing import TooSmall
from surg.study.splits.saved import DrawSettings, SavedSplit, SavedVideo, fold_of, open_split

NAMES = ("trainee", "video", "louo", "loso", "own")
UNSEEN = "unseen"  # every trainee is tested once; it feeds the verdict
UNSEEN_FOLDS = 10
BY_TRAINEE = ("trainee", "louo", UNSEEN)
ROTATING = ("trainee", "video")  # one test part, and validation in turns


class _RotationSettings(DrawSettings):
    folds: int = Field(ge=2)
    test: float = Field(gt=0, le=0.5)


class _RatedVideo(SavedVideo):
    trainee: str | None


class _TraineesVideo(_RatedVideo):
    trainee: str = Field(min_length=1)


def skill_folds(
    study: Study, name: str | None, contents: Mapping[str, str], *, save: bool = True
) -> tuple[str, list[Fold]]:
    """The split's name and its folds over the rated videos in `contents` (id -> checksum).

    Only a call that may save logs the split's notices.
    """
    name, folds, notices = skill_split(study, name, contents, save=save)
    if save:
        for notice in notices:
            log.warning(notice.message)
    return name, folds


def skill_split(
    study: Study, name: str | None, contents: Mapping[str, str], *, save: bool = False
) -> tuple[str, list[Fold], list[Problem]]:
    """As `skill_folds`, but with the notices returned."""
    ratings = study.ratings
    if ratings is None:
        raise SurgError(f"{study.root} has no ratings to split. `surg check` says what is missing.")
    asked = name or study.settings.split.name
    name = asked or _default_name(ratings)
    if name != UNSEEN:
        require_known("split", [name], NAMES)
    contents = {video: contents[video] for video in ratings.targets if video in contents}
    _require_column(name, ratings, contents)

    split = _open(study, name, contents, ratings.trainees)
    if name == "own":
        given = {video: ratings.parts[video] for video in contents}
        split.notices += check_parts(given, contents, ratings.trainees, asked_for=bool(asked))
        saved = split.folds[0] if split.folds else {}
        fold, groups = follow_sheet(saved, given, contents, ratings.trainees)
        split.folds = [fold]
        groups_with_absent = groups
    else:
        groups = _groups(name, {video: split.videos[video] for video in contents})
        groups_with_absent = _groups(name, split.videos)
    _refuse_leaks(split, groups, ratings.trainees)
    _require_three(name, groups)
    placing.join_groups(split.folds, groups + groups_with_absent)
    _place_new_groups(name, split, groups_with_absent, ratings.attempts)
    if name not in ROTATING:
        placing.replace_validation(split.folds, placing.shuffled(groups, split.settings.seed))

    folds = _usable_folds(name, split, contents)
    if save:
        split.save()
    return name, folds, split.notices


def _default_name(ratings: Ratings) -> str:
    if ratings.parts:
        return "own"
    return "trainee" if ratings.trainees else "video"


def _require_column(name: str, ratings: Ratings, contents: Mapping[str, str]) -> None:
    needs: dict[str, tuple[str, Mapping[str, object]]] = {
        **dict.fromkeys(BY_TRAINEE, ("trainee", ratings.trainees)),
        "loso": ("attempt", ratings.attempts),
        "own": ("split", ratings.parts),
    }
    if name not in needs:
        return
    column, filled = needs[name]
    if lacking := [video for video in contents if video not in filled]:
        remedy = f"Fill it in for {some(lacking)}" if filled else "Add one"
        raise SurgError(
            f"The '{name}' split needs the sheet's `{column}` column. {remedy}, or choose "
            "another split with --split."
        )


def _open(
    study: Study, name: str, contents: Mapping[str, str], trainees: Mapping[str, str]
) -> SavedSplit[Any, _RatedVideo]:
    """The saved split, which knows of today's videos but may not have placed them."""
    seed, wanted = study.settings.seed, study.settings.split
    settings = DrawSettings(seed=seed)
    if name in ROTATING:
        settings = _RotationSettings(seed=seed, folds=wanted.folds, test=wanted.test)
    video_type: type[_RatedVideo] = _TraineesVideo if name in BY_TRAINEE else _RatedVideo
    split = open_split(study.runs_dir, name, settings, video_type)
    split.follow_renames(contents)
    for video, content in contents.items():
        split.videos[video] = video_type(content=content, trainee=trainees.get(video))
    return split


def _groups(name: str, videos: Mapping[str, _RatedVideo]) -> list[Group]:
    contents = {video: saved.content for video, saved in videos.items()}
    trainees = {video: saved.trainee for video, saved in videos.items() if saved.trainee}
    return group_videos(contents, trainees if name in BY_TRAINEE else {})


def _refuse_leaks(split: SavedSplit, groups: list[Group], trainees: Mapping[str, str]) -> None:
    for group in groups:
        if any(len(placing.parts_of(group, fold)) > 1 for fold in split.folds):
            people = sorted({trainees[video] for video in group if video in trainees})
            whose = f" ({some(people)})" if people else ""
            raise SurgError(
                f"The saved split would now leak: it separates {some(group)}{whose}, which are "
                f"one trainee's or identical copies. Undo that change, or {split.how_to_redraw}"
            )


def _require_three(name: str, groups: list[Group]) -> None:
    if name not in ("loso", "own") and len(groups) < 3:
        unit = "trainees" if name in BY_TRAINEE else "different videos"
        remedy = "Rate more"
        if name == "trainee":
            remedy += ", or use --split video (it says nothing about new trainees)"
        raise TooSmall(
            f"The '{name}' split needs at least 3 {unit}, one each to train, validate and test; "
            f"this study has {len(groups)} (identical copies count once). {remedy}."
        )


def _place_new_groups(
    name: str, split: SavedSplit, groups: list[Group], attempts: Mapping[str, int]
) -> None:
    folds, settings = split.folds, split.settings
    groups = placing.shuffled(groups, settings.seed)
    if name in ROTATING:
        placing.cross_validate(folds, groups, settings.folds, settings.test)
    elif name == "loso":
        _leave_attempts_out(split, groups, attempts)
    elif name != "own":
        most_folds = UNSEEN_FOLDS if name == UNSEEN else len(folds) + len(groups)
        if len(groups) <= most_folds:
            by_name = sorted(groups, key=lambda group: _fold_order(split.videos[group[0]].trainee))
            placing.leave_out(folds, by_name, most_folds)
        else:
            placing.leave_out(folds, groups, most_folds)
    for number, fold in enumerate(folds, 1):
        placing.take_validation(fold, placing.shuffled(groups, [settings.seed, number]))


def _fold_order(trainee: str) -> tuple[int, str]:
    """Plain names come first, then numbered ones by length. Another order would change results."""
    length = len(trainee) if trainee[-1].isdigit() else 0
    return length, trainee.casefold()


def _leave_attempts_out(
    split: SavedSplit, groups: list[Group], attempts: Mapping[str, int]
) -> None:
    by_attempt: dict[int, Group] = defaultdict(tuple)
    for group in groups:
        if numbers := [attempts[video] for video in group if video in attempts]:
            by_attempt[min(numbers)] += group
    if len(by_attempt) < 2:
        raise TooSmall("The 'loso' split needs at least 2 attempt numbers. Choose another split.")
    for attempt, videos in by_attempt.items():
        for fold in split.folds:
            parts = placing.parts_of(videos, fold)
            if "test" in parts and len(parts) > 1:
                raise SurgError(
                    f"The saved split no longer leaves attempt {attempt} out as a whole. "
                    f"Undo the change to the attempt numbers, or {split.how_to_redraw}"
                )
    in_order = [by_attempt[attempt] for attempt in sorted(by_attempt)]
    placing.leave_out(split.folds, in_order, len(split.folds) + len(in_order))


def _usable_folds(name: str, split: SavedSplit, present: Mapping[str, str]) -> list[Fold]:
    """The folds over today's videos, less those whose held-out videos have all left."""
    held_out = "val" if name in ROTATING else "test"
    folds = [fold_of(number, fold, present) for number, fold in enumerate(split.folds, 1)]
    folds = [fold for fold in folds if getattr(fold, held_out)]
    if not folds:
        raise TooSmall(
            f"Only test videos are left of the saved split. Rate more, or {split.how_to_redraw}"
        )
    for fold in folds:
        if empty := [part for part in PARTS if not getattr(fold, part)]:
            remedy = "Rate more or choose another split."
            if split.path.exists():
                remedy = f"Rate more, or {split.how_to_redraw}"
            raise TooSmall(
                f"Fold {fold.number} of the '{name}' split has no {empty[0]} video. {remedy}"
            )
    return folds
