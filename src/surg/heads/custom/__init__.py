"""A user's own head or loss, from their script or from their surg.toml. docs/own-heads.md."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from pydantic import ValidationError

from surg.errors import SurgError
from surg.heads.contract import Fitted, Head, Job, Learned, Loss, late, one_by_one
from surg.heads.custom.code import code_digest, stable_repr
from surg.heads.custom.faults import CodeFault, blaming
from surg.heads.inputs import Inputs
from surg.study.settings.own_code import ModuleRecipe


def head_from_module(
    name: str,
    build: Callable[..., Any],
    *,
    input: str,
    params: Mapping[str, Any] | None = None,
    **recipe: Any,
) -> Head:
    """A head for `train_heads` and `predict`. `build(width, outputs, **params)` makes its module.

    | `input`    | The module maps                                  | In a study of |
    | "frames"   | (batch, width) to (batch, outputs)               | workflow      |
    | "sequence" | (batch, time, width) to (batch, time, outputs)   | workflow      |
    | "clip"     | (batch, tokens, width) to (batch, outputs)       | skill         |

    `recipe` may set `epochs`, `batch_size`, `learning_rate`, `weight_decay`, `schedule`,
    `averaging` and `precision`. A change to any of this, or to the code, trains the head again.
    """
    if not isinstance(name, str) or not name.strip() or not callable(build):
        raise SurgError("Give `head_from_module` a name, and then a function that builds a module.")
    if hasattr(build, "state_dict") and not isinstance(build, type):
        raise SurgError(
            f"The head '{name}' needs a function or a class, to build a new module for each fold."
        )
    params = dict(params or {})
    as_json = json.loads(json.dumps(params, default=stable_repr, skipkeys=True))
    try:
        settings = ModuleRecipe.model_validate({**recipe, "input": input, "params": as_json})
    except ValidationError as error:
        fault = error.errors()[0]
        raise SurgError(f"The head '{name}', {fault['loc'][0]}: {fault['msg']}.") from None
    make = partial(build, **params)
    for_skill = input == "clip"

    def varied(recorded: Mapping[str, Any]) -> Callable[..., Any]:
        """With what `--set` changed. The rest stay the user's own objects."""
        changed = {k: v for k, v in recorded.items() if k not in as_json or as_json[k] != v}
        return partial(make, **changed)

    def fit(job: Job[Any]) -> Iterator[Fitted]:
        with blaming(f"Training the head '{name}'"):
            yield from late(f"custom.{input}:fit")(name, varied(job.recipe.params), job)

    def apply(learned: Learned, inputs: Inputs) -> np.ndarray:
        build = varied(learned.recipe.get("params", {}))
        return late(f"custom.{input}:apply")(name, build, learned, inputs)

    return Head(
        name,
        "skill" if for_skill else "workflow",
        reads=("features",),
        fit=one_by_one(fit),
        apply=apply,
        recipe=lambda _: settings,
        summary="A model of your own.",
        trains_by_default=True,
        predicts_by_default=not for_skill,
        loss=None if for_skill else "cross-entropy",
        takes_loss=True,
        source=make,
    )


def loss_from_function(function: Callable[..., Any], name: str | None = None) -> Loss:
    named = function.func if isinstance(function, partial) else function
    name = name or getattr(named, "__name__", type(named).__name__)
    if name == "<lambda>":
        raise SurgError("A loss is known by its function's name. Define it with `def`.")

    if any(weight.requires_grad for weight in getattr(function, "parameters", tuple)()):
        raise SurgError(f"The loss '{name}' has weights to learn. Put those in a head.")

    def checked(predicted: Any, truth: Any) -> Any:
        with blaming(f"The loss '{name}'"):
            value = function(predicted, truth)
        if getattr(value, "shape", None) != () or not hasattr(value, "backward"):
            raise CodeFault(f"The loss '{name}' must return one number, as a torch tensor.")
        if predicted.requires_grad and not value.requires_grad:
            raise CodeFault(f"The loss '{name}' must be computed from its first argument.")
        return value

    return Loss(name, checked, code_digest(function), masks=True)
