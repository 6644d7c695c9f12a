"""What a training command was asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from surg.errors import SurgError, require_known
from surg.heads.contract import CHECKPOINTS, LABEL_SET_UPS, SETTINGS
from surg.heads.variants import Sweep
from surg.study.settings.base import SettingsTable
from surg.video import LABELLED, SAMPLERS, TIMELINE


@dataclass(frozen=True)
class Request:
    """Whatever is empty takes its default."""

    heads: Sequence[str] = ()
    tasks: Sequence[str] = ()
    split: str | None = None
    folds: Sequence[int] = ()
    seeds: int | None = None
    backbones: Sequence[str] = ()
    samplers: Sequence[str] = ()
    settings: Sequence[str] = ()
    losses: Sequence[str | None] = ()  # None is the head's default
    labels: Sequence[str] = ()
    checkpoints: Sequence[str] = ()
    options: Mapping[str, int | None] = field(default_factory=dict)  # by key of a recipe
    sweep: Sweep = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_known("sampler", self.samplers, (*SAMPLERS, LABELLED, TIMELINE))
        require_known("setting", self.settings, SETTINGS)
        require_known("label set-up", self.labels, LABEL_SET_UPS)
        require_known("checkpoint", self.checkpoints, CHECKPOINTS)
        for option, count in {
            "--seeds": self.seeds,
            "--epochs": self.options.get("epochs"),
        }.items():
            if count is not None and count < 1:
                raise SurgError(f"{option} must be 1 or more, not {count}.")

    def overrides(self, recipe: SettingsTable | None) -> dict[str, int]:
        """The options that were given, and that `recipe` has."""
        keys = type(recipe).model_fields if recipe else {}
        return {k: value for k, value in self.options.items() if k in keys and value is not None}
