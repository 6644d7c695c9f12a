"""The body of a workflow study's report."""

from functools import partial

import numpy as np

from surg.evaluate.workflow.labels import LabelGraph, count_positives
from surg.evaluate.workflow.results import WorkflowResults
from surg.evaluate.workflow.scorers import ApScorer, OneOf
from surg.evaluate.workflow.task_result import TaskResult
from surg.metrics.workflow import confusion
from surg.report.charts import chart
from surg.report.names import Names
from surg.report.parts import Block, Callout, Figure, Folded, Section
from surg.report.tables import Cell, Table
from surg.report.workflow import drawings
from surg.report.workflow.tables import (
    TITLES,
    encoder_state,
    grouped,
    listed,
    part_tables,
    summary,
)
from surg.study.model import Labels
from surg.study.workflow.reading import OWN

MAX_RIBBONS = 15
NEIGHBOURS = 3  # named for each label


def workflow_sections(
    results: WorkflowResults, graph: LabelGraph | None, names: Names
) -> list[Section]:
    labels = results.labels
    sections = [Section("Results", _result_blocks(results))]
    for task, featured in grouped(results.featured(), lambda result: result.task).items():
        blocks: list[Block] = []
        for result in featured:
            blocks += [_introduction(result, results.from_file), *_task_blocks(result, names)]
        sections.append(Section(f"{TITLES.get(task, task)} in detail", blocks))
    if graph:
        sections.append(Section("Label graph", _graph_blocks(graph, labels)))
    return [*sections, Section("Data", [_data_table(labels), *_single_positives(labels)])]


def _result_blocks(results: WorkflowResults) -> list[Block]:
    blocks: list[Block] = []
    if on_frozen_rows := summary(results):
        blocks.append(Callout("Frozen rows are not the paper's model.", on_frozen_rows))
    blocks += part_tables(results, "test")
    if validation := part_tables(results, "val"):
        caution = "These frames chose each model's checkpoint, so their figures flatter it."
        blocks.append(Folded("Validation", [caution, *validation]))
    return blocks


def _introduction(result: TaskResult, from_file: bool) -> str:
    why = None if from_file else "the best on validation"
    model = listed(result.model.title, result.details.variant, encoder_state(result), why)
    return f"Test part of the split '{result.model.split}'. Model: {model}."


def _task_blocks(result: TaskResult, names: Names) -> list[Block]:
    if isinstance(result.scorer, ApScorer):
        return _ap_blocks(result, result.scorer)
    assert isinstance(result.scorer, OneOf)
    return [_ribbons(result, names), _confusion(result, result.scorer)]


def _ribbons(result: TaskResult, names: Names) -> Figure:
    drawn = result.videos[:MAX_RIBBONS]
    pairs = {}
    for video in drawn:
        truth, first_run = result.scorer.truth[video].argmax(axis=1), result.by_video[video][0]
        pairs[names.video(video)] = np.stack([truth, first_run.predicted])
    caption = (
        "Truth (top) over the first seed's prediction; each video's labelled frames fill the width."
    )
    if len(result.videos) > len(drawn):
        caption += f" The first {len(drawn)} of {len(result.videos)} videos."
    legend = result.scorer.names
    draw = partial(drawings.ribbons, pairs=pairs, labels=legend)
    return chart(draw, caption, wide=True, height=0.5 + 0.4 * len(drawn) + 0.05 * len(legend))


def _confusion(result: TaskResult, scorer: OneOf) -> Figure:
    tables = [
        confusion(scorer.true_labels[video], decisions.predicted, len(scorer.names))
        for run in result.runs
        for video, decisions in run.reduced
    ]
    table = np.sum(tables, axis=0)
    draw = partial(drawings.confusion, table=table, labels=result.scorer.names)
    caption = "Of the frames of each true label, the percentage given each label, over all runs."
    return chart(draw, caption, wide=len(table) > 8, height=min(1.6 + 0.3 * len(table), 9))


def _ap_blocks(result: TaskResult, scorer: ApScorer) -> list[Block]:
    positives = np.sum([scorer.positives[video] for video in result.videos], axis=0)
    commonest_first = np.argsort(-positives, kind="stable")
    occurring = [label for label in commonest_first if positives[label]]
    if not occurring:
        return ["No test frame has a positive label, so AP is undefined."]
    labels = [scorer.names[label] for label in occurring]
    frames = positives[occurring]
    precision = 100 * np.array([ap.value for ap in result.ap_by_label()])[occurring]
    chance = 100 * scorer.chance(result.videos)[occurring]
    draw = partial(
        drawings.ap_by_frequency,
        shares=100 * frames / result.frames,
        precision=precision,
        chance=chance,
        labels=labels,
    )
    caption = f"AP against frequency, for the {len(labels)} of {len(positives)} classes that occur."
    rows = list(zip(labels, frames.tolist(), chance.tolist(), precision.tolist(), strict=True))
    columns = ["Class", "Positive frames", "AP of a constant score", "AP"]
    table = Table(f"AP per class: {result.task}", columns, rows, "Percent.", digits=1)
    return [chart(draw, caption, height=3.8), Folded("Every class", [table])]


def _graph_blocks(graph: LabelGraph, labels: Labels) -> list[Block]:
    caption = (
        "How much each label (row) takes from each other label, from the similarity of their "
        f"prompts under {graph.backbone}. A label's own weight, "
        f"{graph.adjacency.diagonal().mean():.2f}, is left blank."
    )
    rows = []
    for label, (name, prompt) in enumerate(zip(labels.names, labels.prompts, strict=True)):
        nearest = [labels.names[other] for other in graph.nearest(label, NEIGHBOURS)]
        rows.append([name, prompt, "; ".join(nearest)])
    table = Table("Labels and prompts", ["Label", "Prompt", "Nearest labels"], rows)
    draw = partial(drawings.label_graph, links=graph.links, labels=labels)
    return [chart(draw, caption, wide=True, height=5), Folded("Prompts and neighbours", [table])]


def _single_positives(labels: Labels) -> list[str]:
    total, lost = count_positives(labels)
    if not lost:
        return []
    return [
        f"These frames have {total:,} positive labels. Keeping one a frame, as "
        f"`--labels single` does in training, would drop {lost / total:.1%} of them. "
        "On the full datasets the paper has 23%."
    ]


def _data_table(labels: Labels) -> Table:
    datasets = dict.fromkeys(frames.dataset for frames in labels.videos.values())
    rows: list[list[Cell]] = []
    for dataset in datasets:
        videos = [frames for frames in labels.videos.values() if frames.dataset == dataset]
        by_task = np.sum([frames.observed.sum(axis=0) for frames in videos], axis=0).tolist()
        rows.append([dataset, len(videos), *(count or None for count in by_task)])
    columns = ["Dataset", "Videos", *(f"Frames with {task.name}" for task in labels.tasks)]
    credit = ""
    if any(dataset != OWN for dataset in datasets):
        credit = "The public datasets are by CAMMA, University of Strasbourg (CC BY-NC-SA 4.0)."
    return Table("Labelled frames", columns, rows, credit)
