"""`surg pretrain`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import surg
from surg.cli.shell import HERE, BatchSize, Device, Epochs, MicroBatch, Study, Weights, show

app = typer.Typer()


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
