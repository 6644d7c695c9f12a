"""The splits that are drawn over people or videos. Ratings and labels share each one's file."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

from pydantic import Field

from surg.errors import Problem, SurgError, require_known, some
from surg.progress import log
from surg.study.model import PARTS, Fold, Kind, Study
from surg.study.splits import placing
from surg.study.splits.groups import Group, group_videos
from surg.study.splits.next import KNOWN, NEXT, next_folds
from surg.study.splits.own import check_parts, follow_sheet
from surg.study.splits.placing import TooSmall
from surg.study.splits.saved import DrawSettings, SavedSplit, SavedVideo, fold_of, open_split

NAMES = ("trainee", "video", "louo", "loso", NEXT, "own")
UNSEEN = "unseen"  # every trainee is tested once; it feeds the verdict
UNSEEN_FOLDS = 10
BY_TRAINEE = ("trainee", "louo", UNSEEN)
WITH_HISTORY = (NEXT, KNOWN)  # a head may use the tested trainee's rated attempts
FOR_VERDICT = (UNSEEN, KNOWN)  # trained beside whatever was asked for; they keep no weights
ROTATING = ("trainee", "video")  # one test part, and validation in turns
MORE = {"skill": "Rate more", "workflow": "Label more"}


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
    study: Study,
    name: str | None,
    contents: Mapping[str, str],
    *,
    save: bool = False,
    kind: Kind = "skill",
) -> tuple[str, list[Fold], list[Problem]]:
    """As `skill_folds`, but with the notices returned.

    The split places the rated and the labelled videos together. The folds hold those of one `kind`.
    """
    if kind == "skill" and study.ratings is None:
        raise SurgError(f"{study.root} has no ratings to split. `surg check` says what is missing.")
    asked = name or study.settings.split.name
    name = asked or default_name(study)
    if name not in FOR_VERDICT:
        require_known("split", [name], NAMES)
    wanted = sorted(study.videos_for(kind) & contents.keys())
    if name in WITH_HISTORY and kind != "skill":
        raise SurgError(f"The '{name}' split is for ratings. Choose another for labels by time.")
    _require_column(name, study, wanted, kind)
    if name in WITH_HISTORY:
        return name, next_folds(study.require_ratings(), name, contents), []
    contents = {video: contents[video] for video in _placed(name, study) if video in contents}
    people, surgeries = study.people, _surgeries(study, contents)

    split = _open(study, name, contents, people)
    if name == "own":
        given = {video: study.parts[video] for video in contents}
        split.notices += check_parts(given, contents, people, surgeries, asked_for=bool(asked))
        saved = split.folds[0] if split.folds else {}
        fold, groups = follow_sheet(saved, given, contents, people, surgeries)
        split.folds = [fold]
        groups_with_absent = groups
    else:
        groups = _groups(name, {video: split.videos[video] for video in contents}, surgeries)
        groups_with_absent = _groups(name, split.videos, surgeries)
    _refuse_leaks(split, groups, people)
    wanted_groups = _with_any(groups, set(wanted))
    _require_three(name, wanted_groups, kind)
    placing.join_groups(split.folds, groups + groups_with_absent)
    _place_new_groups(name, split, groups_with_absent, study)
    seed = split.settings.seed
    if name not in ROTATING:
        placing.replace_validation(split.folds, placing.shuffled(groups, seed))

    of_kind = replace(split, folds=[dict(fold) for fold in split.folds])
    if name not in ROTATING:  # the saved validation part may hold only videos of the other kind
        placing.replace_validation(of_kind.folds, placing.shuffled(wanted_groups, seed))
    folds = _usable_folds(name, of_kind, dict.fromkeys(wanted), kind)
    if kind == "workflow" and name != "own":  # the skill report has words of its own for this
        split.notices += _divided_people(name, folds, people)
    if save:
        split.save()
    return name, folds, split.notices


def _divided_people(name: str, folds: list[Fold], people: Mapping[str, str]) -> list[Problem]:
    def named(videos: tuple[str, ...]) -> set[str]:
        return {people[video] for video in videos if video in people}

    both = sorted({person for fold in folds for person in named(fold.test) & named(fold.train)})
    message = (
        f"The '{name}' split tests on people that it also learns from: {some(both)}. Its figures "
        "do not hold for a new person; --split louo gives those."
    )
    return [Problem(message, notice=True)] if both and len(set(people.values())) > 1 else []


def default_name(study: Study) -> str:
    if study.parts:
        return "own"
    return "trainee" if study.ratings and study.ratings.trainees else "video"


def _placed(name: str, study: Study) -> list[str]:
    """The videos that the split can place. The verdict's is about the ratings alone."""
    videos = study.videos_for("skill") if name == UNSEEN else study.labelled
    if name in BY_TRAINEE:
        videos &= study.people.keys()
    elif name == "own":
        videos &= study.parts.keys()
    return sorted(videos)


def _surgeries(study: Study, videos: Mapping[str, str]) -> dict[str, str]:
    labelled = study.labels.videos if study.labels else {}
    return {video: frames.surgery for video, frames in labelled.items() if video in videos}


def _with_any(groups: list[Group], videos: Set[str]) -> list[Group]:
    return [group for group in groups if not videos.isdisjoint(group)]


def _attempts(study: Study) -> dict[str, int]:
    return study.ratings.attempts if study.ratings else {}


def _require_column(name: str, study: Study, videos: list[str], kind: Kind) -> None:
    needs: dict[str, tuple[str, Mapping[str, object]]] = {
        **dict.fromkeys((*BY_TRAINEE, NEXT), ("trainee", study.people)),
        "loso": ("attempt", _attempts(study)),
        "own": ("split", study.parts),
    }
    if name not in needs:
        return
    column, filled = needs[name]
    if lacking := [video for video in videos if video not in filled]:
        remedy = f"Fill it in for {some(lacking)}" if filled else "Add one"
        sheet = "sheet" if kind == "skill" else "rating sheet" if name == "loso" else "labels sheet"
        raise SurgError(
            f"The '{name}' split needs the {sheet}'s `{column}` column. {remedy}, or choose "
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


def _groups(
    name: str, videos: Mapping[str, _RatedVideo], surgeries: Mapping[str, str]
) -> list[Group]:
    contents = {video: saved.content for video, saved in videos.items()}
    trainees = {video: saved.trainee for video, saved in videos.items() if saved.trainee}
    return group_videos(contents, trainees if name in BY_TRAINEE else {}, surgeries)


def _refuse_leaks(split: SavedSplit, groups: list[Group], trainees: Mapping[str, str]) -> None:
    for group in groups:
        if any(len(placing.parts_of(group, fold)) > 1 for fold in split.folds):
            people = sorted({trainees[video] for video in group if video in trainees})
            whose = f" ({some(people)})" if people else ""
            raise SurgError(
                f"The saved split would now leak: it separates {some(group)}{whose}, which are "
                f"one trainee's, one surgery's or identical copies. Undo that change, or "
                f"{split.how_to_redraw}"
            )


def _require_three(name: str, groups: list[Group], kind: Kind) -> None:
    if name not in ("loso", "own") and len(groups) < 3:
        unit = "trainees" if name in BY_TRAINEE else "different videos"
        remedy = MORE[kind]
        if name == "trainee":
            remedy += ", or use --split video (it says nothing about new trainees)"
        raise TooSmall(
            f"The '{name}' split needs at least 3 {unit}, one each to train, validate and test; "
            f"this study has {len(groups)} (identical copies count once). {remedy}."
        )


def _place_new_groups(name: str, split: SavedSplit, groups: list[Group], study: Study) -> None:
    folds, settings = split.folds, split.settings
    groups = placing.shuffled(groups, settings.seed)
    if name in ROTATING:
        absent = split.videos.keys() - study.labelled
        strata = [_with_any(groups, study.videos_for(kind) | absent) for kind in study.kinds]
        placing.cross_validate(folds, strata, settings.folds, settings.test)
    elif name == "loso":
        _leave_attempts_out(split, groups, _attempts(study))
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


def _usable_folds(
    name: str, split: SavedSplit, present: Mapping[str, None], kind: Kind
) -> list[Fold]:
    """The folds over today's videos, less those whose held-out videos have all left."""
    held_out = "val" if name in ROTATING else "test"
    folds = [fold_of(number, fold, present) for number, fold in enumerate(split.folds, 1)]
    folds = [fold for fold in folds if getattr(fold, held_out)]
    if not folds:
        raise TooSmall(
            f"Only test videos are left of the saved split. {MORE[kind]}, or {split.how_to_redraw}"
        )
    for fold in folds:
        if empty := [part for part in PARTS if not getattr(fold, part)]:
            remedy = f"{MORE[kind]} or choose another split."
            if split.path.exists():
                remedy = f"{MORE[kind]}, or {split.how_to_redraw}"
            raise TooSmall(
                f"Fold {fold.number} of the '{name}' split has no {empty[0]} video. {remedy}"
            )
    return folds
