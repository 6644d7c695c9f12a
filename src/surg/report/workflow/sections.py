"""The body of a workflow study's report."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from surg.cache import Cache
from surg.evaluate.workflow.clock import frame_seconds
from surg.evaluate.workflow.labels import LabelGraph, count_positives
from surg.evaluate.workflow.results import WorkflowResults
from surg.evaluate.workflow.scorers import ApScorer
from surg.evaluate.workflow.task_result import TaskResult
from surg.report.charts import chart
from surg.report.names import Names
from surg.report.parts import Block, Folded, Section
from surg.report.tables import Cell, Table
from surg.report.workflow import drawings
from surg.report.workflow.answer import answer_section
from surg.report.workflow.curves import training_curves
from surg.report.workflow.ribbons import confusion_table, ribbon_blocks
from surg.report.workflow.tables import (
    FROZEN,
    encoder_state,
    has_frozen_rows_of_the_paper,
    listed,
    part_tables,
    sweep_tables,
    task_title,
)
from surg.runs.run import Run
from surg.study.model import Labels
from surg.study.workflow.official import TEST_SETS

FEW_CLASSES = 8  # are better listed than drawn
NEIGHBOURS = 3  # named for each label


def workflow_sections(
    results: WorkflowResults,
    runs: Sequence[Run],
    graph: LabelGraph | None,
    cache: Cache,
    names: Names,
) -> list[Section]:
    labels = results.labels
    sections = [answer_section(results)]
    for result in results.featured():
        blocks: list[Block] = [_introduction(result)]
        if isinstance(result.scorer, ApScorer):
            blocks += _ap_blocks(result, result.scorer)
        else:
            seconds = frame_seconds(labels, cache, result.videos)
            blocks += [*ribbon_blocks(result, seconds, names), confusion_table(result)]
        sections.append(Section(f"{task_title(result.task)} in detail", blocks))
    sections.append(Section("Every model on every task", _result_blocks(results)))
    if curves := list(training_curves(runs)):
        sections.append(Section("Training curves", curves))
    if graph:
        sections.append(Section("Label graph", _graph_blocks(graph, labels)))
    return [*sections, Section("Labels", [_data_table(labels), *_single_positives(labels)])]


def _result_blocks(results: WorkflowResults) -> list[Block]:
    blocks: list[Block] = [FROZEN] if has_frozen_rows_of_the_paper(results) else []
    blocks += [*part_tables(results, "test"), *sweep_tables(results)]
    if validation := part_tables(results, "val"):
        caution = "These frames chose each model's checkpoint, so their figures flatter it."
        blocks.append(Folded("Validation", [caution, *validation]))
    return blocks


def _introduction(result: TaskResult) -> str:
    model = listed(result.model.title, result.details.variant, encoder_state(result))
    return f"Test part of the split '{result.model.split}'. Model: {model}."


def _ap_blocks(result: TaskResult, scorer: ApScorer) -> list[Block]:
    positives = np.sum([scorer.positives[video] for video in result.videos], axis=0)
    commonest_first = np.argsort(-positives, kind="stable")
    occurring = [label for label in commonest_first if positives[label]]
    if not occurring:
        return ["No test frame has a positive label, so AP is undefined."]
    labels = [scorer.names[label] for label in occurring]
    frames = positives[occurring]
    by_label = result.ap_by_label()
    precision = [by_label[label].times(100) for label in occurring]
    chance = 100 * scorer.chance(result.videos)[occurring]
    draw = partial(
        drawings.ap_by_frequency,
        shares=100 * frames / result.frames,
        precision=np.array([ap.value for ap in precision]),
        chance=chance,
        labels=labels,
    )
    caption = f"AP against frequency, for the {len(labels)} of {len(positives)} classes that occur."
    rows = list(zip(labels, frames.tolist(), chance.tolist(), precision, strict=True))
    columns = ["Class", "Positive frames", "AP of a constant score", "AP"]
    table = Table(f"AP per class: {result.task}", columns, rows, "Percent.", digits=1)
    if len(labels) <= FEW_CLASSES:
        return [table]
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
    if by_camma := [dataset for dataset, *_ in TEST_SETS.values() if dataset in datasets]:
        credit = f"{', '.join(by_camma)}: by CAMMA, University of Strasbourg (CC BY-NC-SA 4.0)."
    return Table("Labelled frames", columns, rows, credit)
