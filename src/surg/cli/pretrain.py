"""`surg pretrain`."""

import typer

app = typer.Typer()
