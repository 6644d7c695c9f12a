"""`surg cache ...`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import surg
from surg.cli.shell import HERE, Json, Study, show

app = typer.Typer(help="Look after the cache.", no_args_is_help=True)


@app.command()
def ls(study: Study = HERE, as_json: Json = False) -> None:
    """List what is cached, with sizes and settings."""
    show(surg.list_cache(study / "cache"), as_json)


@app.command()
def verify(study: Study = HERE) -> None:
    """Check every stored byte; the next `extract` rebuilds what is damaged."""
    show(surg.verify_cache(study / "cache"))


@app.command()
def gc(
    names: Annotated[
        list[str] | None,
        Argument(help="A backbone, `frames` or `clips` (pixels), or `unused` (superseded sets)."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Remove what is listed.")] = False,
    study: Study = HERE,
) -> None:
    """List what killed commands left behind, and what you name."""
    show(surg.collect_garbage(study / "cache", names or (), yes=yes))


@app.command()
def export(
    out: Annotated[Path, Argument(metavar="OUT.h5")],
    pixels: Annotated[
        bool, Option("--pixels", help="Include frames, which can identify people.")
    ] = False,
    study: Study = HERE,
) -> None:
    """Write features, timestamps and provenance as HDF5."""
    show(surg.export_cache(study / "cache", out, pixels=pixels))


@app.command("import")
def import_(file: Annotated[Path, Argument(metavar="FILE.h5")], study: Study = HERE) -> None:
    """Bring an export into this study's cache."""
    show(surg.import_cache(study / "cache", file))
