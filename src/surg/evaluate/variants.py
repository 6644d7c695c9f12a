"""The variants that `--set` made, ranked on validation. The test part chooses nothing."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from surg.evaluate.scored import ERRORS, Scored
from surg.runs.run import Model

UNCHANGED = "default"  # names the variant that `--set` left alone


@dataclass(frozen=True)
class RankedVariant:
    validation: Scored
    test: Scored | None
    is_chosen: bool  # the best of its model's variants


def ranked_variants(results: Sequence[Scored]) -> list[RankedVariant]:
    """Best first. A model's variants are rivals only if the same videos validated them."""
    rivals = defaultdict(list)
    for result in results:
        if result.part == "val":
            family = replace(result.model, variant=())
            rivals[family, result.task, frozenset(result.tested)].append(result)
    swept = {(r.task, replace(r.model, variant=())) for r in results if r.model.variant}
    tests = {(r.model, r.task): r for r in results if r.part == "test"}
    variants = [
        RankedVariant(result, tests.get((result.model, task)), is_chosen=place == 0)
        for (family, task, _), validated in rivals.items()
        if (task, family) in swept
        for place, result in enumerate(sorted(validated, key=_best_first))
    ]
    return sorted(variants, key=lambda variant: _best_first(variant.validation))


def chosen_variants[R: Scored](results: Iterable[R], every: Sequence[Scored]) -> list[R]:
    """`results`, less the variants that validation passes over among `every`."""
    losers = {
        (variant.validation.model, variant.validation.task)
        for variant in ranked_variants(every)
        if not variant.is_chosen
    }
    return [result for result in results if (result.model, result.task) not in losers]


def passed_over(results: Iterable[Scored]) -> set[Model]:
    """The variants that lose where one must serve all of a model's tasks, which count equally."""
    by_model, rivals = defaultdict(list), defaultdict(list)
    for result in results:
        if result.part == "val":
            by_model[result.model].append(result)
    for model, tasks in by_model.items():
        tested = frozenset((result.task, frozenset(result.tested)) for result in tasks)
        rivals[replace(model, variant=()), tested].append(model)
    return {
        model
        for models in rivals.values()
        if len(models) > 1
        for model in sorted(models, key=lambda model: _best_first(*by_model[model]))[1:]
    }


def _best_first(*tasks: Scored) -> tuple[float, object]:
    """By one model's mean figure. A tie goes to the model as it stands, without `--set`."""
    losses = [
        task.estimates[task.headline_metric].value * (1 if task.headline_metric in ERRORS else -1)
        for task in tasks
    ]
    defined = [loss for loss in losses if not math.isnan(loss)]
    return fmean(defined or [math.inf]), tasks[0].model.variant
