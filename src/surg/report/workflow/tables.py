"""The result tables of a workflow study, in percent as the literature has them."""

import csv
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from importlib.resources import files

from surg.evaluate.traits import has_fixed_loss
from surg.evaluate.workflow.results import WorkflowResults, one_checkpoint_each
from surg.evaluate.workflow.task_result import TaskResult
from surg.metrics.intervals import MIN_GROUPS, Estimate
from surg.metrics.paired import ranked
from surg.report.comparison import PARTS, Style, variant_tables
from surg.report.formats import counted
from surg.report.names import Names
from surg.report.tables import Cell, Table
from surg.runs.run import Model
from surg.study.model import Labels
from surg.study.workflow.official import TEST_SETS

FROZEN = (
    "Rows marked 'frozen' are light heads on cached features. The published figures come from "
    "fine-tuning the whole encoder (`surg finetune`), which is another model."
)
SEGMENTS = (
    "Edit compares the order of the true and predicted segments. F1@10, 25 and 50 count a segment "
    "as found if it overlaps a true one by that percentage."
)
TITLES = {
    "phase": "Phases",
    "gesture": "Gestures",
    "cvs": "Critical View of Safety",
    "triplet": "Action triplets",
}
HEADINGS = {
    "f1": "F1", "accuracy": "Accuracy", "map": "mAP",
    "edit": "Edit", "f1_10": "F1@10", "f1_25": "F1@25", "f1_50": "F1@50",
    "ap_two_structures": "C1", "ap_hepatocystic_triangle": "C2", "ap_cystic_plate": "C3",
    "ap_i": "AP I", "ap_v": "AP V", "ap_t": "AP T", "ap_iv": "AP IV",
    "ap_it": "AP IT", "ap_ivt": "AP IVT",
}  # fmt: skip


def main_tables(results: WorkflowResults) -> list[Table]:
    tables = part_tables(results, "test") or part_tables(results, "val")
    return [*tables, *sweep_tables(results)]


def sweep_tables(results: WorkflowResults) -> list[Table]:
    return variant_tables(one_checkpoint_each(results.task_results), style(results.labels))


def style(labels: Labels) -> Style:
    return Style(HEADINGS, percent=True, resampled="people" if _has_people(labels) else "surgeries")


def further_tables(results: WorkflowResults) -> list[Table]:
    return part_tables(results, "val") if results.on("test") else []


def has_frozen_rows_of_the_paper(results: WorkflowResults) -> bool:
    """Might a reader hold a light head against the published figures of its task?"""
    return any(result.frozen and result.task in TEST_SETS for result in results.task_results)


def tested_on(result: TaskResult, labels: Labels) -> str:
    """As in "36 videos of 8 people"."""
    groups, videos = len(result.surgeries), len(result.videos)
    surgeries = "1 surgery" if groups == 1 else f"{groups} surgeries"
    if _has_people(labels) and labels.people.keys() >= set(result.videos):
        return f"{counted(videos, 'video')} of {'1 person' if groups == 1 else f'{groups} people'}"
    return surgeries if videos == groups else f"{videos} videos of {surgeries}"


def part_tables(results: WorkflowResults, part: str) -> list[Table]:
    """For each split: a table per task, then losses and label set-ups. Temporal heads are apart."""
    tables = []
    for split, on_split in grouped(results.chosen(part), lambda r: r.model.split).items():
        where = f"{PARTS[part]} part of the split '{split}'"
        by_task = grouped(one_checkpoint_each(on_split), lambda r: (r.task, r.is_temporal))
        for (task, temporal), rivals in by_task.items():
            title = _title(TITLES.get(task, task), temporal, where)
            tables.append(_task_table(title, rivals, results.labels))
        set_ups = grouped(filter(_has_set_up, on_split), lambda r: r.is_temporal)
        for temporal, rivals in sorted(set_ups.items()):
            if _set_ups_need_a_table(rivals):
                title = _title("Losses and label set-ups", temporal, where)
                tables.append(_set_up_table(title, rivals))
    return tables


def per_video_table(results: WorkflowResults, names: Names) -> Table:
    """Each held-out video's headline figure, averaged over the runs that scored it."""
    rows = []
    for result in results.task_results:
        for video in result.videos:
            row: list[Cell] = [_model_cell(result), _encoder_cell(result), result.model.checkpoint]
            row += [result.model.split, result.part, result.task, names.video(video)]
            row += [result.scorer.headline, result.headline_of(video)]
            rows.append(row)
    columns = ["model", "encoder", "checkpoint", "split", "part", "task", "video", "metric"]
    return Table("Results per video", [*columns, "value"], rows, digits=4)


def grouped[Key: Hashable](
    results: Iterable[TaskResult], key: Callable[[TaskResult], Key]
) -> dict[Key, list[TaskResult]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups


def task_title(task: str) -> str:
    return TITLES.get(task, task[:1].upper() + task[1:])


def encoder_state(result: TaskResult) -> str | None:
    if result.frozen is None:
        return None
    return result.details.encoder_state or ("frozen" if result.frozen else "fine-tuned")


def listed(*words: str | None) -> str:
    """Those that there are, between commas."""
    return ", ".join(word for word in words if word)


def _has_people(labels: Labels) -> bool:
    return len(set(labels.people.values())) > 1


def _title(subject: str, temporal: bool, where: str) -> str:
    return f"{subject} with a temporal head, {where}" if temporal else f"{subject}, {where}"


def _model_cell(result: TaskResult) -> str:
    """The encoder has a column of its own."""
    model = result.model
    head = listed(model.head, result.details.variant)
    loss = None if has_fixed_loss(model) else model.loss
    set_up = listed(loss, model.labels, model.task and f"{model.task} alone", model.variant_name)
    return f"{head} ({set_up})" if set_up else head


def _encoder_cell(result: TaskResult) -> str:
    return listed(result.model.backbone, encoder_state(result))


def _widest(results: Sequence[TaskResult]) -> TaskResult:
    """The one that a table's note describes."""
    return max(results, key=lambda result: (result.frames, result.folds))


def _flagged_model_cell(result: TaskResult, widest: TaskResult) -> str:
    """It says so if the row is not scored on what the table's note says."""
    if result.folds < widest.folds:
        return f"{_model_cell(result)}, only {result.folds} of {widest.folds} folds"
    if result.fold_numbers != widest.fold_numbers:
        return f"{_model_cell(result)}, on other folds"
    if result.tested != widest.tested:
        return f"{_model_cell(result)}, only {len(result.videos)} of {len(widest.videos)} videos"
    return _model_cell(result)


def _task_table(title: str, results: Sequence[TaskResult], labels: Labels) -> Table:
    widest = _widest(results)
    metrics = list(widest.estimates)
    rows: list[list[Cell]] = []
    by_metric = [_ranked_figures(results, metric, widest) for metric in metrics]
    for result in sorted(results, key=_by_encoder):
        figures = [of_metric[result.model] for of_metric in by_metric]
        rows.append([_flagged_model_cell(result, widest), _encoder_cell(result), *figures])
    note = _note(widest, labels, has_spread=any(len(result.video_sets) > 1 for result in results))
    if _is_official_test_set(widest, labels) and not widest.is_temporal:
        rows += _cited_rows(metrics, widest.scorer.headline)
        note += " Cited rows are as the MML-SurgAdapt paper prints them, and were not run here."
    columns = ["Model", "Encoder", *map(style(labels).heading, metrics)]
    return Table(title, columns, rows, note, digits=1, resampled=style(labels).resampled)


def _ranked_figures(
    results: Sequence[TaskResult], metric: str, widest: TaskResult
) -> dict[Model, Estimate]:
    """In percent. A row that was tested on other videos than the `widest` is no rival."""
    figures = {result.model: result.estimates[metric].times(100) for result in results}
    rivals = [result.model for result in results if result.tested == widest.tested]
    return figures | ranked({model: figures[model] for model in rivals})


def _by_encoder(result: TaskResult) -> tuple[int, str]:
    """Models without an encoder, then those on a frozen one, then the rest."""
    return [None, True, False].index(result.frozen), _encoder_cell(result)


def _note(result: TaskResult, labels: Labels, has_spread: bool) -> str:
    classes = result.scorer.classes(result.videos)
    by_metric = ", ".join(f"{count} for {HEADINGS[metric]}" for metric, count in classes.items())
    sentences = [
        f"Percent; {result.scorer.variant}.",
        f"{result.frames:,} frames of {tested_on(result, labels)}.",
        f"Classes scored: {by_metric}.",
    ]
    if "edit" in result.scorer.official:
        sentences.append(SEGMENTS)
    repeats = "seeds"
    if result.joins_folds:
        sentences.append(f"The {result.folds} folds make one test set.")
    elif result.folds > 1:
        repeats = f"{result.folds} folds and seeds"
    if has_spread:
        sentences.append(f"± is the spread over {repeats}.")
    if result.groups < MIN_GROUPS:
        few = f"under {MIN_GROUPS} {style(labels).resampled}"
        sentences.append(f"No interval is given from {few}, and no row can be told from another.")
    return " ".join(sentences)


def _has_set_up(result: TaskResult) -> bool:
    """Were its loss and labels a choice?"""
    return bool(result.model.loss and result.model.labels) and not has_fixed_loss(result.model)


def _set_ups_need_a_table(results: Sequence[TaskResult]) -> bool:
    """There are several to compare, or one that drops positives."""
    models = [result.model for result in results]
    set_ups = {(model.loss, model.labels, model.checkpoint) for model in models}
    return len(set_ups) > 1 or any(model.labels == "single" for model in models)


def _set_up_table(title: str, results: Sequence[TaskResult]) -> Table:
    by_task = grouped(results, lambda result: result.task)
    widest = {task: _widest(of_task) for task, of_task in by_task.items()}
    by_model = {
        task: _ranked_figures(by_task[task], result.headline_metric, result)
        for task, result in widest.items()
    }
    rows: list[list[Cell]] = []
    for model, of_model in grouped(results, lambda result: result.model).items():
        first = of_model[0]
        name = _flagged_model_cell(first, widest[first.task])
        dropped = 100 * first.dropped_positives if model.labels == "single" else 0.0
        figures = [by_model[task].get(model) for task in widest]
        rows.append([name, _encoder_cell(first), model.checkpoint, dropped, *figures])
    columns = ["Model", "Encoder", "Checkpoint", "Dropped"]
    columns += [f"{task} {HEADINGS[result.scorer.headline]}" for task, result in widest.items()]
    note = (
        "Percent. 'single' trains on one positive label a frame and 'partial' on all those of its "
        "own task. 'Dropped' is the share of positive training labels lost that way; on the full "
        "datasets the paper has 23%. Checkpoints are chosen on validation."
    )
    return Table(title, columns, rows, note, digits=1)


def _is_official_test_set(result: TaskResult, labels: Labels) -> bool:
    if (result.model.split, result.part) != ("paper", "test") or result.task not in TEST_SETS:
        return False
    dataset, videos, frames = TEST_SETS[result.task]
    datasets = {labels.videos[video].dataset for video in result.videos}
    if datasets != {dataset} or len(result.videos) != videos:
        return False
    # Cholec80's frame archive lacks the last sample of each video.
    return frames - videos <= result.frames <= frames


def _cited_rows(metrics: Sequence[str], headline: str) -> list[list[Cell]]:
    cited = files(__package__).joinpath("cited.csv").read_text(encoding="utf-8")
    return [
        [row["model"], "cited", *(_cited_figure(row.get(metric)) for metric in metrics)]
        for row in csv.DictReader(cited.splitlines())
        if row[headline]
    ]


def _cited_figure(text: str | None) -> Estimate | None:
    if not text:
        return None
    value, _, spread = text.partition("±")
    return Estimate(float(value), float(spread) if spread else math.nan)
