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
    compare: Annotated[
        tuple[str, str] | None,
        Option(metavar="A B", help="Paired tests of two backbones, heads or variants."),
    ] = None,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="Score an outside model's predictions.")
    ] = None,
    split: Annotated[
        str | None,
        Option(metavar="NAME", help="Score only this split, and --predictions on its folds."),
    ] = None,
    anonymise: Annotated[
        bool, Option("--anonymise", help="Replace names with codes, in a report of its own.")
    ] = False,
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
        study, report=report, compare=compare, predictions=predictions, split=split,
        anonymise=anonymise, per_video=per_video, tables=tables, attention=attention or (),
    )  # fmt: skip
    show(result, as_json)


@app.command()
def predict(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...")],
    trainee: Annotated[
        str | None, Option(metavar="NAME", help="Skill: also use this trainee's rated attempts.")
    ] = None,
    start: Annotated[
        str | None, Option(metavar="TIME", help="Skill: when the exercise starts, as 95 or 1:35.")
    ] = None,
    end: Annotated[str | None, Option(metavar="TIME", help="Skill: when it ends.")] = None,
    comments: Annotated[
        list[str] | None, Option("--comment", metavar="TEXT", help="Skill: a rater's comment.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Skill: a saved model, used without its study.")
    ] = None,
    table: Annotated[
        Path | None, Option(metavar="OUT.csv", help="Skill: add the scores to this table.")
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
        videos, study, trainee=trainee, start=start, end=end,
        comments=comments or (), model=model, table=table, out=out,
        backbone=backbone, sampler=sampler, head=head, split=split, loss=loss,
        weights=weights, device=device,
    )  # fmt: skip
    show(result, as_json)


@app.command()
def trainees(
    table: Annotated[
        Path | None, Option(metavar="OUT.xlsx", help="Write the class list for Excel.")
    ] = None,
    pages: Annotated[
        Path | None, Option(metavar="DIR", help="Write a feedback page for each trainee.")
    ] = None,
    study: Study = HERE,
    as_json: Json = False,
) -> None:
    """List each trainee's attempts, who is ready, and what to rate next."""
    show(surg.list_trainees(study, table=table, pages=pages), as_json)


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
