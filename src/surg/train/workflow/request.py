"""What a training command was asked for, and its account of what it did."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from surg.errors import Problem, SurgError, unknown
from surg.study.settings.base import SettingsTable
from surg.train.workflow.registry import CHECKPOINTS, LABELS, LOSSES


@dataclass(frozen=True)
class Request:
    """What was asked for. Whatever is empty takes its default."""

    split: str | None = None
    folds: Sequence[int] = ()
    losses: Sequence[str] = ()
    labels: Sequence[str] = ()
    checkpoints: Sequence[str] = ()
    seeds: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)  # of recipes; None is no override
    weights: str | None = None

    def __post_init__(self) -> None:
        require_known("loss", self.losses, LOSSES)
        require_known("label set-up", self.labels, LABELS)
        require_known("checkpoint", self.checkpoints, CHECKPOINTS)
        if self.seeds is not None and self.seeds < 1:
            raise SurgError(f"--seeds must be 1 or more, not {self.seeds}.")

    def recipe(self, default: SettingsTable) -> SettingsTable:
        own = default.model_dump()
        own |= {key: v for key, v in self.overrides.items() if key in own and v is not None}
        try:
            return default.model_validate(own)
        except ValidationError as error:
            fault = error.errors()[0]
            raise SurgError(f"{fault['loc'][0]}: {fault['msg']}.") from None


@dataclass
class WorkflowTraining:
    folder: Path  # of the runs
    lines: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    encoder: Path | None = None  # the backbone that fine-tuning left

    def __str__(self) -> str:
        ending = [f"The runs are in {self.folder}", "Next: surg evaluate --report"]
        if self.encoder:
            ending[0] += f", and the encoder is in {self.encoder}"
            ending[1] += f", or surg extract --backbone {self.encoder.name}"
        return "\n".join([*self.lines, *ending] if self.lines else [])


def require_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
