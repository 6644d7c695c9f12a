"""The commands for setting a study up, and running all of it."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import surg
from surg.cli.shell import (
    HERE,
    Backbones,
    Device,
    Exact,
    Json,
    Samplers,
    Split,
    Study,
    Weights,
    show,
)

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("surg-demo"),
    workflow: Annotated[bool, Option("--workflow", help="Phases and actions, not skill.")] = False,
    seed: Annotated[int, Option(min=0, help="Draws another study.")] = 0,
    device: Device = "auto",
) -> None:
    """Make a small synthetic study and run all of it."""
    show(surg.run_demo(folder, workflow=workflow, seed=seed, device=device))


@app.command()
def init(
    data: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="Repeatable: a public dataset, or your videos or sheet."),
    ] = None,
    study: Study = HERE,
) -> None:
    """Recognise the data and write surg.toml."""
    show(surg.init_study(study, data or ()))


@app.command()
def check(study: Study = HERE, as_json: Json = False) -> None:
    """Say how the data was understood, and list every problem."""
    show(surg.check_study(study), as_json, problems_are_result=True)


@app.command()
def run(
    backbones: Backbones = None,
    samplers: Samplers = None,
    weights: Weights = None,
    split: Split = None,
    exact: Exact = False,
    device: Device = "auto",
    study: Study = HERE,
    as_json: Json = False,
) -> None:
    """Extract, train heads, and write the report and the class list."""
    result = surg.run_study(
        study,
        backbones or (),
        samplers or (),
        weights=weights,
        split=split,
        exact=exact,
        device=device,
    )
    show(result, as_json)


@app.command()
def review(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8730,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    study: Study = HERE,
) -> None:
    """Watch, rate and give feedback, on a page that only this computer can open."""
    surg.review_study(study, port=port, browser=not no_browser)
