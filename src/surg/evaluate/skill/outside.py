"""Reads an outside model's skill predictions; docs/evaluation.md gives the format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from surg.errors import Problem, SurgError, raise_errors, some
from surg.evaluate.rows import OUTSIDE
from surg.evaluate.skill.predictions import FoldScores, Predictions, median_score, true_scores
from surg.heads.skill.baselines import MEAN
from surg.metrics.intervals import mean_defined
from surg.runs.run import Model
from surg.runs.splits import Split
from surg.study.model import Ratings
from surg.study.names import MissingVideo, VideoNames
from surg.study.sheets import Sheet, SheetRow, read_sheet, to_number

SCORED_VIDEO = "scored video"  # heads the table that `predict` writes
Folds = dict[int, dict[str, list[float]]]
Models = dict[tuple[str, str], Folds]  # by name and split


def read_predictions(
    path: Path, ratings: Ratings, videos: VideoNames, split: Split | None = None
) -> tuple[list[Predictions], list[Problem]]:
    """Each model in the file, and notices. Every fault in the file is raised at once.

    The folds are those of `split`, or without one the file's own.
    """
    sheet = read_sheet(path, ["video", SCORED_VIDEO])
    columns = {
        name: sheet.column(name, prefer_exact=True)
        for name in ("video", "model", "split", "fold", "file")
    }
    is_from_predict = columns["video"] is None
    if is_from_predict:
        columns["video"] = sheet.column(SCORED_VIDEO)
    find = partial(_find, videos, is_from_predict)
    scores = {name: sheet.column(name, prefer_exact=True) for name in ratings.dimensions}
    if absent := [name for name, column in scores.items() if column is None]:
        raise SurgError(f"{sheet.source} needs a column for each dimension. Add: {some(absent)}.")
    models: Models = defaultdict(lambda: defaultdict(dict))
    problems, unrated, declined, learned = list(sheet.problems), [], [], []
    for row in sheet.rows:
        cell = {
            name: "" if column is None else row.cells[column] for name, column in columns.items()
        }
        try:
            with sheet.errors_at(row):
                video = find(cell["video"], cell["file"])
            if video not in ratings.targets:
                unrated.append(video)
                continue
            if is_from_predict and not any(row.cells[column or 0] for column in scores.values()):
                declined.append(video)
                continue
            if any("trained on this video" in text for text in row.cells):
                learned.append(video)
            folds = models[cell["model"] or OUTSIDE, cell["split"] or OUTSIDE]
            fold = folds[_fold(sheet, row, columns["fold"])]
            if video in fold:
                raise SurgError(
                    f"{sheet.place(row)}: '{video}' is predicted twice. Delete one row, or tell "
                    "them apart with a `model` or `fold` column."
                )
            fold[video] = list(_scores(sheet, row, scores.values(), ratings.targets[video]))
        except SurgError as error:
            problems.append(Problem(str(error)))
    raise_errors(problems)
    if not models:
        raise SurgError(f"{sheet.source} predicts no rated video. Add a row for each.")
    remarks = {
        "Not scored, as they have no rating": unrated,
        "Not scored, as the model declined them": declined,
        "The errors are too low, as the model was trained on": learned,
    }
    if split:
        placed = _on_split(sheet.source, models, split)
        tested = {video for fold in split.folds for video in fold.test}
        remarks[f"Not scored, as the {split.name} split never tests them"] = sorted(
            _videos(models.values()) - tested
        )
        for (name, _), folds in placed.items():
            lacking = tested - _videos([folds]) - set(declined)
            remarks[f"'{name}' has no prediction for these test videos"] = sorted(lacking)
        models = placed
    notices = [
        Problem(f"{what}: {some(ids)}.", notice=True) for what, ids in remarks.items() if ids
    ]
    return _with_baselines(ratings, models, split), notices


def _find(videos: VideoNames, is_from_predict: bool, name: str, file: str) -> str:
    """`predict` also scores videos from outside the study, and tells namesakes by their folder."""
    if not is_from_predict:
        return videos.find(name)
    try:
        return videos.find(name, PureWindowsPath(file).parent.name)  # it takes either slash
    except MissingVideo:
        return name


def _fold(sheet: Sheet, row: SheetRow, column: int | None) -> int:
    number = 1.0 if column is None else to_number(row.cells[column])
    if number is None or not number.is_integer():
        raise SurgError(f"{sheet.place(row, column)}: give the fold as a whole number.")
    return int(number)


def _scores(
    sheet: Sheet, row: SheetRow, columns: Iterable[int | None], truth: np.ndarray
) -> Iterator[float]:
    for column, rated in zip(columns, truth, strict=True):
        assert column is not None
        score = to_number(row.cells[column])
        if score is None and not np.isnan(rated):
            raise SurgError(
                f"{sheet.place(row, column)}: '{row.cells[column][:40]}' is not a number. "
                "Give a prediction for every rated score."
            )
        yield np.nan if score is None else score


def _videos(models: Iterable[Folds]) -> set[str]:
    return {video for folds in models for scores in folds.values() for video in scores}


def _on_split(source: object, models: Models, split: Split) -> Models:
    """Each prediction under the folds that test its video. Other splits' rows are passed over."""
    named = sorted({name for _, name in models})
    if not {split.name, OUTSIDE}.intersection(named):
        raise SurgError(
            f"The `split` column of {source} names {some(named)}, and not {split.name}. "
            "Leave out --split to score the file's own folds."
        )
    tests = {fold.number: fold.test for fold in split.folds}
    placed: Models = {}
    for (model, name), folds in models.items():
        if name not in (split.name, OUTSIDE):
            continue
        if len(folds) == 1:
            folds = dict.fromkeys(tests, *folds.values())
        elif strays := [(v, n) for n in folds for v in folds[n] if v not in tests.get(n, ())]:
            video, number = strays[0]
            raise SurgError(
                f"{source} has {video} in fold {number}, which does not test it under the "
                f"{split.name} split. Use the folds of `study.folds('{split.name}')`, which count "
                "from 1, or leave out --split to score the file's own folds."
            )
        placed[model, split.name] = {
            number: scored
            for number, scores in folds.items()
            if (scored := {video: scores[video] for video in tests[number] if video in scores})
        }
    if not (placed := {model: folds for model, folds in placed.items() if folds}):
        raise SurgError(f"{source} predicts no test video of the {split.name} split.")
    return placed


def _with_baselines(ratings: Ratings, models: Models, known: Split | None) -> list[Predictions]:
    """Unless the split is `known`, a fold's training side is every other rated video, or all."""
    sides = {fold.number: fold.train for fold in known.folds} if known else {}
    borrowed = {fold.number: fold.val for fold in known.folds} if known and known.leaves_out else {}
    tested: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for (_, split), folds in models.items():
        for number, scores in folds.items():
            tested[split][number] |= scores.keys()

    def training(split: str, number: int) -> list[str]:
        untested = ratings.targets.keys() - tested[split][number]
        return sorted(sides.get(number) or untested or ratings.targets)

    def mean_of(split: str, number: int) -> list[float]:
        videos = [*training(split, number), *borrowed.get(number, ())]
        mean = mean_defined(true_scores(ratings, videos), axis=0)
        return np.nan_to_num(mean, nan=sum(ratings.scale) / 2).tolist()

    def fold_scores(split: str, number: int, scores: dict[str, list[float]]) -> FoldScores:
        median = median_score(ratings, training(split, number))
        return FoldScores(number, tuple(scores), np.array(list(scores.values())), median)

    baselines = {
        (MEAN.name, split): {
            number: dict.fromkeys(sorted(videos), mean_of(split, number))
            for number, videos in folds.items()
        }
        for split, folds in tested.items()
    }
    predictions = []
    for (head, split), folds in (baselines | models).items():
        scored = tuple(fold_scores(split, number, folds[number]) for number in sorted(folds))
        predictions.append(Predictions(Model("skill", head, split), "test", scored))
    return predictions
