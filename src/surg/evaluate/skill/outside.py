"""Reads an outside model's skill predictions; docs/evaluation.md gives the format."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from surg.errors import Problem, SurgError, raise_errors, some
from surg.evaluate.skill.predictions import FoldScores, Predictions, median_score, true_scores
from surg.metrics.intervals import mean_defined
from surg.runs.run import Model
from surg.study.model import Ratings
from surg.study.names import VideoNames
from surg.study.tables import Row, Table, read_table, to_number

OUTSIDE = "outside"  # the head and split of predictions that name neither
Folds = dict[int, dict[str, list[float]]]


def read_predictions(
    path: Path, ratings: Ratings, videos: VideoNames
) -> tuple[list[Predictions], list[Problem]]:
    """Each model in the file, and notices. Every fault in the file is raised at once."""
    table = read_table(path, ["video"])
    columns = {name: _column(table, name) for name in ("video", "model", "split", "fold")}
    scores = [_column(table, dimension) for dimension in ratings.dimensions]
    if absent := [d for d, at in zip(ratings.dimensions, scores, strict=True) if at is None]:
        raise SurgError(f"{table.source} needs a column for each dimension. Add: {some(absent)}.")
    models: dict[tuple[str, str], Folds] = defaultdict(lambda: defaultdict(dict))
    problems, unrated = list(table.problems), []
    for row in table.rows:
        cell = {name: "" if at is None else row.cells[at] for name, at in columns.items()}
        try:
            video = _video(table, row, cell["video"], videos)
            if video not in ratings.targets:
                unrated.append(video)
                continue
            own = models[cell["model"] or OUTSIDE, cell["split"] or OUTSIDE]
            fold = own[_fold(table, row, columns["fold"])]
            if video in fold:
                raise SurgError(
                    f"{table.place(row)}: '{video}' is predicted twice. Delete one row, or tell "
                    "them apart with a `model` or `fold` column."
                )
            fold[video] = list(_scores(table, row, scores, ratings.targets[video]))
        except SurgError as error:
            problems.append(Problem(str(error)))
    raise_errors(problems)
    if not models:
        raise SurgError(f"{table.source} predicts no rated video. Add a row for each.")
    notices = [Problem(f"Not scored, as they have no rating: {some(unrated)}.", notice=True)]
    return _with_baselines(ratings, models), notices if unrated else []


def _column(table: Table, name: str) -> int | None:
    found = table.columns(name)
    exact = [at for at in found if table.header[at] == name] or found
    if len(exact) > 1:
        raise SurgError(f"{table.source} has more than one column named '{name}'. Keep one.")
    return exact[0] if exact else None


def _video(table: Table, row: Row, name: str, videos: VideoNames) -> str:
    try:
        return videos.find(name)
    except SurgError as error:
        raise SurgError(f"{table.place(row)}: {error}") from None


def _fold(table: Table, row: Row, column: int | None) -> int:
    number = 1.0 if column is None else to_number(row.cells[column])
    if number is None or not number.is_integer():
        raise SurgError(f"{table.place(row, column)}: give the fold as a whole number.")
    return int(number)


def _scores(
    table: Table, row: Row, columns: list[int | None], truth: np.ndarray
) -> Iterator[float]:
    for column, rated in zip(columns, truth, strict=True):
        assert column is not None
        score = to_number(row.cells[column])
        if score is None and not np.isnan(rated):
            raise SurgError(
                f"{table.place(row, column)}: '{row.cells[column][:40]}' is not a number. "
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
        return sorted(ratings.targets.keys() - tested[split][number] or ratings.targets)

    def mean_of(split: str, number: int) -> list[float]:
        mean = mean_defined(true_scores(ratings, training(split, number)), axis=0)
        return np.nan_to_num(mean, nan=sum(ratings.scale) / 2).tolist()

    means = {
        ("mean", split): {
            n: dict.fromkeys(sorted(own), mean_of(split, n)) for n, own in folds.items()
        }
        for split, folds in tested.items()
    }
    return [
        Predictions(
            Model("skill", head, split),
            "test",
            tuple(
                FoldScores(
                    n,
                    tuple(own),
                    np.array([*own.values()]),
                    median_score(ratings, training(split, n)),
                )
                for n, own in sorted(folds.items())
            ),
        )
        for (head, split), folds in (means | models).items()
    ]
