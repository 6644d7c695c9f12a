"""The splits over surgeries: drawn once, saved, and then only extended."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

from surg.errors import Problem, SurgError, require_known, some
from surg.study.model import Fold, Labels, Study
from surg.study.splits.saved import (
    DrawSettings,
    Placement,
    SavedSplit,
    fold_of,
    open_split,
    placement_of,
)
from surg.study.workflow.official import CHOLECT50_FOLDS, NEVER_ROTATED, cholec_surgery
from surg.study.workflow.placing import FoldPlacer
from surg.study.workflow.roster import LabelledVideo, Roster, WorkflowSplit
from surg.study.workflow.surgeries import guard, surgeries_of

__all__ = ["SPLITS", "guard", "surgeries_of", "workflow_folds"]

# Each fold's number, and the parts that the split gives to the videos that it rotates.
Rotation = Iterator[tuple[int, Placement]]


def workflow_folds(
    study: Study,
    name: str | None = None,
    contents: Mapping[str, str] | None = None,
    *,
    save: bool = False,
    earlier: Sequence[Fold] = (),
) -> tuple[str, list[Fold], list[Problem]]:
    """The split's name, its folds, and what users should know. Nothing may train on an error.

    `contents` has each video's checksum; with it, copies of a video count as one surgery, and a
    renamed video keeps its place. A split with an error is never saved. `earlier` has the folds of
    runs that were trained before the split was saved, and stands in for the file while there is
    none. Where two of those disagree, the first counts. The folds hold any rated videos too.
    """
    name = name or SPLITS[0]
    require_known("split of a workflow study", [name], SPLITS)
    labels, contents = study.labels, contents or {}
    if not labels or not labels.videos:
        raise SurgError("The study has no labelled frames. `surg check` says why.")
    split = open_split(study.runs_dir, name, DrawSettings(seed=study.settings.seed), LabelledVideo)
    from_file = bool(split.folds)
    if not from_file:
        _adopt(name, split, earlier, labels)
    folds, problems = _extend(name, split, study, contents)
    if _has_error(problems) and from_file:
        message = f"No surgery moves in a saved split. If one has to, {split.how_to_redraw}"
        problems.append(Problem(message))
    elif _has_error(problems) and earlier:  # there is no file that the user could delete
        split = SavedSplit(split.path, split.settings)
        folds, problems = _extend(name, split, study, contents)
        message = f"The '{name}' split of the earlier runs no longer fits, and is drawn anew."
        problems.append(Problem(message, notice=True))
    if save and not _has_error(problems):
        split.save()
    return name, folds, split.notices + problems


def _has_error(problems: list[Problem]) -> bool:
    return not all(problem.notice for problem in problems)


def _adopt(name: str, split: WorkflowSplit, earlier: Sequence[Fold], labels: Labels) -> None:
    """Fill an empty split with the folds of earlier runs, which tell nothing else of a video."""
    rotated = {video for video, rows in labels.videos.items() if rows.dataset not in NEVER_ROTATED}
    tested: set[str] = set()
    for fold in earlier:
        placement = _numbered(split, fold.number)
        if placement or (name == "surgery" and tested.intersection(fold.test)):
            continue
        placement.update(placement_of(fold))
        tested |= rotated.intersection(fold.test)
        for video in placement.keys() - split.videos.keys():
            split.videos[video] = LabelledVideo(
                content="",
                surgery="",
                dataset="",
                part="",
            )


def _numbered(split: WorkflowSplit, number: int) -> Placement:
    """The fold of that number, which is empty until it has been drawn."""
    split.folds += [{} for _ in range(number - len(split.folds))]
    return split.folds[number - 1]


def _extend(
    name: str, split: WorkflowSplit, study: Study, contents: Mapping[str, str]
) -> tuple[list[Fold], list[Problem]]:
    roster = Roster(split, study, contents)
    folds = []
    notices: dict[str, dict[int, list[str]]] = defaultdict(dict)  # by heading, then fold
    faults: dict[str, list[int]] = defaultdict(list)
    for number, rotated in _ROTATIONS[name](roster, split.folds):
        placement = _numbered(split, number)
        parts = (placement.get(v, part) for v, part in rotated.items() if v in roster.present)
        if rotated and "test" not in parts:
            continue  # the fold keeps its number, in case its surgeries come to the study
        placer = FoldPlacer(roster, placement, rotated)
        placer.extend()
        for heading, items in placer.notices(split.path).items():
            notices[heading][number] = items
        if fault := placer.fault():
            faults[fault].append(number)
        folds.append(fold_of(number, placement, roster.present))
    if not folds:
        raise SurgError(f"The split '{name}' needs {_NEEDS[name]}.")
    problems = []
    for heading, by_fold in notices.items():
        # Leaving one out makes many folds, of which the same is said once.
        for numbers in [list(by_fold)] if name == "surgery" else [[n] for n in by_fold]:
            named = dict.fromkeys(item for number in numbers for item in by_fold[number])
            message = f"{_where(name, numbers)}{heading}: {some(list(named), 30)}."
            problems.append(Problem(message, notice=True))
    problems += [Problem(_where(name, numbers) + fault) for fault, numbers in faults.items()]
    for fold in folds:
        problems += guard(fold, roster.surgery, roster.people)
    return folds, list(dict.fromkeys(problems))


def _where(name: str, folds: Collection[int]) -> str:
    if name == "paper":  # it has just the one
        return ""
    return f"Fold{'s' * (len(folds) > 1)} {some(list(map(str, folds)))}: "


def _paper(roster: Roster, saved: list[Placement]) -> Rotation:
    yield 1, {}


def _cholect50(roster: Roster, saved: list[Placement]) -> Rotation:
    surgeries = {
        v: known.surgery for v, known in roster.videos.items() if known.dataset == "CholecT50"
    }
    if not surgeries:
        return
    for number, tested in enumerate(CHOLECT50_FOLDS, 1):
        next_fold = CHOLECT50_FOLDS[number % len(CHOLECT50_FOLDS)]
        parts = {cholec_surgery(n): "val" for n in next_fold[:5]}  # as in the dataset's own figure
        parts |= {cholec_surgery(n): "test" for n in tested}
        yield number, {video: parts.get(surgery, "train") for video, surgery in surgeries.items()}


def _each_surgery(roster: Roster, saved: list[Placement]) -> Rotation:
    """A surgery keeps its fold. New ones take, by name, the numbers that are free."""
    rotated = [
        video for video, known in roster.videos.items() if known.dataset not in NEVER_ROTATED
    ]
    if not rotated:
        return
    left_out = {
        number: roster.surgeries(video for video in rotated if fold.get(video) == "test")
        for number, fold in enumerate(saved, 1)
        if fold
    }
    today = roster.surgeries(video for video in rotated if video in roster.present)
    free_numbers = (number for number in count(1) if number not in left_out)
    for surgery in sorted(today.difference(*left_out.values())):
        left_out[next(free_numbers)] = {surgery}
    for number, tested in sorted(left_out.items()):
        yield number, {v: "test" if roster.surgery[v] in tested else "train" for v in rotated}


_ROTATIONS = {"paper": _paper, "cholect50": _cholect50, "surgery": _each_surgery}
_NEEDS = {
    "cholect50": "CholecT50 or CholecT45 in the study",
    "surgery": "CholecT50, CholecT45 or your own videos",
}
SPLITS = tuple(_ROTATIONS)
