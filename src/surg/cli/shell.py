"""What all commands share: options that mean the same everywhere, output and exit status."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option
from typer.core import TyperGroup

from surg.cli.interrupts import insistent_ctrl_c
from surg.device import is_out_of_memory
from surg.errors import Result, SurgError, plain_os_error, problem_lines

Study = Annotated[Path, Option("--study", metavar="DIR", help="The study's folder.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"], Option(help="Where models run.")]
Decoder = Annotated[
    Literal["pyav", "decord"] | None, Option(help="Default: pyav, or what surg.toml says.")
]
Backbones = Annotated[
    list[str] | None, Option("--backbone", metavar="NAME", help="Repeatable; see `surg backbones`.")
]
Samplers = Annotated[
    list[str] | None,
    Option(
        "--sampler",
        metavar="NAME",
        help="Repeatable. Skill: ca or uniform, for 16 frames. Labels: labelled or timeline.",
    ),
]
Backbone = Annotated[str | None, Option(metavar="NAME", help="Whose model, if there are several.")]
Sampler = Annotated[str | None, Option(metavar="NAME", help="As for --backbone.")]
Weights = Annotated[
    str | None, Option(metavar="PATH", help="A local checkpoint or a hub id for the architecture.")
]
Exact = Annotated[bool, Option("--exact", help="Scan every frame, and compute in float32.")]
Split = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="trainee, video, louo, loso or own. With labels, also paper, cholect50 or surgery.",
    ),
]
Epochs = Annotated[int | None, Option(min=1, help="Default: the recipe's.")]
Folds = Annotated[list[int] | None, Option("--fold", metavar="K", help="Folds count from 1.")]
Heads = Annotated[
    list[str] | None, Option("--head", metavar="NAME", help="Default: all that suit.")
]
Seeds = Annotated[int | None, Option(min=1, metavar="N", help="How many seeds to train.")]
Losses = Annotated[
    list[str] | None,
    Option(
        "--loss",
        metavar="NAME",
        help="Workflow: hill, splc, wan, masked or cross-entropy. Or one of [losses] in surg.toml.",
    ),
]
Labels = Annotated[
    list[str] | None,
    Option(
        "--labels", metavar="partial|single", help="Workflow: the positives that a frame keeps."
    ),
]
Checkpoints = Annotated[
    list[str] | None,
    Option(
        "--checkpoint",
        metavar="NAME",
        help="Workflow: keep the best map, partial-loss or single-loss.",
    ),
]
BatchSize = Annotated[int | None, Option(min=1, help="Samples a step, over all processes.")]
MicroBatch = Annotated[int | None, Option(min=1, help="Samples held in memory at once.")]
HERE = Path()


class Commands(TyperGroup):
    """Shows logs on stderr, and a fault that the user can mend as a message."""

    def invoke(self, ctx: Any) -> Any:
        handler = logging.StreamHandler(sys.stderr)
        log = logging.getLogger("surg")
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        log.propagate = False
        try:
            with insistent_ctrl_c():
                return super().invoke(ctx)
        except SurgError as error:
            message = str(error)
        except KeyboardInterrupt:
            typer.echo(
                "\nStopped. Finished work is kept: run the command again to go on.", err=True
            )
            raise typer.Exit(130) from None
        except BrokenPipeError:  # as under `| head`, which typer handles
            raise
        except OSError as error:
            message = plain_os_error(error)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            message = "The GPU is out of memory. Close programs that use it, or use --device cpu."
        finally:
            log.removeHandler(handler)
            log.propagate = True
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(1)


def show(result: Any, as_json: bool = False, *, problems_are_result: bool = False) -> None:
    """Print a result, then its problems. Anything left undone makes the exit status 1."""
    if as_json:
        typer.echo(json.dumps(result.to_json(), indent=1, allow_nan=False))
    elif hasattr(result, "__rich__"):
        from rich.console import Console

        Console(highlight=False, emoji=False).print(result)
    else:
        typer.echo(result.text() if isinstance(result, Result) else str(result))
    for line in problem_lines(result):
        typer.echo(line, err=as_json or not problems_are_result)
    if not all(problem.notice for problem in getattr(result, "problems", ())):
        raise typer.Exit(1)
