"""The tables that set models against each other: paired differences, and a sweep's variants."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from surg.evaluate.compare import Comparison
from surg.evaluate.scored import Scored
from surg.evaluate.variants import UNCHANGED, RankedVariant, ranked_variants
from surg.metrics.intervals import MIN_GROUPS
from surg.report.tables import Cell, PValue, Table

PARTS = {"test": "test", "val": "validation"}


@dataclass(frozen=True)
class Style:
    """How the figures of skill, or of workflow, are shown."""

    headings: Mapping[str, str]  # by metric
    percent: bool
    resampled: str  # as in "trainees"

    @property
    def factor(self) -> int:
        return 100 if self.percent else 1

    def heading(self, metric: str) -> str:
        return self.headings.get(metric, metric.removeprefix("ap_"))

    def table(self, title: str, columns: list[str], rows: list[list[Cell]], note: str) -> Table:
        note = f"Percent. {note}" if self.percent else note
        return Table(title, columns, rows, note, 1 if self.percent else 2, resampled=self.resampled)


def comparison_tables(comparisons: Sequence[Comparison], style: Style) -> list[Table]:
    """One for each task and split."""
    by_title = defaultdict(list)
    for comparison in comparisons:
        a = comparison.a
        where = f"{PARTS[a.part]} part of the split '{a.model.split}'"
        by_title[f"Paired differences on {a.task}, {where}"].append(comparison)
    return [_comparison_table(title, pairs, style) for title, pairs in by_title.items()]


def variant_tables(results: Sequence[Scored], style: Style) -> list[Table]:
    """One for each task and split."""
    by_title = defaultdict(list)
    for variant in ranked_variants(results):
        task, split = variant.validation.task, variant.validation.model.split
        by_title[f"Variants on {task}, ranked on validation, split '{split}'"].append(variant)
    return [_variant_table(title, by_title[title], style) for title in sorted(by_title)]


def _comparison_table(title: str, comparisons: Sequence[Comparison], style: Style) -> Table:
    has_one_pair = len(comparisons) == 1
    rows: list[list[Cell]] = []
    for comparison in comparisons:
        a, b = comparison.a, comparison.b
        for metric, found in comparison.differences.items():
            row: list[Cell] = [] if has_one_pair else [a.model.title, b.model.title]
            figures = [a.estimates[metric].value, b.estimates[metric].value, found.value]
            figures += found.interval or [float("nan")] * 2
            row += [style.heading(metric), *(figure * style.factor for figure in figures)]
            rows.append([*row, None if found.p is None else PValue(found.p)])
    columns = ["Metric", "A", "B", "A less B", "Low", "High", "p"]
    if has_one_pair:
        note = f"A is {a.model.title}, and B is {b.model.title}. "
    else:
        columns, note = ["Model A", "Model B", *columns], ""
    groups = sorted({comparison.a.groups for comparison in comparisons})
    if groups[-1] < MIN_GROUPS:
        note += f"There is no test from under {MIN_GROUPS} {style.resampled}."
    else:
        note += (
            "Low to High is the 95% interval of the difference, and p is two-sided. Both come "
            f"from leaving out each of {' or '.join(map(str, groups))} {style.resampled} in turn, "
            "and are not corrected for the number of tests."
        )
    return style.table(title, columns, rows, note)


def _variant_table(title: str, variants: Sequence[RankedVariant], style: Style) -> Table:
    metric = variants[0].validation.headline_metric
    folds = [{fold for fold, _ in variant.validation.tested} for variant in variants]
    rows: list[list[Cell]] = []
    for variant, own_folds in zip(variants, folds, strict=True):
        model = variant.validation.model
        name = replace(model, variant=()).title
        if own_folds != set().union(*folds):
            name += f", only fold {', '.join(map(str, sorted(own_folds)))}"
        figures = [
            replace(result.estimates[metric], spread=float("nan")).times(style.factor)
            if result
            else None
            for result in (variant.validation, variant.test)
        ]
        chosen = "yes" if variant.is_chosen else ""
        rows.append([name, model.variant_name or UNCHANGED, chosen, *figures])
    heading = style.heading(metric)
    columns = ["Model", "Set", "Chosen", f"Validation {heading}", f"Test {heading}"]
    note = "Of each model, the other tables show the variant that validation chose."
    if any(_validates_on_test_videos(variant) for variant in variants):
        note += (
            " One fold's validation videos are another's test videos, so the choice can flatter "
            "that variant's test figure."
        )
    return style.table(title, columns, rows, note)


def _validates_on_test_videos(variant: RankedVariant) -> bool:
    tested = {video for _, video in variant.test.tested} if variant.test else set()
    return any(video in tested for _, video in variant.validation.tested)
