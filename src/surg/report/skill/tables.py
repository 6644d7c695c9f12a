"""The tables of a skill study's results."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from surg.evaluate.scored import ERRORS
from surg.evaluate.skill.matched import MatchedRows
from surg.evaluate.skill.predictions import Predictions, mean_by_video
from surg.evaluate.skill.results import SkillResults
from surg.evaluate.skill.scoring import SkillRow, spearman_on_total
from surg.evaluate.skill.verdict import Standing, Verdict
from surg.evaluate.traits import is_baseline
from surg.metrics.intervals import MIN_GROUPS, Estimate
from surg.metrics.paired import ranked
from surg.report.comparison import PARTS, Style, variant_tables
from surg.report.formats import counted
from surg.report.names import Names
from surg.report.skill.verdict import pretraining_note, pretraining_notes
from surg.report.tables import Cell, Table
from surg.runs.run import Model
from surg.study.splits import BY_TRAINEE, KNOWN, NEXT, UNSEEN

HEADINGS = {"mae": "MAE", "mse": "MSE", "kappa": "Kappa", "auroc": "AUROC", "spearman": "Spearman"}
PAPER_METRICS = ("mae", "mse", "kappa", "auroc")
SETTINGS = {"video": "Video only", "comments": "With comments", None: "Outside predictions"}
POOLING = (
    "Pooling folds can pull Spearman down, as the mean baseline's figure shows: leaving good "
    "trainees out lowers what a model learns to expect, and then it is tested on them."
)
STANDINGS = "Every trainee counts equally. '% below' compares squared errors."
_TRAINEES = dict.fromkeys(BY_TRAINEE, "unseen trainee") | dict.fromkeys(
    ("loso", NEXT, KNOWN), "seen trainee"
)


class _ModelColumns:
    """The columns that name a table's models. Loss and Set are there only if some have one."""

    def __init__(self, models: Iterable[Model], *, sampler: bool = True) -> None:
        models = list(models)
        self._facets = ["head", "backbone"]
        if sampler:
            self._facets.append("sampler")
        if any(model.loss for model in models):
            self._facets.append("loss")
        self.headings = [facet.capitalize() for facet in self._facets]
        if any(model.variant for model in models):
            self._facets.append("variant_name")
            self.headings.append("Set")

    def cells(self, model: Model) -> tuple[str, ...]:
        return tuple(getattr(model, facet) or "" for facet in self._facets)


def main_tables(results: SkillResults) -> list[Table]:
    tables = [metrics_table(group) for group in results.main]
    return [*tables, *variant_tables(results.tabled, style(results))]


def style(results: SkillResults) -> Style:
    return Style(HEADINGS, percent=False, resampled=results.rows[0].resampled)


def further_tables(results: SkillResults) -> list[Table]:
    tables = [table for group in results.main for table in detail_tables(group)]
    tables += [metrics_table(group) for group in results.secondary]
    if results.verdict.standings:
        tables.append(_verdict_table("Every trainee held out in turn", results.verdict, results))
    if results.next and results.next.standings:
        tables.append(_verdict_table("Each trainee's later attempts", results.next, results))
    return tables


def metrics_table(group: MatchedRows) -> Table:
    models = _ModelColumns(row.model for row in group.rows)
    ranks = _ranked_metrics(group)
    rows: list[list[Cell]] = [
        [*models.cells(row.model), *(ranks[metric][row.model] for metric in HEADINGS)]
        for row in group.rows
    ]
    columns = [*models.headings, *HEADINGS.values()]
    return Table(_title(group), columns, rows, _note(group), resampled=group.rows[0].resampled)


def detail_tables(group: MatchedRows) -> list[Table]:
    tables = [_by_sampler(group), _by_dimension(group), _total_score(group)]
    return [table for table in tables if table]


def standings_table(title: str, verdict: Verdict) -> Table:
    """Narrow enough for a page."""
    columns, figures = _standing_figures(verdict.standings)
    rows = [
        [standing.model.title, *map(_whole_percent, row)]
        for standing, row in zip(verdict.standings, figures, strict=True)
    ]
    note = " ".join([STANDINGS, *pretraining_notes(verdict.standings)])
    return Table(title, ["Model", *columns], rows, note)


def _verdict_table(title: str, verdict: Verdict, results: SkillResults) -> Table:
    """In full, for export."""
    standings = verdict.standings
    models = _ModelColumns(standing.model for standing in standings)
    columns, figures = _standing_figures(standings)
    rows = []
    for standing, row in zip(standings, figures, strict=True):
        names = [*models.cells(standing.model), standing.model.setting or ""]
        rows.append([*names, *row, *spearman_on_total(results.ratings, standing.predictions)])
    columns = [*models.headings, "Setting", *columns, "Spearman in folds", "Spearman pooled"]
    note = [STANDINGS, "Spearman is on the total score.", POOLING, *pretraining_notes(standings)]
    return Table(title, columns, rows, " ".join(note))


def _standing_figures(standings: Sequence[Standing]) -> tuple[list[str], list[list[Cell]]]:
    """Their headings, and a row for each model."""
    compared = {margin.baseline for standing in standings for margin in standing.margins}
    baselines = [standing.model for standing in standings if standing.model in compared]
    rows: list[list[Cell]] = []
    for standing in standings:
        percentages = {margin.baseline: margin.gain.times(100) for margin in standing.margins}
        gains = map(percentages.get, baselines)
        rows.append([standing.mae, standing.mse, *gains, _beaten_by(standing)])
    below = [f"% below {baseline.head}" for baseline in baselines]
    return ["MAE", "MSE", *below, "Shown to beat"], rows


def per_video_table(results: SkillResults, names: Names) -> Table:
    """Each fold's test predictions, in a form that `--predictions` reads back."""
    ratings, rows = results.ratings, []
    for predictions in (p for p in results.predictions if p.part == "test"):
        for number, shown_number in _shown_fold_numbers(predictions, names).items():
            scores = mean_by_video(predictions.by_fold[number])
            for video in sorted(scores, key=names.video):
                row: list[Cell] = [names.video(video), names.trainee_of(video, ratings)]
                row += [predictions.model.title, predictions.model.split, shown_number]
                row += scores[video].round(4).tolist()
                row += ratings.targets[video].round(4).tolist()
                rows.append(row)
    columns = ["video", "trainee", "model", "split", "fold", *ratings.dimensions]
    columns += [f"{dimension} (rated)" for dimension in ratings.dimensions]
    return Table("Predictions", columns, rows)


def _ranked_metrics(group: MatchedRows) -> dict[str, dict[Model, Estimate]]:
    return {
        metric: ranked({row.model: row.metrics[metric] for row in group.rows}, metric in ERRORS)
        for metric in HEADINGS
    }


def _title(group: MatchedRows) -> str:
    return f"{SETTINGS[group.setting]}: {group.split} split, {PARTS[group.part]} videos"


def _by_sampler(group: MatchedRows) -> Table | None:
    """The skill paper's layout: a backbone to a line, with the samplers side by side."""
    samplers = sorted({row.model.sampler for row in group.rows if row.model.sampler}, reverse=True)
    if len(samplers) < 2:
        return None
    models = _ModelColumns((row.model for row in group.rows), sampler=False)
    without_frames: dict[tuple[str, ...], dict[str, SkillRow]] = {}
    with_frames: dict[tuple[str, ...], dict[str, SkillRow]] = defaultdict(dict)
    for row in group.rows:
        if row.model.sampler:
            with_frames[models.cells(row.model)][row.model.sampler] = row
        else:
            without_frames[models.cells(row.model)] = dict.fromkeys(samplers, row)
    figures = [(sampler, metric) for sampler in samplers for metric in PAPER_METRICS]
    lines, ranks = [], _ranked_metrics(group)
    for name, by_sampler in [*without_frames.items(), *sorted(with_frames.items())]:
        line: list[Cell] = list(name)
        for sampler, metric in figures:
            line.append(ranks[metric][by_sampler[sampler].model] if sampler in by_sampler else None)
        lines.append(line)
    columns = [*models.headings, *(f"{sampler} {HEADINGS[metric]}" for sampler, metric in figures)]
    return Table(f"{_title(group)}, by sampler", columns, lines, _note(group))


def _by_dimension(group: MatchedRows) -> Table:
    models = _ModelColumns(row.model for row in group.rows)
    rows: list[list[Cell]] = [
        [*models.cells(row.model), dimension, *metrics.values()]
        for row in group.rows
        for dimension, metrics in row.dimensions.items()
    ]
    columns = [*models.headings, "Dimension", *HEADINGS.values()]
    return Table(f"{_title(group)}, by dimension", columns, rows, " ".join(_pretraining(group)))


def _total_score(group: MatchedRows) -> Table:
    models = _ModelColumns(row.model for row in group.rows)
    rows: list[list[Cell]] = [[*models.cells(row.model), *row.total_spearman] for row in group.rows]
    columns = [*models.headings, "Mean of folds", "Folds pooled"]
    note = " ".join([POOLING, *_pretraining(group)])
    return Table(f"{_title(group)}, Spearman on the total score", columns, rows, note)


def _note(group: MatchedRows) -> str:
    first = group.rows[0]
    videos = counted(first.n, "video")
    if first.resampled == "trainees":
        videos += f" of {counted(first.groups, _TRAINEES.get(group.split, 'trainee'))}"
    sentences = [f"{videos}; {_folds(first.fold_numbers)}."]
    if first.groups < MIN_GROUPS:
        sentences.append("Too few for intervals, or to tell rows apart.")
    if _has_one_trainee_a_fold(first):
        sentences.append("Kappa, AUROC and Spearman only rank a trainee's own videos.")
    epochs = {row.epochs for row in group.rows if row.epochs}
    if len(epochs) > 1:
        sentences.append(f"Not trained alike: from {min(epochs)} to {max(epochs)} epochs.")
    return " ".join([*sentences, *_pretraining(group)])


def _folds(numbers: Sequence[int]) -> str:
    first, last = numbers[0], numbers[-1]
    if first == last:
        return f"fold {first} alone"
    if len(numbers) == last - first + 1:
        return f"mean ± sd over folds {first}-{last}"
    return f"mean ± sd over folds {', '.join(map(str, numbers))}"


def _has_one_trainee_a_fold(row: SkillRow) -> bool:
    if row.resampled != "trainees":
        return False
    return row.groups == 1 or (
        row.model.split in ("louo", UNSEEN, NEXT, KNOWN) and row.groups == row.folds
    )


def _pretraining(group: MatchedRows) -> list[str]:
    """A sentence for each encoder that was pretrained on videos that are scored here."""
    seen = {row.model.backbone: row.encoder_saw for row in group.rows}
    scored = group.rows[0].n
    return [pretraining_note(backbone, count, scored) for backbone, count in seen.items() if count]


def _whole_percent(cell: Cell) -> Cell:
    """Among a standing's figures, only the percentages are estimates."""
    if not isinstance(cell, Estimate):
        return cell
    interval = cell.interval and (round(cell.interval[0]), round(cell.interval[1]))
    return Estimate(round(cell.value), interval=interval)


def _beaten_by(standing: Standing) -> str:
    if is_baseline(standing.model):
        return ""
    beaten = [margin.baseline.head for margin in standing.margins if margin.is_significant]
    return ", ".join(beaten) or "none"


def _shown_fold_numbers(predictions: Predictions, names: Names) -> dict[int, int]:
    """Folds follow the trainees' alphabetical order, so under codes they are numbered anew."""
    videos = dict(predictions.fold_videos)
    order = list(videos)
    if names.anonymous:
        order.sort(key=lambda number: min(map(names.video, videos[number])))
    return dict(zip(order, videos, strict=True))
