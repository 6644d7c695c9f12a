"""Report sections that any study can have: attention maps, and what produced the figures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from surg.cache import Cache
from surg.evaluate.names import Names
from surg.report.charts import picture
from surg.report.parts import Block, Folded, Section
from surg.report.tables import Cell, Table
from surg.runs.run import Run
from surg.study.model import Study
from surg.study.names import VideoNames


def attention_maps(study: Study, cache: Cache, videos: Sequence[str], names: Names) -> Section:
    from surg.extract.attention import attention_of

    blocks: list[Block] = [
        "Bright patches are where the encoder's last layer attends most. They illustrate the "
        "encoder and do not explain a score. These are real frames: share this report with care."
    ]
    for video in map(VideoNames(study.videos, cache.index).find, videos):
        blocks.append(picture(attention_of(study, cache, video).picture(), names("video", video)))
    return Section("Attention maps", blocks)


def provenance(cache: Cache, runs: Sequence[Run], names: Names) -> Section:
    title = "How these figures were made"
    if not runs:
        return Section(title, ["They come from a file given to `surg evaluate --predictions`."])
    alike: dict[tuple[str, str, str], list[Run]] = defaultdict(list)
    for run in runs:
        alike[run.model.head, run.model.split, _described(run.recipe, names)].append(run)
    training: list[list[Cell]] = [
        [head, split, _listed(own, "fold"), _listed(own, "seed"), len(own), recipe]
        for (head, split, recipe), own in alike.items()
    ]
    features: list[list[Cell]] = []
    for backbone, sampler in sorted(
        {(r.model.backbone, r.model.sampler) for r in runs} & {*cache.listed()}
    ):
        assert backbone
        made = cache.find("features", backbone, sampler).attrs
        how = [_described(made[key], names) for key in ("settings", "machine")]
        features.append([backbone, sampler or "", *how])
    summary = (
        f"They come from {len(runs)} saved runs, all up to date with the labels and features when "
        "this page was made. Each has a folder under `runs/` with its settings and predictions."
    )
    tables = [
        Table("Training", ["Head", "Split", "Folds", "Seeds", "Runs", "Recipe"], training),
        Table("Features", ["Backbone", "Sampler", "Settings", "Chosen by the machine"], features),
    ]
    return Section(title, [summary, Folded("Recipes and features", [t for t in tables if t.rows])])


def _listed(runs: Sequence[Run], fact: str) -> str:
    return ", ".join(map(str, sorted({getattr(run, fact) for run in runs})))


def _described(settings: Mapping[str, Any], names: Names) -> str:
    def facts(own: Mapping[str, Any], prefix: str) -> Iterator[str]:
        for key, value in own.items():
            if key == "training":  # the names and checksums of all that an encoder has seen
                continue
            if isinstance(value, Mapping):
                yield from facts(value, f"{prefix}{key}.")
            elif value is not None and not (names.anonymous and key == "weights"):  # may be a path
                yield f"{prefix}{key} = {value}"

    return "; ".join(facts(settings, ""))
