"""`surg evaluate --compare A B`: which models two names mean, and how far apart they are."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from surg.errors import Problem, SurgError, some, unknown
from surg.evaluate.rows import FACETS, strict
from surg.evaluate.scored import Scored
from surg.evaluate.variants import UNCHANGED, chosen_variants
from surg.metrics.paired import Difference, difference
from surg.runs.run import Model, spelt_alike
from surg.video import LABELLED

NAMES = (*FACETS, "loss", "labels", "checkpoint")
_BETWEEN_WORDS = re.compile(r"[\s,()]+(?![^\[]*\])")  # but not within a list
Pair = tuple[Scored, Scored]


@dataclass(frozen=True)
class Comparison:
    """Two models on the videos of one task that both were tested on."""

    a: Scored
    b: Scored

    @property
    def differences(self) -> dict[str, Difference]:
        """A less B, by metric."""
        of_b = self.b.estimates
        return {name: difference(of_a, of_b[name]) for name, of_a in self.a.estimates.items()}

    def to_json(self) -> list[dict[str, Any]]:
        of_a, of_b = _names(self.a.model), _names(self.b.model)
        shared = {name: value if value == of_b[name] else None for name, value in of_a.items()}
        rows = []
        for metric, found in self.differences.items():
            low, high = found.interval or (None, None)
            row: dict[str, Any] = {"task": self.a.task, "metric": metric}
            row |= {"a": self.a.estimates[metric].value, "b": self.b.estimates[metric].value}
            row |= {"difference": found.value, "low": low, "high": high, "p": found.p}
            row |= {**shared, "part": self.a.part, "groups": self.a.groups}
            rows.append(strict(row | {"model_a": of_a, "model_b": of_b}))
        return rows


def comparisons_of(
    results: Sequence[Scored], a: str, b: str
) -> tuple[list[Comparison], list[Problem]]:
    """On the test part of each task and split, or on its validation part if it has no other."""
    models_a, models_b = _named(results, a), _named(results, b)
    if models_a == models_b:
        raise SurgError(f"'{a}' and '{b}' name the same models. Name two that differ.")
    # The narrower name keeps the models that both fit.
    if models_a < models_b:
        models_b -= models_a
    elif models_b < models_a:
        models_a -= models_b

    by_test: dict[tuple[str, str], list[Scored]] = defaultdict(list)
    for result in results:
        by_test[result.task, result.model.split].append(result)
    comparisons, notices = [], []
    for rivals in by_test.values():
        part = "test" if any(result.part == "test" for result in rivals) else "val"
        sides = []
        for models in (models_a, models_b):
            named = [result for result in rivals if result.model in models]
            sides.append(chosen_variants((r for r in named if r.part == part), named))
        for one, other in _most_alike(*sides):
            if shared := one.tested & other.tested:
                comparisons.append(Comparison(one.limited_to(shared), other.limited_to(shared)))
            if one.tested != other.tested:
                notices.append(_unlike_tests(one, other, len({video for _, video in shared})))
    if not comparisons:
        raise SurgError(
            f"'{a}' and '{b}' were not tested on the same videos of any task. "
            "Train both with the same --split and --fold."
        )
    return comparisons, notices


def _named(results: Sequence[Scored], name: str) -> set[Model]:
    """The models that fit every word of `name`. A model's title names it too."""
    words = {result.model: _words(result.model) for result in results}
    if titled := {model for model in words if model.title == name and name not in words[model]}:
        return titled
    wanted = {spelt_alike(word) for word in _BETWEEN_WORDS.split(name) if word}
    known = {word for of_model in words.values() for word in of_model}
    if name in known:  # a name from a file may hold spaces
        wanted = {name}
    if strangers := sorted((wanted or {name}) - known):
        offered = known - {model.id for model in words}
        raise unknown("model", strangers[0], sorted(filter(_is_in_full, offered)))
    if models := {model for model, of_model in words.items() if wanted <= of_model}:
        return models
    titles = sorted({model.title for model in words})
    raise SurgError(f"No model is all of '{name}'. These are trained: {some(titles)}.")


def _words(model: Model) -> set[str]:
    """A setting may be named without its table, as `learning_rate=0.001`."""
    words = set(model.names)
    for key, equals, value in [word.partition("=") for word in words if "=" in word]:
        words.add(f"{key.rpartition('.')[2]}{equals}{value}")
    if model.kind == "workflow":
        words.add("alone" if model.task else "joint")
    return words if model.variant else words | {UNCHANGED}


def _is_in_full(word: str) -> bool:
    key, equals, _ = word.partition("=")
    return not equals or "." in key


def _most_alike(side_a: Sequence[Scored], side_b: Sequence[Scored]) -> list[Pair]:
    """Pairs that differ in as little as can be: two encoders meet under the heads that both have,
    and two heads on the encoders that both have. Each model comes as its chosen variant."""
    unlike: list[tuple[Pair, set[str]]] = []
    for one, other in product(side_a, side_b):
        of_one, of_other = _names(one.model), _names(other.model)
        if one is not other:
            names = {name for name in of_one if of_one[name] != of_other[name]}
            unlike.append(((one, other), names - {"set"}))
    for name in ("head", "backbone"):
        unlike = [(pair, names) for pair, names in unlike if name not in names] or unlike
    fewest: dict[tuple[int, Model], int] = {}
    for pair, names in unlike:
        for side, result in enumerate(pair):
            key = side, result.model
            fewest[key] = min(len(names), fewest.get(key, len(names)))
    return [
        (one, other)
        for (one, other), names in unlike
        if len(names) == fewest[0, one.model] == fewest[1, other.model]
    ]


def _names(model: Model) -> Mapping[str, Any]:
    """As in a row of results."""
    names = {name: getattr(model, name) for name in NAMES}
    names |= {"alone": bool(model.task), "set": model.set}
    return names | {"sampler": None} if model.sampler == LABELLED else names


def _unlike_tests(one: Scored, other: Scored, shared: int) -> Problem:
    outcome = f"compared on the {shared} that they share" if shared else "not compared"
    return Problem(
        f"{one.model.title} and {other.model.title} were tested on different videos or folds of "
        f"'{one.task}' under the {one.model.split} split, and are {outcome}.",
        notice=True,
    )
