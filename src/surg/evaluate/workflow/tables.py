"""The result tables of a workflow study, in percent as the literature has them."""

import csv
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from importlib.resources import files
from typing import TypeVar

import numpy as np

from surg.evaluate.names import Names
from surg.evaluate.workflow.combine import Result
from surg.heads.registry import HEADS
from surg.metrics.intervals import MIN_GROUPS, Estimate
from surg.report.tables import Cell, Table
from surg.study.model import Labels
from surg.study.workflow.official import TEST_SETS

FROZEN = (
    "Rows marked 'frozen' are light heads on cached features. The published figures come from "
    "fine-tuning the whole encoder (`surg finetune`), which is another model."
)
TITLES = {"phase": "Phases", "cvs": "Critical View of Safety", "triplet": "Action triplets"}
HEADINGS = {
    "f1": "F1", "accuracy": "Accuracy", "map": "mAP",
    "ap_two_structures": "C1", "ap_hepatocystic_triangle": "C2", "ap_cystic_plate": "C3",
    "ap_i": "AP I", "ap_v": "AP V", "ap_t": "AP T", "ap_iv": "AP IV",
    "ap_it": "AP IT", "ap_ivt": "AP IVT",
}  # fmt: skip
PAPER_CHECKPOINT = "map"
Key = TypeVar("Key", bound=Hashable)


def result_tables(results: Sequence[Result], labels: Labels, part: str) -> list[Table]:
    """For each split: a table per task, temporal heads apart, then losses and label set-ups."""
    tables = []
    for split, own in grouped(
        (r for r in results if r.part == part), lambda r: r.model.split
    ).items():
        suffix = f", {'test' if part == 'test' else 'validation'} part of the split '{split}'"
        for (task, temporal), rows in grouped(
            main(own), lambda r: (r.task, is_temporal(r))
        ).items():
            title = TITLES.get(task, task) + " with a temporal head" * temporal
            tables.append(_task_table(title + suffix, rows, labels))
        set_ups = [r for r in own if r.model.loss and r.model.labels and not _has_own_loss(r)]
        if len({(r.model.loss, r.model.labels, r.model.checkpoint) for r in set_ups}) > 1 or any(
            r.model.labels == "single" for r in set_ups
        ):
            tables.append(_set_up_table("Losses and label set-ups" + suffix, set_ups))
    return tables


def per_video_table(results: Sequence[Result], names: Names) -> Table:
    """Each held-out video's headline figure, averaged over the runs that scored it."""
    rows: list[list[Cell]] = []
    for result in results:
        metric, model = result.scorer.official[-1], result.model
        scored = [pair for trial in result.trials for pair in trial.reduced]
        for video in result.videos:
            own = [[pair] for pair in scored if pair[0] == video]
            value = np.mean([result.scorer.measure(one, np.ones((1, 1)))[metric] for one in own])
            place = [model.split, result.part, result.task, names("video", video), metric]
            rows.append(
                [name_of(result), encoder_of(result), model.checkpoint, *place, float(value)]
            )
    columns = ["model", "encoder", "checkpoint", "split", "part", "task", "video", "metric"]
    return Table("Results per video", [*columns, "value"], rows, digits=4)


def grouped(results: Iterable[Result], key: Callable[[Result], Key]) -> dict[Key, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups


def main(results: Iterable[Result]) -> list[Result]:
    """One checkpoint of each model: the paper's where it was kept."""
    twins = grouped(results, lambda r: (r.task, r.part, r.model.split, name_of(r), encoder_of(r)))
    return [
        max(own, key=lambda r: r.model.checkpoint == PAPER_CHECKPOINT) for own in twins.values()
    ]


def is_temporal(result: Result) -> bool:
    return bool(result.trials[0].details.temporal)


def _has_own_loss(result: Result) -> bool:
    """Such a head is a method of its own, and no set-up to compare."""
    return result.model.head in HEADS and not HEADS[result.model.head].takes_loss


def name_of(result: Result) -> str:
    loss = None if _has_own_loss(result) else result.model.loss
    set_up = ", ".join(filter(None, [loss, result.model.labels]))
    return _head(result) + f" ({set_up})" * bool(set_up)


def encoder_of(result: Result) -> str:
    if result.frozen is None:
        return ""
    usual = "frozen" if result.frozen else "fine-tuned"
    return f"{result.model.backbone}, {result.trials[0].details.encoder_state or usual}"


def _head(result: Result) -> str:
    return ", ".join(filter(None, [result.model.head, result.trials[0].details.variant]))


def _task_table(title: str, results: list[Result], labels: Labels) -> Table:
    widest = max(results, key=lambda result: (result.frames, result.folds))
    metrics = list(widest.estimates)
    rows: list[list[Cell]] = []
    for result in sorted(
        results, key=lambda r: (r.frozen is not None, not r.frozen, encoder_of(r))
    ):
        figures = [result.estimates[metric].times(100) for metric in metrics]
        rows.append([name_of(result) + _coverage(result, widest), encoder_of(result), *figures])
    note = _note(widest, spread=any(len(result.units) > 1 for result in results))
    if _is_official_test_set(widest, labels) and not is_temporal(widest):
        rows += _cited(metrics, widest.scorer.official[-1])
        note += " Cited rows are as the MML-SurgAdapt paper prints them, and were not run here."
    headings = [HEADINGS.get(metric, metric.removeprefix("ap_")) for metric in metrics]
    return Table(title, ["Model", "Encoder", *headings], rows, note, digits=1)


def _coverage(result: Result, widest: Result) -> str:
    """Flags a row that is not scored on what the table's note says."""
    if result.folds < widest.folds:
        return f", only {result.folds} of {widest.folds} folds"
    return ", on other folds" * (_folds(result) != _folds(widest))


def _folds(result: Result) -> set[int]:
    return {trial.fold for trial in result.trials}


def _note(result: Result, spread: bool) -> str:
    classes = result.scorer.classes(result.videos)
    counted = ", ".join(f"{count} for {HEADINGS[name]}" for name, count in classes.items())
    surgeries = f"{len(result.groups)} {'surgeries' if len(result.groups) > 1 else 'surgery'}"
    folds = f"{result.folds} folds and " * (result.folds > 1 and not result.joins_folds)
    sentences = [
        f"Percent; {result.scorer.variant}. {result.frames:,} frames of {surgeries}.",
        f"Classes scored: {counted}.",
        f"The {result.folds} folds make one test set." * result.joins_folds,
        f"± is the spread over {folds}seeds." * spread,
        f"No interval is given from under {MIN_GROUPS} surgeries."
        if len(result.groups) < MIN_GROUPS
        else "The report's ranges are 95% intervals, from resampling surgeries.",
    ]
    return " ".join(filter(None, sentences))


def _set_up_table(title: str, results: list[Result]) -> Table:
    widest = {
        task: max(own, key=lambda result: (result.frames, result.folds))
        for task, own in grouped(results, lambda result: result.task).items()
    }
    rows: list[list[Cell]] = []
    for model, own in grouped(results, lambda result: result.model).items():
        first = own[0]
        figures = {result.task: result.headline.times(100) for result in own}
        name = name_of(first) + _coverage(first, widest[first.task])
        dropped = 100 * first.dropped_positives if model.labels == "single" else 0.0
        rows.append([name, encoder_of(first), model.checkpoint, dropped, *map(figures.get, widest)])
    headings = [f"{task} {HEADINGS[r.scorer.official[-1]]}" for task, r in widest.items()]
    note = (
        "Percent. 'single' trains on one positive label a frame and 'partial' on all those of its "
        "own task. 'Dropped' is the share of positive training labels lost that way; on the full "
        "datasets the paper has 23%. Checkpoints are chosen on validation."
    )
    return Table(title, ["Model", "Encoder", "Checkpoint", "Dropped", *headings], rows, note, 1)


def _is_official_test_set(result: Result, labels: Labels) -> bool:
    if (result.model.split, result.part) != ("paper", "test") or result.task not in TEST_SETS:
        return False
    dataset, videos, frames = TEST_SETS[result.task]
    datasets = [labels.videos[video].dataset for video in result.videos]
    # Cholec80's frame archive lacks the last sample of each video.
    return datasets == [dataset] * videos and 0 <= frames - result.frames <= videos


def _cited(metrics: Sequence[str], headline: str) -> list[list[Cell]]:
    def estimate(text: str | None) -> Estimate | None:
        return Estimate(*map(float, text.split("±"))) if text else None  # type: ignore[arg-type]

    table = files(__package__).joinpath("cited.csv").read_text(encoding="utf-8")
    return [
        [row["model"], "cited", *(estimate(row.get(metric)) for metric in metrics)]
        for row in csv.DictReader(table.splitlines())
        if row[headline]
    ]
