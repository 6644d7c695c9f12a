"""`surg runs`"""

from typing import Annotated

import typer
from typer import Option

import surg
from surg.cli.shell import HERE, Json, Study, show
from surg.errors import refuse_options

app = typer.Typer()


@app.command()
def runs(
    remove: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="An id, head, backbone, split or TABLE.KEY=VALUE; or `outdated` or `superseded`.",
        ),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Remove what --remove lists.")] = False,
    study: Study = HERE,
    as_json: Json = False,
) -> None:
    """List the trained models, the best on validation first, or remove some."""
    if remove:
        refuse_options("--remove", json=as_json)
        show(surg.remove_runs(study, remove, yes=yes))
    else:
        show(surg.list_runs(study), as_json)
