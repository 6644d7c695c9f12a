"""The `surg` command: options in, one call of the public API, result out."""

import io
import sys
from typing import Annotated

import typer
from typer import Option

from surg.cli import cache, evaluate, extract, reproduce, runs, start, train
from surg.cli.shell import Commands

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


for group in (start, extract, train, runs, evaluate, reproduce):
    app.add_typer(group.app)
app.add_typer(cache.app, name="cache")
