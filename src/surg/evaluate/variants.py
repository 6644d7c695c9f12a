"""The variants that `--set` made, ranked on validation. The test part chooses nothing."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from surg.evaluate.scored import ERRORS, Scored

UNCHANGED = "default"  # names the variant that `--set` left alone
R = TypeVar("R", bound=Scored)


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


def chosen_variants(results: Iterable[R], every: Sequence[Scored]) -> list[R]:
    """`results`, less the variants that validation passes over among `every`."""
    passed_over = {
        (variant.validation.model, variant.validation.task)
        for variant in ranked_variants(every)
        if not variant.is_chosen
    }
    return [result for result in results if (result.model, result.task) not in passed_over]


def _best_first(result: Scored) -> tuple[float, object]:
    """A tie goes to the model as it stands, without `--set`."""
    metric = result.headline_metric
    value = result.estimates[metric].value
    loss = value if metric in ERRORS else -value
    return (math.inf if math.isnan(loss) else loss), result.model.variant
