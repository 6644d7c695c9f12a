"""The commands for training."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import surg
from surg.cli.shell import (
    HERE,
    Backbones,
    BatchSize,
    Checkpoints,
    Device,
    Epochs,
    Folds,
    Heads,
    Labels,
    Losses,
    MicroBatch,
    Samplers,
    Seeds,
    Split,
    Study,
    Weights,
    show,
)

app = typer.Typer()


@app.command()
def train_heads(
    folds: Folds = None,
    backbones: Backbones = None,
    heads: Heads = None,
    tasks: Annotated[
        list[str] | None, Option("--task", metavar="NAME", help="Train skill, or one task, alone.")
    ] = None,
    split: Split = None,
    samplers: Samplers = None,
    settings: Annotated[list[str] | None, Option("--setting", metavar="video|comments")] = None,
    losses: Losses = None,
    labels: Labels = None,
    checkpoints: Checkpoints = None,
    sweep: Annotated[
        list[str] | None,
        Option("--set", metavar="TABLE.KEY=A,B", help="A variant for each value, side by side."),
    ] = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    device: Device = "auto",
    study: Study = HERE,
) -> None:
    """Train heads on cached features.

    With no option: every fold of everything cached. Options that take a name can be repeated.
    """
    result = surg.train_heads(
        study, folds=folds or (), backbones=backbones or (), heads=heads or (), split=split,
        samplers=samplers or (), settings=settings or (), losses=losses or (), labels=labels or (),
        checkpoints=checkpoints or (), tasks=tasks or (), set=sweep or (), seeds=seeds,
        epochs=epochs, device=device,
    )  # fmt: skip
    show(result)


@app.command()
def finetune(
    weights: Weights = None,
    epochs: Epochs = None,
    heads: Heads = None,
    split: Split = None,
    folds: Folds = None,
    losses: Losses = None,
    labels: Labels = None,
    checkpoints: Checkpoints = None,
    seeds: Seeds = None,
    last_blocks: Annotated[
        int | None, Option(min=0, metavar="N", help="Freeze all but each tower's last N blocks.")
    ] = None,
    batch_size: BatchSize = None,
    micro_batch: MicroBatch = None,
    device: Device = "auto",
    study: Study = HERE,
) -> None:
    """Train CLIP end to end, or a baseline with --head."""
    result = surg.finetune(
        study, weights=weights, epochs=epochs, heads=heads or (), split=split, folds=folds or (),
        losses=losses or (), labels=labels or (), checkpoints=checkpoints or (), seeds=seeds,
        last_blocks=last_blocks, batch_size=batch_size, micro_batch=micro_batch, device=device,
    )  # fmt: skip
    show(result)


@app.command()
def pretrain(
    videos: Annotated[
        Path | None, Option(metavar="DIR", help="Unlabelled videos. Default: the study's own.")
    ] = None,
    size: Annotated[
        Literal["tiny", "small", "base"] | None,
        Option(help="Default: base, or that of --weights. Without a GPU, choose tiny."),
    ] = None,
    epochs: Epochs = None,
    weights: Weights = None,
    disk_gb: Annotated[
        float | None, Option(metavar="GB", help="The most that cached clips take. Default: 50.")
    ] = None,
    batch_size: BatchSize = None,
    micro_batch: MicroBatch = None,
    device: Device = "auto",
    study: Study = HERE,
) -> None:
    """Train the surgical-ssl encoder to fill in masked video."""
    result = surg.pretrain(
        study, videos=videos, size=size, epochs=epochs, weights=weights, disk_gb=disk_gb,
        batch_size=batch_size, micro_batch=micro_batch, device=device,
    )  # fmt: skip
    show(result)
