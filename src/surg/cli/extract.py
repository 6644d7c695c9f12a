"""The commands for encoding videos, and looking at what encoders see."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import surg
from surg.cli.shell import (
    HERE,
    Backbones,
    Decoder,
    Device,
    Exact,
    Json,
    Sampler,
    Samplers,
    Study,
    Weights,
    show,
)

app = typer.Typer()


@app.command()
def extract(
    backbones: Backbones = None,
    samplers: Samplers = None,
    rate: Annotated[
        float | None, Option(metavar="R", help="A timeline's steps a second. Default: the study's.")
    ] = None,
    weights: Weights = None,
    name: Annotated[str | None, Option(help="Labels the features. Default: the backbone.")] = None,
    exact: Exact = False,
    keep_frames: Annotated[
        bool, Option("--keep-frames", help="Cache a workflow study's pixels too.")
    ] = False,
    decoder: Decoder = None,
    device: Device = "auto",
    workers: Annotated[int | None, Option(min=1, help="Start this many local workers.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Join a Dask cluster.")] = None,
    wait: Annotated[float, Option(min=0, help="Seconds to wait for a cluster's workers.")] = 60,
    shard: Annotated[str | None, Option(metavar="I/N", help="Do part I of N.")] = None,
    study: Study = HERE,
) -> None:
    """Fill the cache with what is missing.

    Defaults: dinov2 and the ca sampler for ratings, with a timeline if there are labels too.
    For labels alone, clip on the labelled frames.
    """
    result = surg.extract_features(
        study, backbones or (), samplers or (), rate=rate, weights=weights, name=name,
        exact=exact, keep_frames=keep_frames, decoder=decoder, device=device,
        workers=workers, scheduler=scheduler, wait=wait, shard=shard,
    )  # fmt: skip
    show(result)


@app.command()
def keyframes(
    video: Path,
    sheet: Annotated[Path | None, Option(metavar="OUT.png", help="Draw a contact sheet.")] = None,
    exact: Exact = False,
    decoder: Decoder = None,
    device: Device = "auto",
    study: Study = HERE,
    as_json: Json = False,
) -> None:
    """Show which frames CA-Frame picks; needs no study."""
    result = surg.keyframes(
        video, exact=exact, sheet=sheet, decoder=decoder, device=device, study=study
    )
    show(result, as_json)


@app.command()
def attention(
    video: Annotated[str, Argument(help="The id of a cached video.")],
    out: Annotated[Path, Argument(metavar="OUT.png")],
    backbones: Backbones = None,
    sampler: Sampler = None,
    device: Device = "auto",
    study: Study = HERE,
) -> None:
    """Draw where encoders look in a video's chosen frames."""
    surg.attention_maps(study, video, backbones or (), out, sampler=sampler, device=device)
    show(f"Wrote {out}, which shows real frames.")


@app.command()
def backbones(
    download: Annotated[
        list[str] | None, Option(metavar="NAME", help="Repeatable: fetch weights for offline use.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the encoders, or download them ahead."""
    show(surg.list_backbones(download or ()), as_json)
