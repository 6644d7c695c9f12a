"""The tables of results. Models share a table only if they were scored on the same folds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from surg.evaluate.rows import Row
from surg.evaluate.skill.predictions import Layout, Predictions, exposure_note
from surg.evaluate.skill.scoring import score
from surg.metrics.intervals import MIN_GROUPS
from surg.metrics.skill import METRICS
from surg.report.formats import counted
from surg.report.tables import Cell, Table
from surg.runs.run import Model
from surg.study.model import Ratings
from surg.study.splits import BY_TRAINEE, UNSEEN

HEADINGS = ("MAE", "MSE", "Kappa", "AUROC", "Spearman")
MODEL_HEADINGS = ("Head", "Backbone", "Sampler")
SETTINGS = {"video": "Video only", "comments": "With comments", None: "Outside predictions"}
POOLING = (
    "Pooling folds can pull Spearman down, as the mean baseline's figure shows: leaving good "
    "trainees out lowers what a model learns to expect, and then it is tested on them."
)
_TRAINEES = dict.fromkeys(BY_TRAINEE, "unseen trainee") | {"loso": "seen trainee"}


@dataclass(frozen=True, eq=False)
class Board:
    """The models of one setting that share their folds, after the baselines on those folds."""

    setting: str | None
    rows: Sequence[Row]

    @property
    def part(self) -> str:
        return self.rows[0].part

    @property
    def split(self) -> str:
        return self.rows[0].model.split

    @property
    def title(self) -> str:
        part = {"test": "test", "val": "validation"}[self.part]
        return f"{SETTINGS[self.setting]}: {self.split} split, {part} videos"

    def table(self) -> Table:
        rows = [[*model_cells(row.model), *row.metrics.values()] for row in self.rows]
        return Table(self.title, [*MODEL_HEADINGS, *HEADINGS], rows, self._note())

    def details(self) -> list[Table]:
        tables = [self._by_sampler(), self._by_dimension(), self._total_score()]
        return [table for table in tables if table]

    def _by_sampler(self) -> Table | None:
        """The skill paper's layout: a backbone to a line, with the samplers side by side."""
        lines: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
        for row in self.rows:
            if row.model.backbone and row.model.sampler:
                lines[row.model.head, row.model.backbone][row.model.sampler] = row
        samplers = sorted({sampler for line in lines.values() for sampler in line}, reverse=True)
        if len(samplers) < 2:
            return None
        baselines = {
            (row.model.head, ""): dict.fromkeys(samplers, row)
            for row in self.rows
            if not row.model.backbone
        }
        rows: list[list[Cell]] = [
            [
                *key,
                *(line[s].metrics[m] if s in line else None for s in samplers for m in METRICS[:4]),
            ]
            for key, line in [*baselines.items(), *sorted(lines.items())]
        ]
        columns = [f"{sampler} {heading}" for sampler in samplers for heading in HEADINGS[:4]]
        return Table(
            f"{self.title}, by sampler", ["Head", "Backbone", *columns], rows, self._note()
        )

    def _by_dimension(self) -> Table:
        rows = [
            [*model_cells(row.model), dimension, *metrics.values()]
            for row in self.rows
            for dimension, metrics in row.details["dimensions"].items()
        ]
        columns = [*MODEL_HEADINGS, "Dimension", *HEADINGS]
        return Table(f"{self.title}, by dimension", columns, rows, " ".join(self.exposures()))

    def _total_score(self) -> Table:
        rows = [[*model_cells(r.model), *r.details["total_spearman"].values()] for r in self.rows]
        columns = [*MODEL_HEADINGS, "Mean of folds", "Folds pooled"]
        note = " ".join([POOLING, *self.exposures()])
        return Table(f"{self.title}, Spearman on the total score", columns, rows, note)

    def _note(self) -> str:
        first = self.rows[0]
        numbers, groups = first.details["fold_numbers"], first.details["groups"]
        folds = f"fold {numbers[0]} alone"
        if len(numbers) > 1:
            folds = f"mean ± sd over folds {_listed(numbers)}"
        videos = counted(first.n, "video")
        notes = ["Too few for intervals."] if groups < MIN_GROUPS else []
        if first.details["resampled"] == "trainees":
            videos += f" of {counted(groups, _TRAINEES.get(self.split, 'trainee'))}"
            if groups == 1 or (self.split in ("louo", UNSEEN) and groups == len(numbers)):
                notes.append("Kappa, AUROC and Spearman only rank a trainee's own videos.")
        if len(epochs := {row.epochs for row in self.rows if row.epochs}) > 1:
            notes.append(f"Not trained alike: from {min(epochs)} to {max(epochs)} epochs.")
        return " ".join([f"{videos}; {folds}.", *notes, *self.exposures()])

    def exposures(self) -> list[str]:
        """A sentence for each encoder that was pretrained on videos that are scored here."""
        seen = {row.model.backbone: row.details["encoder_saw"] for row in self.rows}
        return [exposure_note(name, count, self.rows[0].n) for name, count in seen.items() if count]


def score_boards(ratings: Ratings, every: Sequence[Predictions]) -> tuple[list[Row], list[Board]]:
    """A row for each of `every` on all its folds, and the boards that compare like with like."""

    @cache
    def row_on(at: int, layout: Layout) -> Row | None:
        limited = every[at].limited_to(layout)
        return score(ratings, limited) if limited else None

    rows = [row_on(at, own.layout) for at, own in enumerate(every)]
    boards = [
        Board(setting, [row for at in members if (row := row_on(at, layout))])
        for setting, layout, members in _line_ups(every)
    ]
    return [row for row in rows if row], boards


def model_cells(model: Model) -> list[Cell]:
    return [model.head, model.backbone or "", model.sampler or ""]


def _line_ups(every: Sequence[Predictions]) -> Iterator[tuple[str | None, Layout, list[int]]]:
    """Each board's setting, its folds, and the positions in `every` of what may stand on it."""
    with_models = {own.model.split for own in every if not own.is_baseline}
    models: dict[tuple[str, str, str | None, Layout], list[int]] = defaultdict(list)
    for at, own in enumerate(every):
        key = (own.part, own.model.split, own.model.setting, own.layout)
        if not own.is_baseline:
            models[key].append(at)
        elif own.model.split not in with_models:
            models.setdefault(key, [])
    for key in sorted(models, key=lambda key: (key[0], key[1], key[2] == "comments")):
        part, split, setting, layout = key
        baselines = [
            at
            for at, own in enumerate(every)
            if own.is_baseline
            and (own.part, own.model.split) == (part, split)
            and (setting == "comments" or own.model.setting != "comments")
        ]
        yield setting, layout, baselines + models[key]


def _listed(numbers: Sequence[int]) -> str:
    if numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]}-{numbers[-1]}"
    return ", ".join(map(str, numbers))
