"""From single runs to one result per model, task and part."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from surg.evaluate.rows import Row
from surg.evaluate.workflow.scorers import Reduced, Scorer
from surg.metrics.intervals import Estimate, bootstrap, mean_defined, spread
from surg.runs.run import Details, Model


@dataclass(frozen=True)
class Trial:
    """One run's reduced scores on one task and part."""

    reduced: Reduced
    fold: int = 1
    seed: int = 0
    epochs: int | None = None
    details: Details = field(default_factory=Details)


@dataclass(frozen=True)
class Result:
    model: Model
    scorer: Scorer
    part: str
    trials: Sequence[Trial]
    surgeries: Mapping[str, str]  # by video

    @property
    def task(self) -> str:
        return self.scorer.task.name

    @cached_property
    def videos(self) -> list[str]:
        return sorted({video for trial in self.trials for video, _ in trial.reduced})

    @cached_property
    def groups(self) -> list[str]:
        """The surgeries that were scored."""
        return sorted({self.surgeries[video] for video in self.videos})

    @property
    def frames(self) -> int:
        return sum(len(self.scorer.truth[video]) for video in self.videos)

    @property
    def folds(self) -> int:
        return len({trial.fold for trial in self.trials})

    @property
    def seeds(self) -> int:
        return len({trial.seed for trial in self.trials})

    @property
    def frozen(self) -> bool | None:
        """Whether the model is a head on frozen features; None if it uses no encoder of ours."""
        return not self.trials[0].details.end_to_end if self.model.backbone else None

    @property
    def dropped_positives(self) -> float:
        shares = [trial.details.dropped_positives for trial in self.trials]
        return float(mean_defined(np.array(shares, float)))

    @cached_property
    def joins_folds(self) -> bool:
        """With one surgery a fold, the folds of a seed together make one test set."""
        tested = {frozenset(video for video, _ in trial.reduced) for trial in self.trials}
        return self.model.split == "surgery" and self.part == "test" and len(tested) > 1

    @cached_property
    def units(self) -> list[Reduced]:
        """The sets of videos that are each measured as a whole; the result is their mean."""
        if not self.joins_folds:
            return [trial.reduced for trial in self.trials]
        by_seed: dict[int, list[tuple[str, Any]]] = defaultdict(list)
        for trial in self.trials:
            by_seed[trial.seed].extend(trial.reduced)
        return list(by_seed.values())

    def counts(self, unit: Reduced, drawn: np.ndarray | None = None) -> np.ndarray:
        """The weight of each video of `unit`, given how often each surgery was drawn."""
        drawn = np.ones((1, len(self.groups))) if drawn is None else drawn
        repeats = Counter(video for video, _ in unit)  # tested in several folds, it counts once
        columns = [self.groups.index(self.surgeries[video]) for video, _ in unit]
        return drawn[:, columns] / [repeats[video] for video, _ in unit]

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        def measured(drawn: np.ndarray | None) -> dict[str, np.ndarray]:
            each = [self.scorer.measure(unit, self.counts(unit, drawn)) for unit in self.units]
            return {name: np.array([unit[name] for unit in each]) for name in each[0]}

        def statistic(drawn: np.ndarray) -> dict[str, np.ndarray]:
            return {name: mean_defined(values, 0) for name, values in measured(drawn).items()}

        intervals = bootstrap(statistic, len(self.groups))
        return {
            name: Estimate(float(mean_defined(values)), spread(values[:, 0]), intervals.get(name))
            for name, values in measured(None).items()
        }

    @property
    def headline(self) -> Estimate:
        return self.estimates[self.scorer.official[-1]]

    def row(self) -> Row:
        official = {name: self.estimates[name] for name in self.scorer.official}
        epochs = [trial.epochs for trial in self.trials if trial.epochs is not None]
        details = {
            "other_metrics": {n: e.value for n, e in self.estimates.items() if n not in official},
            "variant": self.scorer.variant,
            "model_variant": self.trials[0].details.variant,
            "classes": self.scorer.classes(self.videos),
            "videos": len(self.videos),
            "surgeries": len(self.groups),
            "seeds": self.seeds,
            "frozen": self.frozen,
            "dropped_positives": self.dropped_positives,
        }
        return Row(
            replace(self.model, sampler=None),  # every labelled frame is used
            self.task,
            self.part,
            self.frames,
            self.folds,
            max(epochs, default=None),
            official,
            details,
        )
