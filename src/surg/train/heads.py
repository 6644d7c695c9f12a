"""`surg train-heads`: train light heads on what the cache holds."""

from collections.abc import Sequence
from pathlib import Path

from surg.device import resolve_device
from surg.errors import Problem
from surg.heads.catalogue import AnyHead, AnyLoss, Catalogue
from surg.heads.contract import Hardware
from surg.runs.store import RunStore
from surg.train.grid import Grid
from surg.train.request import Request
from surg.train.result import TrainingResult
from surg.train.skill import train_skill
from surg.train.workflow import train_workflow


def train_heads(
    folder: str | Path = ".",
    *,
    folds: Sequence[int] = (),
    backbones: Sequence[str] = (),
    heads: Sequence[AnyHead] = (),
    split: str | None = None,
    samplers: Sequence[str] = (),
    settings: Sequence[str] = (),
    losses: Sequence[AnyLoss] = (),
    labels: Sequence[str] = (),
    checkpoints: Sequence[str] = (),
    seeds: int | None = None,
    epochs: int | None = None,
    device: str = "auto",
) -> TrainingResult:
    """Train every fold of every head on everything cached, or only what is named.

    Runs that are up to date are kept. `seeds` is how many to train, counting from the study's.
    `heads` may hold results of `head_from_module`, and `losses` functions. `samplers` and
    `settings` belong to skill studies, and `labels` and `checkpoints` to workflow studies.
    No video, encoder or network is needed.
    """
    if device != "auto":
        resolve_device(device)
    store = RunStore(folder)
    catalogue = Catalogue(store.study)
    request = Request(
        heads=catalogue.add_heads(heads),
        split=split,
        folds=folds,
        seeds=seeds,
        backbones=backbones,
        samplers=samplers,
        settings=settings,
        losses=catalogue.add_losses(losses),
        labels=labels,
        checkpoints=checkpoints,
        options={"epochs": epochs},
    )
    grid = Grid(store, catalogue, request, Hardware(device))
    if store.study.kind == "workflow":
        train_workflow(grid)
    else:
        train_skill(grid)
    used = {model.loss for model in grid.result.tallies}
    if unused := [loss for loss in request.losses if loss and loss not in used]:
        grid.result.add(Problem(f"No head was trained with the loss '{unused[0]}'.", notice=True))
    return grid.result
