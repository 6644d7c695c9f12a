"""Reads an outside model's skill predictions; docs/evaluation.md gives the format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from surg.errors import Problem, SurgError, raise_errors, some
from surg.evaluate.skill.predictions import FoldScores, Predictions, median_score, true_scores
from surg.heads.skill.baselines import MEAN
from surg.metrics.intervals import mean_defined
from surg.runs.run import Model
from surg.study.model import Ratings
from surg.study.names import MissingVideo, VideoNames
from surg.study.sheets import Sheet, SheetRow, read_sheet, to_number

OUTSIDE = "outside"  # the head and split of predictions that name neither
SCORED_VIDEO = "scored video"  # heads the table that `predict` writes
Folds = dict[int, dict[str, list[float]]]


def read_predictions(
    path: Path, ratings: Ratings, videos: VideoNames
) -> tuple[list[Predictions], list[Problem]]:
    """Each model in the file, and notices. Every fault in the file is raised at once."""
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
    models: dict[tuple[str, str], Folds] = defaultdict(lambda: defaultdict(dict))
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
    notices = [
        Problem(f"{what}: {some(ids)}.", notice=True) for what, ids in remarks.items() if ids
    ]
    return _with_baselines(ratings, models), notices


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


def _with_baselines(ratings: Ratings, models: dict[tuple[str, str], Folds]) -> list[Predictions]:
    """A fold's training side is taken to be every other rated video, or all if there is none."""
    tested: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for (_, split), folds in models.items():
        for number, scores in folds.items():
            tested[split][number] |= scores.keys()

    def training(split: str, number: int) -> list[str]:
        untested = ratings.targets.keys() - tested[split][number]
        return sorted(untested or ratings.targets)

    def mean_of(split: str, number: int) -> list[float]:
        mean = mean_defined(true_scores(ratings, training(split, number)), axis=0)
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
