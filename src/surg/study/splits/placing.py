"""Placing groups of videos in folds. Whatever has a place already keeps it."""

from collections import Counter

from surg.errors import SurgError
from surg.files import digest
from surg.study.splits.groups import Group
from surg.study.splits.saved import Placement

VALIDATION_SHARE = 0.2  # of the training side, where the folds do not rotate validation


class TooSmall(SurgError):
    """The study has too few videos, trainees or attempts for the split."""


def shuffled(groups: list[Group], seed: object) -> list[Group]:
    """An order that is the same on every machine and library version."""
    return sorted(groups, key=lambda group: digest([seed, group[0]]))


def parts_of(group: Group, fold: Placement) -> set[str]:
    """The parts that hold a video of the group."""
    return {fold[video] for video in group if video in fold}


def join_groups(folds: list[Placement], groups: list[Group]) -> None:
    """New videos go where the rest of their group is."""
    for fold in folds:
        for group in groups:
            if part := next((fold[video] for video in group if video in fold), None):
                _place(fold, group, part)


def cross_validate(
    folds: list[Placement], strata: list[list[Group]], fold_count: int, test_share: float
) -> None:
    """One test part for all folds; the other groups take turns at validation.

    Each of `strata`, which may overlap, gets its share of the test part.
    """
    if not folds:
        most = max(map(len, strata))
        folds += [{} for _ in range(min(fold_count, most - _test_size(most, test_share)))]
    for groups in sorted(strata, key=len):
        _rotate(folds, groups, _test_size(len(groups), test_share))


def _test_size(groups: int, share: float) -> int:
    return max(1, min(round(share * groups), groups - 2))


def _rotate(folds: list[Placement], groups: list[Group], test_size: int) -> None:
    new = [group for group in groups if group[0] not in folds[0]]
    tested = sum(folds[0].get(group[0]) == "test" for group in groups)
    lacking = max(0, test_size - tested)
    for fold in folds:
        for group in new[:lacking]:
            _place(fold, group, "test")
    sizes = [_size(fold, "val") for fold in folds]
    for group in sorted(new[lacking:], key=len, reverse=True):
        smallest = sizes.index(min(sizes))
        sizes[smallest] += len(group)
        for index, fold in enumerate(folds):
            _place(fold, group, "val" if index == smallest else "train")


def leave_out(folds: list[Placement], groups: list[Group], most_folds: int) -> None:
    """Test each group in one fold: a new one, or the smallest once there are `most_folds`."""
    tested_in = {video: fold for fold in folds for video, part in fold.items() if part == "test"}
    for group in groups:
        fold = next((tested_in[video] for video in group if video in tested_in), None)
        if fold is None and len(folds) < most_folds:
            fold = {}
            folds.append(fold)
        elif fold is None:
            fold = min(folds, key=lambda fold: _size(fold, "test"))
        _place(fold, group, "test")


def take_validation(fold: Placement, groups: list[Group]) -> None:
    """Groups without a place fill validation up to its share, and then go to training."""
    sizes = Counter(fold.get(group[0]) for group in groups)
    training_side = len(groups) - sizes["test"]
    lacking = max(1, round(VALIDATION_SHARE * training_side)) - sizes["val"]
    new = [group for group in groups if group[0] not in fold]
    for index, group in enumerate(new):
        _place(fold, group, "val" if index < lacking else "train")


def replace_validation(folds: list[Placement], present: list[Group]) -> None:
    """The one move ever made: a fold whose validation has left the study takes a training group."""
    for fold in folds:
        if all(fold[group[0]] != "val" for group in present):
            spare = next((group for group in present if fold[group[0]] == "train"), ())
            fold.update(dict.fromkeys(spare, "val"))


def _size(fold: Placement, part: str) -> int:
    return list(fold.values()).count(part)


def _place(fold: Placement, group: Group, part: str) -> None:
    for video in group:
        fold.setdefault(video, part)
