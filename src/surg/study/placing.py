"""Placing groups of videos in folds. Whatever has a place already keeps it."""

from collections import Counter

from surg.files import digest

VALIDATION_SHARE = 0.2  # of the training side, where the folds do not rotate validation

Group = tuple[str, ...]  # videos that stay together
Placement = dict[str, str]  # one fold: video -> part


def shuffled(groups: list[Group], seed: object) -> list[Group]:
    """An order that is the same on every machine and library version."""
    return sorted(groups, key=lambda group: digest([seed, group[0]]))


def join_groups(folds: list[Placement], groups: list[Group]) -> None:
    """New videos go where the rest of their group is."""
    for fold in folds:
        for group in groups:
            if part := next((fold[video] for video in group if video in fold), None):
                _place(fold, group, part)


def cross_validate(folds: list[Placement], groups: list[Group], count: int, share: float) -> None:
    """One test part for all folds; the other groups take turns at validation."""
    tested = max(1, min(round(share * len(groups)), len(groups) - 2))
    if not folds:
        folds += [{} for _ in range(min(count, len(groups) - tested))]
    new = [group for group in groups if group[0] not in folds[0]]
    wanted = max(0, tested - sum(folds[0].get(group[0]) == "test" for group in groups))
    for fold in folds:
        fold.update((video, "test") for group in new[:wanted] for video in group)
    sizes = [Counter(fold.values())["val"] for fold in folds]
    for group in sorted(new[wanted:], key=len, reverse=True):
        smallest = sizes.index(min(sizes))
        sizes[smallest] += len(group)
        for number, fold in enumerate(folds):
            _place(fold, group, "val" if number == smallest else "train")


def leave_out(folds: list[Placement], groups: list[Group], most: int) -> None:
    """Test each group in one fold: its own, or the smallest once there are `most` folds."""
    homes = {v: fold for fold in folds for v, part in fold.items() if part == "test"}
    for group in groups:
        home = next((homes[video] for video in group if video in homes), None)
        if home is None and len(folds) < most:
            folds.append(home := {})
        elif home is None:
            home = min(folds, key=lambda fold: Counter(fold.values())["test"])
        _place(home, group, "test")


def take_validation(fold: Placement, groups: list[Group]) -> None:
    """Groups without a place fill validation up to its share, and then go to training."""
    parts = Counter(fold.get(group[0]) for group in groups)
    wanted = max(1, round(VALIDATION_SHARE * (len(groups) - parts["test"]))) - parts["val"]
    for number, group in enumerate(group for group in groups if group[0] not in fold):
        _place(fold, group, "val" if number < wanted else "train")


def replace_validation(folds: list[Placement], present: list[Group]) -> None:
    """The one move ever made: a fold whose validation has left the study takes a training group."""
    for fold in folds:
        if all(fold[group[0]] != "val" for group in present):
            spare = next((group for group in present if fold[group[0]] == "train"), ())
            fold.update(dict.fromkeys(spare, "val"))


def _place(fold: Placement, group: Group, part: str) -> None:
    for video in group:
        fold.setdefault(video, part)
