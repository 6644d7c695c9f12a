"""`surg train-heads` for a workflow study: every head that suits the cache."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache as once
from functools import partial
from typing import TYPE_CHECKING

from surg.cache import Cache
from surg.device import resolve_device
from surg.errors import Problem, SurgError, unknown
from surg.files import digest
from surg.study.model import Study
from surg.train.workflow.grid import Grid, Input
from surg.train.workflow.registry import HEADS
from surg.train.workflow.request import Request, WorkflowTraining, require_known
from surg.video import LABELLED

if TYPE_CHECKING:
    from surg.loop.processes import Processes


def train_workflow(
    study: Study,
    cache: Cache,
    *,
    folds: Sequence[int] = (),
    backbones: Sequence[str] = (),
    heads: Sequence[str] = (),
    split: str | None = None,
    losses: Sequence[str] = (),
    labels: Sequence[str] = (),
    checkpoints: Sequence[str] = (),
    seeds: int | None = None,
    epochs: int | None = None,
    device: str = "auto",
) -> WorkflowTraining:
    """See `surg.train.heads.train_heads`."""
    require_known("workflow head", heads, HEADS)
    if slow := [name for name in heads if HEADS[name].needs == "pixels"]:
        raise SurgError(f"'{slow[0]}' trains on pixels. Run `surg finetune --head {slow[0]}`.")
    request = Request(split, folds, losses, labels, checkpoints, seeds, {"epochs": epochs})
    grid = Grid(study, cache, request, once(partial(_alone, device)))
    chosen = [
        name
        for name, head in HEADS.items()
        if head.needs in ("features", "prompts") and (name in heads if heads else head.by_default)
    ]
    backbones_to_use = _backbones(cache, backbones) if chosen else []
    # Every result is shown beside the baselines that need no features.
    for name in [name for name, head in HEADS.items() if head.needs == "nothing"]:
        grid.update(name, Input(None, lambda: lambda rows: rows), grid.folds)
    for backbone in backbones_to_use:
        has_prompts = (backbone, None) in cache.listed("texts")
        suited = [name for name in chosen if has_prompts or HEADS[name].needs != "prompts"]
        if heads and (unsuited := [name for name in chosen if name not in suited]):
            message = (
                f"'{backbone}' has no embeddings of the prompts, which {' and '.join(unsuited)} "
                "needs. Use --head linear for it, or run `surg extract --backbone clip`."
            )
            others = any((own, None) in cache.listed("texts") for own in backbones_to_use)
            grid.result.problems.append(Problem(message, notice=others and not backbones))
        with _going_on(grid):
            named = bool(backbones) or len(backbones_to_use) < 2
            _train_backbone(grid, backbone, suited, named)
    return grid.result


def _train_backbone(grid: Grid, backbone: str, heads: list[str], named: bool) -> None:
    features = grid.cache.features(backbone, LABELLED)
    grid.table.require(features, "features")
    seen = features.set.settings.get("encoder", {}).get("training", {})
    source = once(partial(grid.table.features, features))
    folds = grid.clean_folds(Input(backbone, source, seen), notice=not named)
    for name in heads:
        with _going_on(grid):
            facts = {}
            if HEADS[name].needs == "prompts":
                prompts = grid.cache.texts(backbone, grid.table.labels.prompts)
                facts = {"prompts": digest(prompts.tobytes().hex())}
            grid.update(name, Input(backbone, source, seen, facts), folds)


@contextmanager
def _going_on(grid: Grid) -> Iterator[None]:
    """What stops one head or backbone is reported once, and the others are still trained."""
    try:
        yield
    except SurgError as error:
        if (problem := Problem(str(error))) not in grid.result.problems:
            grid.result.problems.append(problem)


def _backbones(cache: Cache, asked: Sequence[str]) -> list[str]:
    cached = [name for name, sampler in cache.listed() if sampler == LABELLED]
    if not cached:
        raise SurgError(f"{cache.path} holds no features yet. Run `surg extract` first.")
    for name in asked:
        if name not in cached:
            error = unknown("cached backbone", name, cached)
            raise SurgError(f"{error} To add one, run `surg extract --backbone NAME`.")
    return [name for name in cached if not asked or name in asked]


def _alone(device: str) -> "Processes":
    """Called only once there is something to train, as it imports torch."""
    import torch

    from surg.loop.processes import Processes

    return Processes(torch.device(resolve_device(device)))
