"""The `surg` command: options in, one call of the public API, result out."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import surg
from surg.cli import cache, pretrain, reproduce
from surg.cli.shell import (
    HERE,
    Backbone,
    Backbones,
    BatchSize,
    Checkpoints,
    Commands,
    Decoder,
    Device,
    Epochs,
    Exact,
    Folds,
    Heads,
    Json,
    Labels,
    Losses,
    MicroBatch,
    Sampler,
    Samplers,
    Seeds,
    Split,
    Study,
    Weights,
    show,
)

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):  # Windows redirects in a code page of few letters
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="surg")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"surg {version('surg')}")
        raise typer.Exit


@app.callback()
def _surg(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Score surgical skill and recognise surgical workflow in video. New here? Try `surg demo`."""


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
def extract(
    backbones: Backbones = None,
    samplers: Samplers = None,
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

    Defaults: dinov2 and the ca sampler for skill, clip for workflow.
    """
    result = surg.extract_features(
        study, backbones or (), samplers or (), weights=weights, name=name, exact=exact,
        keep_frames=keep_frames, decoder=decoder, device=device,
        workers=workers, scheduler=scheduler, wait=wait, shard=shard,
    )  # fmt: skip
    show(result)


@app.command()
def train_heads(
    folds: Folds = None,
    backbones: Backbones = None,
    heads: Heads = None,
    split: Split = None,
    samplers: Samplers = None,
    settings: Annotated[list[str] | None, Option("--setting", metavar="video|comments")] = None,
    losses: Losses = None,
    labels: Labels = None,
    checkpoints: Checkpoints = None,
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
        checkpoints=checkpoints or (), seeds=seeds, epochs=epochs, device=device,
    )  # fmt: skip
    show(result)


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
    """Extract, train heads and write the report."""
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
    head: Annotated[str | None, Option(metavar="NAME", help="Workflow: the head to use.")] = None,
    split: Split = None,
    weights: Weights = None,
    device: Device = "auto",
    study: Study = HERE,
    as_json: Json = False,
) -> None:
    """Score new videos with the study's model."""
    result = surg.predict(
        videos, study, comments=comments or (), model=model, table=table, out=out,
        backbone=backbone, sampler=sampler, head=head, split=split, weights=weights, device=device,
    )  # fmt: skip
    show(result, as_json)


@app.command()
def save_model(
    out: Annotated[Path, Argument(metavar="OUT.safetensors")],
    backbone: Backbone = None,
    sampler: Sampler = None,
    study: Study = HERE,
) -> None:
    """Save the skill model as one file, for `predict --model`."""
    show(surg.save_model(out, study, backbone=backbone, sampler=sampler))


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
    """Train CLIP and the label graph end to end, or a baseline with --head."""
    result = surg.finetune(
        study, weights=weights, epochs=epochs, heads=heads or (), split=split, folds=folds or (),
        losses=losses or (), labels=labels or (), checkpoints=checkpoints or (), seeds=seeds,
        last_blocks=last_blocks, batch_size=batch_size, micro_batch=micro_batch, device=device,
    )  # fmt: skip
    show(result)


@app.command()
def backbones(
    download: Annotated[
        list[str] | None, Option(metavar="NAME", help="Repeatable: fetch weights for offline use.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the encoders, or download them ahead."""
    show(surg.list_backbones(download or ()), as_json)


app.add_typer(pretrain.app)
app.add_typer(reproduce.app)
app.add_typer(cache.app, name="cache")
