"""Report sections that any study can have: attention maps, and what produced the figures."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from PIL.Image import Image

from surg.cache import Cache
from surg.report.charts import picture
from surg.report.names import Names
from surg.report.parts import Folded, Section
from surg.report.tables import Cell, Table
from surg.runs.run import Run

_TOO_LONG = ("training",)  # the names and checksums of all that an encoder has seen
_MAY_HOLD_NAMES = ("weights", "params")  # such as in a path


def attention_section(pictures: Mapping[str, Image], names: Names) -> Section:
    """`pictures` are by video."""
    caution = (
        "Bright patches are where the encoder's last layer attends most. They illustrate the "
        "encoder and do not explain a score. These are real frames: share this report with care."
    )
    figures = [picture(image, names.video(video)) for video, image in pictures.items()]
    return Section("Attention maps", [caution, *figures])


def provenance(cache: Cache, runs: Sequence[Run], names: Names) -> Section:
    title = "How these figures were made"
    if not runs:
        return Section(title, ["They come from a file given to `surg evaluate --predictions`."])
    summary = (
        f"They come from {len(runs)} saved runs, all up to date with the labels and features when "
        "this page was made. Each has a folder under `runs/` with its settings and predictions."
    )
    hidden = _TOO_LONG + _MAY_HOLD_NAMES if names.anonymous else _TOO_LONG
    tables = [_training_table(runs, hidden), _features_table(cache, runs, hidden)]
    return Section(title, [summary, Folded("Recipes and features", [t for t in tables if t.rows])])


def _training_table(runs: Sequence[Run], hidden: Sequence[str]) -> Table:
    trained_alike: dict[tuple[str, str, str], list[Run]] = defaultdict(list)
    for run in runs:
        recipe = "; ".join(_assignments({**run.recipe, "version": run.code}, hidden))
        trained_alike[run.model.head, run.model.split, recipe].append(run)
    rows: list[list[Cell]] = []
    for (head, split, recipe), alike in trained_alike.items():
        folds, seeds = _listed(run.fold for run in alike), _listed(run.seed for run in alike)
        rows.append([head, split, folds, seeds, len(alike), recipe])
    return Table("Training", ["Head", "Split", "Folds", "Seeds", "Runs", "Recipe"], rows)


def _features_table(cache: Cache, runs: Sequence[Run], hidden: Sequence[str]) -> Table:
    used = {(run.model.backbone, run.model.sampler) for run in runs}
    rows = []
    for backbone, sampler in sorted(features for features in cache.listed() if features in used):
        made = cache.find("features", backbone, sampler).attrs
        settings = "; ".join(_assignments(made["settings"], hidden))
        machine = "; ".join(_assignments(made["machine"], hidden))
        rows.append([backbone, sampler or "", settings, machine])
    return Table("Features", ["Backbone", "Sampler", "Settings", "Chosen by the machine"], rows)


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(set(numbers))))


def _assignments(
    settings: Mapping[str, Any], hidden: Sequence[str], prefix: str = ""
) -> Iterator[str]:
    for key, value in settings.items():
        if key in hidden or value is None:
            continue
        if isinstance(value, Mapping):
            yield from _assignments(value, hidden, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key} = {value}"
