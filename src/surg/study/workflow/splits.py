"""Folds of a workflow study, and the guard that follows each surgery across the datasets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from surg.errors import Problem, SurgError, some, unknown
from surg.files import digest
from surg.study.model import PARTS, Fold, Labels, Study
from surg.study.workflow.official import CHOLECT50_FOLDS, cholec_surgery
from surg.study.workflow.reading import OWN

SPLITS = ("paper", "cholect50", "surgery")
SHARES = {"test": 0.2, "val": 0.15}  # of the training surgeries, where a part has to be made
WORDS = {"train": "training", "val": "validation", "test": "test"}

Parts = dict[str, str]  # video id -> part


def workflow_folds(
    study: Study, name: str | None = None, contents: Mapping[str, str] | None = None
) -> tuple[str, list[Fold], list[Problem]]:
    """The split's name, its folds, and what users should know. Nothing may train on an error.

    `contents` has each video's checksum; with it, copies of a video count as one surgery.
    """
    name = name or SPLITS[0]
    if name not in SPLITS:
        raise unknown("split of a workflow study", name, SPLITS)
    if not study.labels or not study.labels.videos:
        raise SurgError("The study has no labelled frames. `surg check` says why.")
    splitter = _Splitter(study.labels, contents or {}, study.settings.seed)
    plans = {"paper": splitter.paper, "cholect50": splitter.cholect50, "surgery": splitter.surgery}
    folds = [
        Fold(number, *(tuple(video for video in parts if parts[video] == part) for part in PARTS))
        for number, parts in plans[name]().items()
    ]
    problems = [problem for fold in folds for problem in guard(fold, splitter.surgeries)]
    return name, folds, list(dict.fromkeys(splitter.problems + problems))


def guard(fold: Fold, surgeries: Mapping[str, str]) -> list[Problem]:
    """Refuse a test surgery that is trained or validated on; name any in both of those parts."""
    places: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for part in PARTS:
        for video in getattr(fold, part):
            places[surgeries[video]][part].append(video)
    problems, shared = [], []
    for surgery, videos in sorted(places.items()):
        if "test" in videos and len(videos) > 1:
            where = " and ".join(f"{some(ids)} in the {WORDS[p]} part" for p, ids in videos.items())
            message = f"Surgery {surgery} is on both sides of the split: {where}."
            problems.append(Problem(f"{message} Put all its videos in one part."))
        elif len(videos) > 1:
            shared.append(f"{surgery} ({', '.join(videos['train'] + videos['val'])})")
    if shared:
        message = (
            "Some surgeries are both trained and validated on, so validation flatters a little"
        )
        problems.append(Problem(f"{message}; the test part is clean: {some(shared)}.", notice=True))
    return problems


def surgeries_of(labels: Labels, contents: Mapping[str, str]) -> dict[str, str]:
    """Each video's surgery. Surgeries that hold copies of one video are taken as one."""
    surgeries = {video: rows.surgery for video, rows in labels.videos.items()}
    first: dict[str, str] = {}
    for video in labels.videos:
        if video in contents and (twin := first.setdefault(contents[video], video)) != video:
            old, new = surgeries[video], surgeries[twin]
            surgeries = {v: new if surgery == old else surgery for v, surgery in surgeries.items()}
    return surgeries


class _Splitter:
    """Makes each split as {fold number: parts}, and notes where it departs from the published."""

    def __init__(self, labels: Labels, contents: Mapping[str, str], seed: int) -> None:
        self.videos = labels.videos
        self.seed = seed
        self.surgeries = surgeries_of(labels, contents)
        self.problems: list[Problem] = []
        self.given = {video: rows.part for video, rows in labels.videos.items() if rows.part}
        self.by_task = {
            task.name: [v for v, rows in labels.videos.items() if rows.observed[:, place].any()]
            for place, task in enumerate(labels.tasks)
        }

    def paper(self) -> dict[int, Parts]:
        unused = [video for video in self.videos if video not in self.given]
        self._notice("Left out, as the paper's split has no place for them", unused)
        return {1: self._complete(dict(self.given), ("test", "val"), "")}

    def cholect50(self) -> dict[int, Parts]:
        by_surgery = {
            rows.surgery: video
            for video, rows in self.videos.items()
            if rows.dataset == "CholecT50"
        }
        official = [[by_surgery.get(cholec_surgery(n)) for n in fold] for fold in CHOLECT50_FOLDS]
        plans = {}
        for number, tested in enumerate(official, 1):
            validated = official[number % len(official)][:5]  # as in the dataset's own figure
            parts = {
                video: "test" if video in tested else "val" if video in validated else "train"
                for video in by_surgery.values()
            }
            if any(tested):
                plans[number] = self._with_other_datasets(parts, f"Fold {number}: ")
        if not plans:
            raise SurgError("The split 'cholect50' needs CholecT50 or CholecT45 in the study.")
        return plans

    def surgery(self) -> dict[int, Parts]:
        rotated = [v for v, rows in self.videos.items() if rows.dataset in ("CholecT50", OWN)]
        if not rotated:
            raise SurgError("The split 'surgery' needs CholecT50, CholecT45 or your own videos.")
        return {
            number: self._with_other_datasets(
                {video: "test" if self.surgeries[video] == left else "train" for video in rotated},
                f"Fold {number}: ",
            )
            for number, left in enumerate(sorted(self._surgeries(rotated)), 1)
        }

    def _with_other_datasets(self, parts: Parts, where: str) -> Parts:
        """Add the other videos in their usual parts, less those that would leak."""
        tested = self._surgeries(video for video in parts if parts[video] == "test")
        seen = self._surgeries(parts) - tested
        others = {video: part for video, part in self.given.items() if video not in parts}
        leaking = [
            video
            for video, part in others.items()
            if self.surgeries[video] in (seen if part == "test" else tested)
        ]
        self._notice(f"{where}dropped, as the same surgery is on the other side", leaking)
        parts = parts | {video: part for video, part in others.items() if video not in leaking}
        return self._complete(parts, ("val",), where)

    def _complete(self, parts: Parts, wanted: Iterable[str], where: str) -> Parts:
        """Give each task the `wanted` parts that it lacks, as whole training surgeries."""
        for part in wanted:
            for task, videos in self.by_task.items():
                if all(parts.get(video) != part for video in videos):
                    moved = self._draw(parts, videos, part)
                    parts |= dict.fromkeys(moved, part)
                    origin = f"{where}'{task}' has no {WORDS[part]} part"
                    self._notice(f"{origin}, so whole training surgeries serve as one", moved)
        if lacking := [WORDS[part] for part in PARTS if part not in parts.values()]:
            self.problems.append(
                Problem(
                    f"{where}No video is left for the {' or '.join(lacking)} part. A study needs "
                    "at least three surgeries, two of them on the training side; add more."
                )
            )
        else:
            for part in ("train", "test") if "test" in wanted else ("train",):
                tasks = [t for t, ids in self.by_task.items() if part not in map(parts.get, ids)]
                self._notice(f"{where}No {WORDS[part]} video has labels for", tasks)
        return dict(sorted(parts.items()))

    def _draw(self, parts: Parts, videos: list[str], part: str) -> list[str]:
        """The videos of some of the surgeries that `videos` train on, leaving at least one."""
        training = self._surgeries(video for video in videos if parts.get(video) == "train")
        order = sorted(training, key=lambda surgery: digest([self.seed, surgery]))
        drawn = order[: min(max(1, round(SHARES[part] * len(order))), len(order) - 1)]
        return [v for v in parts if self.surgeries[v] in drawn and parts[v] != "test"]

    def _surgeries(self, videos: Iterable[str]) -> set[str]:
        return {self.surgeries[video] for video in videos}

    def _notice(self, heading: str, items: list[str]) -> None:
        if items:
            self.problems.append(Problem(f"{heading}: {some(items, 30)}.", notice=True))
