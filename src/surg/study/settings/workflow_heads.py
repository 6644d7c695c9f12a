"""How the workflow models are trained."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, model_validator

from surg.study.settings.base import SettingsTable

Precision = Literal["auto", "float32", "bfloat16", "float16"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Recipe(SettingsTable):
    """The paper's way to train, from which every trained model's recipe departs."""

    epochs: PositiveInt | None = 15  # None, here and below: suit the number of frames
    batch_size: PositiveInt | None = 128
    learning_rate: Positive = 1e-5
    weight_decay: NonNegative = 1e-4
    schedule: Literal["constant", "cosine"] = "constant"
    averaging: bool = True
    precision: Precision = "auto"


class GraphRecipe(Recipe):
    """With the paper's label graph and logits."""

    neighbours: float = Field(default=0.75, ge=0, le=1)
    self_weight: float = Field(default=0.8, ge=0, le=1)
    residual: Literal["gated", "sum"] = "gated"
    scale: Positive = 10.0


class GcnRecipe(GraphRecipe):
    """The defaults suit frozen features; `recipe = "paper"` restores those of the paper."""

    recipe: Literal["frozen", "paper"] = "frozen"
    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: Positive = 1e-4
    schedule: Literal["constant", "cosine"] = "cosine"
    averaging: bool = False
    standardise: bool = True
    bias: bool = True

    @model_validator(mode="wrap")
    @classmethod
    def _start_from_the_paper(cls, given: Any, validate: Any) -> Any:
        if not isinstance(given, dict) or given.get("recipe") != "paper":
            return validate(given)
        paper = {**GraphRecipe().model_dump(), "standardise": False, "bias": False}
        recipe = validate(paper | given)
        recipe.model_fields_set.intersection_update(given)  # so that `--set` can undo the rest
        return recipe


class SolvedRecipe(SettingsTable):
    """What the runs of a solved linear probe record. It has nothing to set."""

    solver: Literal["L-BFGS"] = "L-BFGS"


class LinearRecipe(Recipe):
    """With any of these set, the probe is trained by gradient descent, and not solved."""

    epochs: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: Positive = 3e-3
    schedule: Literal["constant", "cosine"] = "cosine"
    averaging: bool = False
    precision: Precision = "float32"


class EndToEnd(SettingsTable):
    """How a large model is fitted to the machine. None of this makes a run out of date."""

    micro_batch: PositiveInt | None = None  # None: suit the device
    gradient_checkpointing: bool = False
    save_minutes: NonNegative = 10.0


class FinetuneRecipe(GraphRecipe, EndToEnd):
    last_blocks: int | None = Field(default=None, ge=0)  # None: train both towers whole
