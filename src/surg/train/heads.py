"""`surg train-heads`: train light heads on what the cache holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from surg.device import resolve_device
from surg.errors import Problem, SurgError
from surg.workspace import load_study


class Trained(Protocol):
    """A printable account of the runs."""

    @property
    def problems(self) -> Sequence[Problem]:
        """What was left undone, and notices."""


def train_heads(
    folder: str | Path = ".",
    *,
    folds: Sequence[int] = (),
    backbones: Sequence[str] = (),
    heads: Sequence[str] = (),
    split: str | None = None,
    samplers: Sequence[str] = (),
    settings: Sequence[str] = (),
    losses: Sequence[str] = (),
    labels: Sequence[str] = (),
    checkpoints: Sequence[str] = (),
    seeds: int | None = None,
    epochs: int | None = None,
    device: str = "auto",
) -> Trained:
    """Train every fold of every head on everything cached, or only what is named.

    Runs that are up to date are kept. `seeds` is how many to train, counting from the study's.
    `samplers` and `settings` belong to skill studies; `losses`, `labels` and `checkpoints` to
    workflow studies. No video, encoder or network is needed.
    """
    for option, count in {"--seeds": seeds, "--epochs": epochs}.items():
        if count is not None and count < 1:
            raise SurgError(f"{option} must be 1 or more, not {count}.")
    if device != "auto":
        resolve_device(device)
    study, cache = load_study(folder)
    asked: dict[str, Any] = {"folds": folds, "backbones": backbones, "heads": heads}
    asked |= {"split": split, "seeds": seeds, "epochs": epochs, "device": device}
    if study.kind == "workflow":
        from surg.train.workflow.training import train_workflow

        refuse_options("a workflow study", sampler=samplers, setting=settings)
        return train_workflow(
            study, cache, losses=losses, labels=labels, checkpoints=checkpoints, **asked
        )
    from surg.train.skill.training import train_skill

    refuse_options("a skill study", loss=losses, labels=labels, checkpoint=checkpoints)
    return train_skill(study, cache, samplers=samplers, settings=settings, **asked)


def refuse_options(what: str, **options: object) -> None:
    if given := [f"--{option}" for option, value in options.items() if value]:
        raise SurgError(f"Leave out {' and '.join(given)}, which cannot be used with {what}.")
