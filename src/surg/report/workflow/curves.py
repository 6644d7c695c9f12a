"""How the training of each workflow head went."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched

from surg.report.charts import COLOURS
from surg.report.curves import curve_chart
from surg.report.parts import Block
from surg.runs.run import Model, Run

_CURVES = {"train_loss": "Training loss", "map": "Validation mAP"}


def training_curves(runs: Sequence[Run]) -> Iterator[Block]:
    """For the split with the most models. Each head has its own charts, as losses differ."""
    trainings: dict[Model, list[Run]] = defaultdict(list)
    for run in runs:
        if run.curves:  # a model's checkpoints share one training
            trainings[replace(run.model, checkpoint=None)].append(run)
    if not trainings:
        return
    ((split, _),) = Counter(model.split for model in trainings).most_common(1)
    yield (
        f"Averaged over the folds and seeds of the split '{split}'. Validation mAP is the figure "
        "that chooses the epoch, and differs from the tables' metrics. If it falls while the loss "
        "falls, the model is memorising."
    )
    by_head = defaultdict(list)
    for model in sorted(trainings, key=lambda model: model.title):
        if model.split == split:
            by_head[model.head].append(model)
    for head, models in by_head.items():
        for few in batched(models, len(COLOURS), strict=False):
            yield from _charts(head, {model: trainings[model] for model in few})


def _charts(head: str, trainings: dict[Model, list[Run]]) -> Iterator[Block]:
    for curve in dict.fromkeys(curve for runs in trainings.values() for curve in runs[0].curves):
        task, _, measure = curve.rpartition("/")  # a head may have a network for each task
        if name := _CURVES.get(measure):
            drawn = {
                model: runs
                for model, runs in trainings.items()
                if all(curve in run.curves for run in runs)
            }
            caption = f"{name} of {head} on {task}." if task else f"{name} of {head}."
            if drawn:
                yield curve_chart(drawn, curve, name, caption)
