"""A user's own heads and losses. docs/own-heads.md."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue, PositiveInt, StringConstraints

from surg.study.settings.base import SettingsTable
from surg.study.settings.workflow_heads import Positive, Precision, Recipe

Function = Annotated[str, StringConstraints(pattern=r"^[\w.]+:[\w.]+$")]  # "module:function"
ModuleInput = Literal["frames", "sequence", "clip"]


class ModuleRecipe(Recipe):
    """How a user's torch module is trained."""

    input: ModuleInput
    params: dict[str, JsonValue] = Field(default_factory=dict)  # for the function that builds it
    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: Positive = 1e-3
    schedule: Literal["constant", "cosine"] = "cosine"
    averaging: bool = False
    precision: Precision = "float32"


class HeadSettings(ModuleRecipe):
    build: Function


class LossSettings(SettingsTable):
    function: Function
    params: dict[str, JsonValue] = Field(default_factory=dict)
