"""What scoring a skill study found, and the tables that span its boards."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from surg.evaluate.names import Names
from surg.evaluate.skill.boards import MODEL_HEADINGS, POOLING, Board, model_cells
from surg.evaluate.skill.predictions import BASELINES, Predictions
from surg.evaluate.skill.scoring import spearman_on_total
from surg.evaluate.skill.verdict import Verdict, exposures
from surg.report.formats import shown
from surg.report.tables import Cell, Table
from surg.runs.store import RunStore
from surg.study.model import Ratings
from surg.train.refits import Refits, can_refit, refit


@dataclass(frozen=True)
class Findings:
    """All that the report of a skill study is drawn from."""

    store: RunStore
    ratings: Ratings
    names: Names
    predictions: Sequence[Predictions]
    boards: Sequence[Board]
    verdict: Verdict

    @property
    def main_boards(self) -> list[Board]:
        """The test boards, and the validation boards of a split that has no test part."""
        tested = {board.split for board in self.boards if board.part == "test"}
        return [b for b in self.boards if b.part == "test" or b.split not in tested]

    @cached_property
    def leading(self) -> Predictions:
        """The predictions that illustrate the report: the verdict's, or else the most accurate."""
        if self.verdict.best:
            return self.verdict.best.predictions
        row = min(
            (row for board in self.main_boards for row in board.rows),
            key=lambda r: (
                r.model.head in BASELINES,
                r.model.setting == "comments",
                r.metrics["mse"].value,
            ),
        )
        return next(o for o in self.predictions if (o.model, o.part) == (row.model, row.part))

    @cached_property
    def refits(self) -> Refits | None:
        """Of the best `auto` model that needs no comments."""
        for own in sorted(self.verdict.standings, key=lambda standing: standing.mse):
            if can_refit(own.predictions.model):
                return refit(self.store, [fold.run for fold in own.predictions.folds if fold.run])
        return None

    def trainee(self, video: str) -> str:
        """The video's trainee as shown; empty if the sheet names none."""
        name = self.ratings.trainees.get(video)
        return self.names("trainee", name) if name else ""

    def ranking(self) -> list[str]:
        """A sentence on how the verdict's model ranks videos, in the terms of JIGSAWS papers."""
        best = self.verdict.best
        if not best:
            return []
        mean = self.verdict.baseline("mean")
        within, pooled = spearman_on_total(self.ratings, best.predictions).values()
        trivial = spearman_on_total(self.ratings, mean.predictions)["pooled"]
        if math.isnan(pooled):
            return []
        text = "On the total score, the best model's Spearman is "
        text += "" if math.isnan(within) else f"{shown(within, 2)} averaged over folds, and "
        text += f"{shown(pooled, 2)} with the folds pooled"
        text += "" if math.isnan(trivial) else f" (where the mean baseline gets {trivial:z.2f})"
        return [f"{text}."]

    def unseen_table(self) -> Table:
        rivals = list(dict.fromkeys(b for own in self.verdict.standings for b in own.gains))
        rivals.sort(key=lambda baseline: baseline != "mean")
        rows: list[list[Cell]] = []
        for own in self.verdict.standings:
            model = own.predictions.model
            gains = [own.gains[b].times(100) if b in own.gains else None for b in rivals]
            spearman = spearman_on_total(self.ratings, own.predictions).values()
            beaten = ", ".join(b for b in own.p_values if b not in own.unbeaten) or "none"
            beats = "" if own.predictions.is_baseline else beaten
            rows.append(
                [
                    *model_cells(model),
                    model.setting or "",
                    own.mae,
                    own.mse,
                    *gains,
                    beats,
                    *spearman,
                ]
            )
        columns = [*MODEL_HEADINGS, "Setting", "MAE", "MSE", *(f"% below {b}" for b in rivals)]
        columns += ["Shown to beat", "Spearman in folds", "Spearman pooled"]
        note = (
            "Every trainee counts equally. '% below' compares squared errors. Spearman is on the "
            "total score."
        )
        note = " ".join([note, POOLING, *exposures(self.verdict.standings)])
        return Table("Every trainee held out in turn", columns, rows, note)

    def per_video(self) -> Table:
        """Each fold's test predictions, in a form that `--predictions` reads back."""
        ratings, names = self.ratings, self.names
        rows: list[list[Cell]] = []
        for own in self.predictions:
            folds = dict(own.layout) if own.part == "test" else {}
            for number, label in self._fold_labels(folds).items():
                fold = replace(own, folds=tuple(f for f in own.folds if f.fold == number))
                for video in sorted(folds[number], key=lambda video: names("video", video)):
                    rows.append(
                        [
                            *(names("video", video), self.trainee(video)),
                            *(own.model.title, own.model.split, label),
                            *fold.by_video[video].round(4).tolist(),
                            *ratings.targets[video].round(4).tolist(),
                        ]
                    )
        columns = ["video", "trainee", "model", "split", "fold", *ratings.dimensions]
        return Table("Predictions", [*columns, *(f"{d} (rated)" for d in ratings.dimensions)], rows)

    def _fold_labels(self, folds: Mapping[int, Sequence[str]]) -> dict[int, int]:
        """Folds follow the trainees' alphabetical order, so under codes they are numbered anew."""
        order = list(folds)
        if self.names.anonymous:
            order.sort(key=lambda fold: min(self.names("video", video) for video in folds[fold]))
        return dict(zip(order, folds, strict=True))
