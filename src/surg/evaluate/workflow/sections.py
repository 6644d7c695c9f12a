"""The body of a workflow study's report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from safetensors import SafetensorError, safe_open

from surg.evaluate.names import Names
from surg.evaluate.workflow import drawings
from surg.evaluate.workflow.combine import Result
from surg.evaluate.workflow.scorers import ApScorer
from surg.evaluate.workflow.tables import (
    FROZEN,
    TITLES,
    encoder_of,
    grouped,
    is_temporal,
    main,
    name_of,
)
from surg.metrics.intervals import mean_defined
from surg.report.charts import chart
from surg.report.parts import Block, Callout, Figure, Folded, Section
from surg.report.tables import Table
from surg.runs.run import Run
from surg.study.model import Labels, Study
from surg.study.workflow.reading import OWN

MAX_RIBBONS = 15


def report_sections(
    study: Study,
    results: Sequence[Result],
    tables: Mapping[str, list[Table]],
    runs: Sequence[Run],
    names: Names,
) -> list[Section]:
    assert study.labels
    blocks: list[Block] = list(tables["test"])
    if any(result.frozen for result in results):
        blocks.insert(0, Callout("Frozen rows are not the paper's model.", FROZEN))
    if tables["val"]:
        caution = "These frames chose each model's checkpoint, so their figures flatter it."
        blocks.append(Folded("Validation", [caution, *tables["val"]]))
    sections = [Section("Results", blocks)]
    for task, own in grouped(_featured(results), lambda result: result.task).items():
        figures = [block for result in own for block in _task_blocks(result, names)]
        sections.append(Section(f"{TITLES.get(task, task)} in detail", figures))
    if graph := _label_graph(study, runs):
        sections.append(Section("Label graph", graph))
    return [*sections, Section("Data", [_data_table(study.labels), *_dropped(study.labels)])]


def _featured(results: Sequence[Result]) -> list[Result]:
    """For each task, the test result of the model that did best on validation.

    The split is the one that tests most frames. A temporal head is shown beside the others' best.
    """
    validation = {(r.model, r.task): r.headline.value for r in results if r.part == "val"}

    def rank(result: Result) -> tuple[int, bool, float]:
        score = np.nan_to_num(validation.get((result.model, result.task), 0))
        return result.frames, result.model.head != "prevalence", float(score)

    tested = main(result for result in results if result.part == "test")
    return [
        max(own, key=rank) for own in grouped(tested, lambda r: (r.task, is_temporal(r))).values()
    ]


def _task_blocks(result: Result, names: Names) -> list[Block]:
    model = " on ".join(filter(None, [name_of(result), encoder_of(result)]))
    chosen = ", the best on validation" * (result.model.head != "outside")
    intro = f"Test part of the split '{result.model.split}'. Model: {model}{chosen}."
    if isinstance(result.scorer, ApScorer):
        return [intro, *_ap_blocks(result, result.scorer)]
    return [intro, _ribbons(result, names), _confusion(result)]


def _ribbons(result: Result, names: Names) -> Figure:
    predicted: dict[str, np.ndarray] = {}
    for trial in result.trials:
        for video, (labels, _) in trial.reduced:
            predicted.setdefault(video, labels)
    shown = sorted(predicted)[:MAX_RIBBONS]
    pairs = {
        names("video", video): np.stack(
            [result.scorer.truth[video].argmax(axis=1), predicted[video]]
        )
        for video in shown
    }
    caption = (
        "Truth (top) over the first seed's prediction; each video's labelled frames fill the width."
    )
    if len(predicted) > len(shown):
        caption += f" The first {len(shown)} of {len(predicted)} videos."
    legend = result.scorer.names
    draw = partial(drawings.ribbons, pairs=pairs, labels=legend)
    return chart(draw, caption, wide=True, height=0.5 + 0.4 * len(shown) + 0.05 * len(legend))


def _confusion(result: Result) -> Figure:
    table = np.sum([own for trial in result.trials for _, (_, own) in trial.reduced], axis=0)
    draw = partial(drawings.confusion, table=table, labels=result.scorer.names)
    caption = "Of the frames of each true label, the percentage given each label, over all runs."
    return chart(draw, caption, wide=len(table) > 8, height=min(1.6 + 0.3 * len(table), 9))


def _ap_blocks(result: Result, scorer: ApScorer) -> list[Block]:
    each = [scorer.by_label(unit, result.counts(unit))[0] for unit in result.units]
    precision = 100 * mean_defined(np.array(each), 0)
    positives = np.sum([scorer.positives[video] for video in result.videos], axis=0)
    order = [label for label in np.argsort(-positives, kind="stable") if positives[label]]
    if not order:
        return ["No test frame has a positive label, so AP is undefined."]
    labels = [scorer.names[label] for label in order]
    shares = 100 * positives[order] / result.frames
    chance = 100 * scorer.chance(result.videos)
    draw = partial(
        drawings.ap_by_frequency,
        shares=shares,
        precision=precision[order],
        chance=chance[order],
        labels=labels,
    )
    caption = f"AP against frequency, for the {len(order)} of {len(positives)} classes that occur."
    rows = list(
        zip(
            labels,
            positives[order].tolist(),
            chance[order].tolist(),
            precision[order].tolist(),
            strict=True,
        )
    )
    columns = ["Class", "Positive frames", "AP of a constant score", "AP"]
    table = Table(f"AP per class: {result.task}", columns, rows, "Percent.", digits=1)
    return [chart(draw, caption, height=3.8), Folded("Every class", [table])]


def _label_graph(study: Study, runs: Sequence[Run]) -> list[Block]:
    assert study.labels
    labels = study.labels
    # The graph comes from the prompts alone, so one run of each model is enough to look in.
    for run in {run.model: run for run in runs}.values():
        # Most heads have no graph, and fine-tuned weights are too large to load whole.
        path = study.runs_dir / run.place / "weights.safetensors"
        with suppress(FileNotFoundError, SafetensorError), safe_open(path, "numpy") as weights:
            graph = weights.get_tensor("adjacency")
            break
    else:
        return []
    links = np.where(np.eye(len(graph), dtype=bool), np.nan, graph)
    caption = (
        "How much each label (row) takes from each other label, from the similarity of their "
        f"prompts under {run.model.backbone}. A label's own weight, "
        f"{graph.diagonal().mean():.2f}, is left blank."
    )
    nearest = np.argsort(-np.nan_to_num(links), axis=1, kind="stable")[:, :3]
    rows = [
        [
            name,
            prompt,
            "; ".join(labels.names[other] for other in nearest[label] if links[label, other] > 0),
        ]
        for label, (name, prompt) in enumerate(zip(labels.names, labels.prompts, strict=True))
    ]
    table = Table("Labels and prompts", ["Label", "Prompt", "Nearest labels"], rows)
    draw = partial(drawings.label_graph, links=links, labels=labels)
    return [chart(draw, caption, wide=True, height=5), Folded("Prompts and neighbours", [table])]


def _dropped(labels: Labels) -> list[str]:
    counts = np.concatenate([own.positives.sum(axis=1) for own in labels.videos.values()])
    if not (lost := counts.sum() - np.count_nonzero(counts)):
        return []
    return [
        f"These frames have {counts.sum():,} positive labels. Keeping one a frame, as "
        f"`--labels single` does in training, would drop {lost / counts.sum():.1%} of them. "
        "On the full datasets the paper has 23%."
    ]


def _data_table(labels: Labels) -> Table:
    rows = []
    for dataset in dict.fromkeys(own.dataset for own in labels.videos.values()):
        videos = [own for own in labels.videos.values() if own.dataset == dataset]
        observed = np.sum([own.observed.sum(axis=0) for own in videos], axis=0).tolist()
        rows.append([dataset, len(videos), *(count or None for count in observed)])
    columns = ["Dataset", "Videos", *(f"Frames with {task.name}" for task in labels.tasks)]
    public = "The public datasets are by CAMMA, University of Strasbourg (CC BY-NC-SA 4.0)."
    return Table(
        "Labelled frames", columns, rows, public if any(row[0] != OWN for row in rows) else ""
    )
