"""The commands for scoring models, and scoring new videos with them."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import surg
from surg.cli.shell import (
    HERE,
    Backbone,
    Device,
    Json,
    Sampler,
    Split,
    Study,
    Weights,
    show,
)

app = typer.Typer()

HeadName = Annotated[
    str | None, Option("--head", metavar="NAME", help="Default: auto, or the best on validation.")
]


@app.command()
def evaluate(
    report: Annotated[bool, Option("--report", help="Write report.html.")] = False,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Score an outside model's predictions.")
    ] = None,
    anonymise: Annotated[bool, Option("--anonymise", help="Replace names with codes.")] = False,
    per_video: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Write each video's predictions.")
    ] = None,
    tables: Annotated[
        Path | None, Option(metavar="DIR", help="Write every table as CSV and LaTeX.")
    ] = None,
    attention: Annotated[
        list[str] | None,
        Option(metavar="VIDEO", help="Show this video's frames and attention maps in the report."),
    ] = None,
    study: Study = HERE,
    as_json: Json = False,
) -> None:
    """Score saved predictions, beside their baselines."""
    result = surg.evaluate_runs(
        study, report=report, predictions=predictions, anonymise=anonymise,
        per_video=per_video, tables=tables, attention=attention or (),
    )  # fmt: skip
    show(result, as_json)


@app.command()
def predict(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...")],
    comments: Annotated[
        list[str] | None, Option("--comment", metavar="TEXT", help="Skill: a rater's comment.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Skill: a saved model, used without its study.")
    ] = None,
    table: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Skill: write the scores.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Workflow: where timelines go.")] = None,
    backbone: Backbone = None,
    sampler: Sampler = None,
    head: HeadName = None,
    split: Split = None,
    loss: Annotated[str | None, Option(metavar="NAME", help="As for --backbone.")] = None,
    weights: Weights = None,
    device: Device = "auto",
    study: Study = HERE,
    as_json: Json = False,
) -> None:
    """Score new videos with the study's model."""
    result = surg.predict(
        videos, study, comments=comments or (), model=model, table=table, out=out,
        backbone=backbone, sampler=sampler, head=head, split=split, loss=loss,
        weights=weights, device=device,
    )  # fmt: skip
    show(result, as_json)


@app.command()
def save_model(
    out: Annotated[Path, Argument(metavar="OUT.safetensors")],
    backbone: Backbone = None,
    sampler: Sampler = None,
    head: HeadName = None,
    study: Study = HERE,
) -> None:
    """Save the skill model as one file, for `predict --model`."""
    show(surg.save_model(out, study, backbone=backbone, sampler=sampler, head=head))
