"""`--set`: other values for the settings of a head, each of which makes a variant of its model."""

import inspect
import json
import tomllib
from annotationlib import Format
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from pydantic import ValidationError

from surg.errors import SurgError, require_known
from surg.heads.contract import Head
from surg.runs.run import Variant, variant_of
from surg.study.settings import Settings
from surg.study.settings.base import SettingsTable

Sweep = Mapping[str, Sequence[Any]]  # the values to try, by a key such as "temporal.channels"
AnySweep = str | Sequence[str] | Mapping[str, Any]
EXAMPLE = "temporal.learning_rate=1e-3,5e-3"
MAX_VARIANTS = 1000  # of one head


def read_sweep(given: AnySweep) -> Sweep:
    """From what is typed after `--set`, or from a mapping to a value or a list of values."""
    if isinstance(given, Mapping):
        pairs = [(str(key), _listed(values)) for key, values in given.items()]
    else:
        pairs = [_typed(str(text)) for text in _listed(given)]
    sweep: dict[str, list[Any]] = {}
    for key, values in pairs:
        if "." not in key or not values:
            raise SurgError(f"--set {key}: give a table, a setting and its values, as {EXAMPLE}.")
        try:
            sweep.setdefault(key, []).extend(json.loads(json.dumps(values, default=_plain)))
        except TypeError, AttributeError:
            raise SurgError(f"--set {key}: a value is a number, a text or a list.") from None
    return sweep


def tables_of(head: Head, settings: Settings) -> list[str]:
    """What a key for this head may begin with: its table in surg.toml, or its name."""
    if not head.recipe:
        return []
    recipe = head.recipe(settings)
    own = [f"heads.{head.name}"] if head.source else []
    return [*own, *(name for name, table in settings if table is recipe), head.name]


def keys_for(head: Head, settings: Settings, keys: Iterable[str]) -> dict[str, str]:
    """Those of `keys` that are meant for the head, each with what follows its table."""
    tables = tables_of(head, settings)
    return {
        key: key.removeprefix(f"{table}.")
        for key in keys
        for table in reversed(tables)
        if key.startswith(f"{table}.")
    }


def variants_of(head: Head, settings: Settings, sweep: Sweep) -> list[Variant]:
    """Every combination of the head's values, checked. Without any, just the usual model."""
    keys, variants = keys_for(head, settings, sweep), []
    if len(set(keys.values())) < len(keys):
        raise SurgError(f"--set names one setting of '{head.name}' in two ways. Keep to one.")
    for number, values in enumerate(product(*(sweep[key] for key in keys))):
        if number == MAX_VARIANTS:
            raise SurgError(f"--set gives '{head.name}' over {MAX_VARIANTS} variants. Try fewer.")
        given = dict(zip(keys, values, strict=True))
        recipe = amended(head, settings, changes_to(head, settings, given))
        # As the recipe reads them, so that 0 and 0.0 are one variant.
        read = recipe.model_dump(mode="json") if recipe else {}
        variants.append(variant_of({key: read.get(keys[key], given[key]) for key in keys}))
    return list(dict.fromkeys(variants))


def changes_to(head: Head, settings: Settings, given: Mapping[str, Any]) -> dict[str, Any]:
    """What a `Model.set` changes, by key of the head's recipe."""
    if not head.recipe:
        return {}
    recipe = head.recipe(settings).model_dump()
    fields = [name for name in recipe if name not in ("input", "params")]
    params = _params_of(head, recipe)
    changes: dict[str, Any] = {}
    for key, name in keys_for(head, settings, given).items():
        if name in fields:
            changes[name] = given[key]
        else:
            name = name.removeprefix("params.")
            require_known(f"setting of '{head.name}':", [name], [*fields, *params])
            changes["params"] = changes.get("params", recipe["params"]) | {name: given[key]}
    return changes


def amended(head: Head, settings: Settings, changes: Mapping[str, Any]) -> SettingsTable | None:
    if not head.recipe:
        return None
    recipe = head.recipe(settings)
    try:
        return recipe.model_validate(recipe.model_dump(exclude_unset=True) | dict(changes))
    except ValidationError as error:
        fault = error.errors()[0]
        place = f"{fault['loc'][0]} = {fault['input']!r}" if fault["loc"] else "its settings"
        raise SurgError(f"The head '{head.name}', {place}: {fault['msg']}.") from None


def _params_of(head: Head, recipe: Mapping[str, Any]) -> list[str]:
    """What the function that builds a user's module takes, after the width and the outputs."""
    if not head.source:
        return []
    signature = inspect.signature(head.source, annotation_format=Format.FORWARDREF)
    taken = list(signature.parameters.values())[2:]
    named = [param.name for param in taken if param.kind is not param.VAR_KEYWORD]
    return list(dict.fromkeys([*recipe["params"], *named]))


def _typed(text: str) -> tuple[str, list[Any]]:
    key, _, values = (part.strip() for part in text.partition("="))
    try:
        return key, tomllib.loads(f"values = [{values}]")["values"]
    except tomllib.TOMLDecodeError:  # words need no quotes
        return key, [_word(value.strip()) for value in values.split(",")]


def _word(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _listed(values: Any) -> list[Any]:
    is_one = isinstance(values, str | Mapping) or not isinstance(values, Iterable)
    return [values] if is_one else list(values)


def _plain(value: Any) -> Any:
    return value.tolist()  # NumPy's numbers
