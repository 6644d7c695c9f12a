"""Trains on a study's labels: every head that suits the cache."""

from collections.abc import Sequence

from surg.cache import Cache
from surg.errors import Problem, SurgError, raise_errors, some
from surg.heads.contract import Head
from surg.heads.inputs import Inputs
from surg.heads.registry import HEADS
from surg.heads.workflow.frames import FrameTable
from surg.runs.exposure import Exposure, leak, seen_by
from surg.runs.splits import Split
from surg.study.model import Fold
from surg.train.alignment import steps_of
from surg.train.feature_sets import extract_command, feature_sets
from surg.train.grid import Grid, Material
from surg.video import TIMELINE
from surg.workspace import study_problems


def train_workflow(grid: Grid, heads: Sequence[Head]) -> None:
    request = grid.request
    if request.heads and (slow := [head.name for head in heads if head.end_to_end]):
        raise SurgError(f"'{slow[0]}' trains on pixels. Run `surg finetune --head {slow[0]}`.")
    heads = [head for head in heads if "features" in head.reads]
    split, table = begin(grid)
    folds = grid.asked_folds(split)
    features = feature_sets(grid.cache, "workflow", request) if heads else []
    backbones = list(dict(features))

    plain = Material(Inputs(grid.cache, list(table.spans), labels=table.labels), table)
    for head in HEADS.values():
        if head.kind == "workflow" and head.baseline:
            grid.train(head, plain, split, folds)
    for backbone, sampler in features:
        suited = _suited(grid, heads, backbone, backbones)
        with grid.result.going_on():
            material = workflow_material(grid.cache, table, backbone, sampler)
            seen = seen_by(grid.cache, backbone, sampler) or {}
            is_named = bool(request.backbones) or len(backbones) == 1
            clean = clean_folds(grid, split, backbone, seen, notice=not is_named)
            for head in suited:
                grid.train(head, material, split, clean)


def begin(grid: Grid) -> tuple[Split, FrameTable]:
    """Check the study, and settle its split."""
    problems = study_problems(grid.study, grid.cache)
    raise_errors(problems)
    split = grid.store.split("workflow", grid.request.split, save=grid.hardware.leads)
    grid.result.add(*problems, *split.notices)
    assert grid.study.labels
    return split, FrameTable(grid.study.labels)


def clean_folds(
    grid: Grid, split: Split, backbone: str | None, seen: Exposure, *, notice: bool = False
) -> list[Fold]:
    """The folds that the encoder has not seen the answers to. Others are reported."""
    assert grid.study.labels
    clean = []
    for fold in grid.asked_folds(split):
        if seen and (why := leak(grid.study.labels, grid.cache, fold, seen)):
            message = (
                f"'{backbone}' was left out of fold {fold.number} of the {split.name} "
                f"split, because that encoder was {why}"
            )
            grid.result.add(Problem(message, notice))
        else:
            clean.append(fold)
    return clean


def _suited(grid: Grid, heads: list[Head], backbone: str, backbones: Sequence[str]) -> list[Head]:
    """The heads that this backbone can serve. One that was asked for in vain is reported."""
    with_prompts = {name for name, _ in grid.cache.listed("texts")}.intersection(backbones)
    if backbone in with_prompts:
        return heads
    unsuited = [head.name for head in heads if "prompts" in head.reads]
    if unsuited and grid.request.heads:
        message = (
            f"'{backbone}' has no embeddings of the prompts, which {' and '.join(unsuited)} "
            "needs. Use --head linear for it, or run `surg extract --backbone clip`."
        )
        grid.result.add(Problem(message, notice=bool(with_prompts) and not grid.request.backbones))
    return [head for head in heads if head.name not in unsuited]


def workflow_material(
    cache: Cache, table: FrameTable, backbone: str, sampler: str | None
) -> Material:
    """Every labelled frame must be cached: a part of them would give other figures."""
    cached = cache.features(backbone, sampler)

    def is_cached(video: str) -> bool:
        if video not in cached or sampler == TIMELINE:
            return video in cached
        frames = table.labels.videos[video]
        extracted = len(frames.numbers) + len(frames.left_out)
        return cached.entries[video].shape("features")[0] == extracted

    if missing := [video for video in table.spans if not is_cached(video)]:
        raise SurgError(
            f"{cached.set.path} lacks the features of {len(missing)} labelled videos as they are "
            f"now: {some(missing)}. Run `{extract_command(cache, backbone, sampler)}`."
        )
    labels, scored = table.labels, table.labels.cached_rows
    if sampler == TIMELINE:
        scored = {v: steps_of(v, frames, cached.entries[v]) for v, frames in labels.videos.items()}
    inputs = Inputs(cache, list(table.spans), (), backbone, sampler, labels=labels, scored=scored)
    return Material(inputs, table)
