"""`surg reproduce ...`"""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

import surg
from surg.cli.shell import HERE, Device, Epochs, Exact, Seeds, Split, Study, show
from surg.errors import SurgError

app = typer.Typer(name="reproduce", help="Run a paper's whole grid.", no_args_is_help=True)

NamedWeights = Annotated[
    list[str] | None,
    Option(metavar="BACKBONE=PATH", help="Repeatable: a local checkpoint or a hub id."),
]
DryRun = Annotated[bool, Option("--dry-run", help="List the commands, and run none.")]


@app.command()
def skill(
    only: Annotated[
        list[str] | None, Option("--backbone", metavar="NAME", help="Repeatable: only these.")
    ] = None,
    weights: NamedWeights = None,
    pretrain_videos: Annotated[
        Path | None, Option(metavar="DIR", help="For surgical-ssl. Default: the study's own.")
    ] = None,
    pretrain_size: Annotated[
        Literal["tiny", "small", "base"] | None, Option(help="Default: base.")
    ] = None,
    exact: Exact = False,
    split: Split = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    dry_run: DryRun = False,
    device: Device = "auto",
    study: Study = HERE,
) -> None:
    """SurgSkill-Bench: six backbones, two samplers, with and without comments.

    The split is the paper's own, `video`, unless another is named.
    """
    result = surg.reproduce(
        "skill", study, only=only or (), weights=_by_backbone(weights), split=split, seeds=seeds,
        epochs=epochs, device=device, dry_run=dry_run, exact=exact,
        pretrain_videos=pretrain_videos, pretrain_size=pretrain_size,
    )  # fmt: skip
    show(result)


@app.command()
def workflow(
    only: Annotated[
        list[str] | None, Option("--head", metavar="NAME", help="Repeatable: only these.")
    ] = None,
    weights: NamedWeights = None,
    frozen: Annotated[
        bool, Option("--frozen", help="Train heads on cached features, which needs no GPU.")
    ] = False,
    split: Split = None,
    seeds: Seeds = None,
    epochs: Epochs = None,
    dry_run: DryRun = False,
    device: Device = "auto",
    study: Study = HERE,
) -> None:
    """MML-SurgAdapt: three losses, two label set-ups and every baseline, with five seeds."""
    result = surg.reproduce(
        "workflow", study, only=only or (), weights=_by_backbone(weights), split=split,
        seeds=seeds, epochs=epochs, device=device, dry_run=dry_run, frozen=frozen,
    )  # fmt: skip
    show(result)


def _by_backbone(given: list[str] | None) -> dict[str, str]:
    weights = {}
    for text in given or ():
        name, _, path = text.partition("=")
        if not path or name in weights:
            raise SurgError(f"--weights {text}: give BACKBONE=PATH, once for each backbone.")
        weights[name] = path
    return weights
