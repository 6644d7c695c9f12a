"""How the second paper's baselines are trained. docs/baselines.md."""

from typing import Literal

from pydantic import Field, PositiveInt

from surg.study.settings.base import SettingsTable
from surg.study.settings.workflow import Text
from surg.study.settings.workflow_heads import EndToEnd, GraphRecipe, NonNegative, Positive, Recipe


class Towers(SettingsTable):
    last_blocks: int | None = Field(default=None, ge=0)  # None: train CLIP's towers whole


class OneCycle(Recipe, EndToEnd):
    schedule: Literal["one-cycle", "constant", "cosine"] = "one-cycle"  # type: ignore[assignment]
    cycle_share: float = Field(default=1.0, gt=0, le=1)  # how much of the cycle is trained through


class PerTaskRecipe(OneCycle):
    batch_size: PositiveInt | None = 64
    learning_rate: Positive = 2e-5
    # As published, it never leaves the warm-up.
    cycle_share: float = Field(default=15 / 80, gt=0, le=1)


class ClipPerTaskRecipe(PerTaskRecipe, Towers):
    pass


class MultitaskRecipe(Recipe, EndToEnd):
    epochs: PositiveInt = 50
    batch_size: PositiveInt = 32  # of each task
    learning_rate: Positive = 1e-4
    weight_decay: NonNegative = 0.0
    averaging: bool = False


class DualCoOpRecipe(Recipe, EndToEnd):
    epochs: PositiveInt | None = 20
    batch_size: PositiveInt | None = 32
    learning_rate: Positive = 2e-4
    weight_decay: NonNegative = 5e-4
    schedule: Literal["constant", "cosine"] = "cosine"
    averaging: bool = False
    context_tokens: int = Field(default=16, ge=1, le=32)


class VlplRecipe(Recipe, EndToEnd, Towers):
    scale: Positive = 1 / 0.03


class HspnetRecipe(OneCycle, GraphRecipe, Towers):
    learning_rate: Positive = 1e-4
    gcn_learning_rate: Positive = 5e-4
    context_tokens: int = Field(default=4, ge=1, le=32)
    groups: dict[str, Text] = Field(default_factory=dict)  # a task's wording, by its name


class BaselineRecipes(SettingsTable):
    resnet50_per_task: PerTaskRecipe = Field(
        default_factory=PerTaskRecipe, alias="resnet50-per-task"
    )
    clip_per_task: ClipPerTaskRecipe = Field(
        default_factory=ClipPerTaskRecipe, alias="clip-per-task"
    )
    resnet50_multitask: MultitaskRecipe = Field(
        default_factory=MultitaskRecipe, alias="resnet50-multitask"
    )
    dualcoop: DualCoOpRecipe = Field(default_factory=DualCoOpRecipe)
    vlpl: VlplRecipe = Field(default_factory=VlplRecipe)
    hspnet: HspnetRecipe = Field(default_factory=HspnetRecipe)
