"""From single runs to one result per model, task and part."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from surg.evaluate.rows import FACETS, ResultRow
from surg.evaluate.scored import Tested
from surg.evaluate.workflow.scorers import ApScorer, Reduced, Scorer
from surg.metrics.intervals import Estimate, bootstrap, jackknife, mean_defined, spread
from surg.runs.run import Details, Model
from surg.video import LABELLED

LEAVE_ONE_OUT = ("surgery", "louo")


@dataclass(frozen=True)
class WorkflowRow(ResultRow):
    other_metrics: Mapping[str, float]
    variant: str  # of the metric
    model_variant: str | None
    classes: Mapping[str, int]  # scored, by metric
    videos: int
    surgeries: int
    seeds: int
    frozen: bool | None
    dropped_positives: float

    def _facets(self) -> tuple[str, ...]:
        return (*FACETS, "loss", "labels", "checkpoint")

    def _further_keys(self) -> dict[str, Any]:
        return {
            "alone": bool(self.model.task),
            "other_metrics": self.other_metrics,
            "variant": self.variant,
            "model_variant": self.model_variant,
            "classes": self.classes,
            "videos": self.videos,
            "surgeries": self.surgeries,
            "seeds": self.seeds,
            "frozen": self.frozen,
            "dropped_positives": self.dropped_positives,
        }


@dataclass(frozen=True)
class RunScores:
    """One run's reduced scores on one task and part."""

    reduced: Reduced
    fold: int = 1
    seed: int = 0
    epochs: int | None = None
    details: Details = field(default_factory=Details)


@dataclass(frozen=True)
class TaskResult:
    model: Model
    scorer: Scorer
    part: str
    runs: Sequence[RunScores]
    surgery_of: Mapping[str, str]  # by video

    @property
    def task(self) -> str:
        return self.scorer.task.name

    @property
    def details(self) -> Details:
        """For what all of a model's runs have in common."""
        return self.runs[0].details

    @property
    def is_temporal(self) -> bool:
        return bool(self.details.temporal)

    @property
    def frozen(self) -> bool | None:
        """Whether the model is a head on frozen features; None if it uses no encoder of ours."""
        if not self.model.backbone:
            return None
        return not self.details.end_to_end

    @property
    def dropped_positives(self) -> float:
        shares = [run.details.dropped_positives for run in self.runs]
        return float(mean_defined(np.array(shares, float)))

    @property
    def fold_numbers(self) -> set[int]:
        return {run.fold for run in self.runs}

    @property
    def folds(self) -> int:
        return len(self.fold_numbers)

    @cached_property
    def by_video(self) -> dict[str, list[Any]]:
        """Each video's reduced scores, from every run that scored it."""
        found = defaultdict(list)
        for run in self.runs:
            for video, reduced in run.reduced:
                found[video].append(reduced)
        return dict(sorted(found.items()))

    @property
    def videos(self) -> list[str]:
        return list(self.by_video)

    @cached_property
    def surgeries(self) -> list[str]:
        return sorted({self.surgery_of[video] for video in self.by_video})

    @property
    def groups(self) -> int:
        return len(self.surgeries)

    @cached_property
    def tested(self) -> Tested:
        return {(run.fold, video) for run in self.runs for video, _ in run.reduced}

    def limited_to(self, tested: Tested) -> Self:
        if tested == self.tested:
            return self
        runs = [
            replace(run, reduced=kept)
            for run in self.runs
            if (kept := [(video, of) for video, of in run.reduced if (run.fold, video) in tested])
        ]
        return replace(self, runs=runs)

    @property
    def frames(self) -> int:
        return sum(len(self.scorer.truth[video]) for video in self.by_video)

    @cached_property
    def joins_folds(self) -> bool:
        """With one surgery or person a fold, the folds of a seed together make one test set."""
        tested = {frozenset(video for video, _ in run.reduced) for run in self.runs}
        return self.model.split in LEAVE_ONE_OUT and self.part == "test" and len(tested) > 1

    @cached_property
    def video_sets(self) -> list[Reduced]:
        """Each is measured as a whole, and the result is their mean."""
        if not self.joins_folds:
            return [run.reduced for run in self.runs]
        by_seed: dict[int, list[tuple[str, Any]]] = defaultdict(list)
        for run in self.runs:
            by_seed[run.seed].extend(run.reduced)
        return list(by_seed.values())

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """The official metrics and the others."""
        intervals = bootstrap(self.resampled, self.groups)
        sizes: Counter[str] = Counter()
        for video in self.videos:
            sizes[self.surgery_of[video]] += self.scorer.weight(video)
        replicates = jackknife(self.resampled, np.array([sizes[s] for s in self.surgeries]))
        return {
            name: Estimate(
                float(mean_defined(sets)),
                spread(sets[:, 0]),
                intervals.get(name),
                replicates.get(name),
            )
            for name, sets in self._measure(self._each_surgery_once).items()
        }

    def resampled(self, draws: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric, for each draw of the surgeries."""
        return {name: mean_defined(sets, 0) for name, sets in self._measure(draws).items()}

    @property
    def headline_metric(self) -> str:
        return self.scorer.headline

    @property
    def headline(self) -> Estimate:
        return self.estimates[self.scorer.headline]

    def headline_of(self, video: str) -> float:
        """That video's figure, averaged over the runs that scored it."""
        values = [
            self.scorer.measure([(video, reduced)], np.ones((1, 1)))[self.scorer.headline]
            for reduced in self.by_video[video]
        ]
        return float(np.mean(values))

    def ap_by_label(self) -> list[Estimate]:
        scorer = self.scorer
        assert isinstance(scorer, ApScorer)

        def by_label(draws: np.ndarray) -> dict[str, np.ndarray]:
            sets = [scorer.by_label(v, self._video_counts(v, draws)) for v in self.video_sets]
            return dict(zip(scorer.names, mean_defined(np.array(sets), 0).T, strict=True))

        intervals = bootstrap(by_label, len(self.surgeries))
        return [
            Estimate(float(ap[0]), interval=intervals.get(label))
            for label, ap in by_label(self._each_surgery_once).items()
        ]

    def row(self) -> WorkflowRow:
        official = {name: self.estimates[name] for name in self.scorer.official}
        others = {
            name: estimate.value
            for name, estimate in self.estimates.items()
            if name not in official or name == "accuracy"  # where scripts for 0.1.0 look for it
        }
        return WorkflowRow(
            replace(self.model, sampler=None) if self.model.sampler == LABELLED else self.model,
            self.task,
            self.part,
            n=self.frames,
            folds=self.folds,
            epochs=max((run.epochs for run in self.runs if run.epochs is not None), default=None),
            metrics=official,
            other_metrics=others,
            variant=self.scorer.variant,
            model_variant=self.details.variant,
            classes=self.scorer.classes(self.videos),
            videos=len(self.videos),
            surgeries=len(self.surgeries),
            seeds=len({run.seed for run in self.runs}),
            frozen=self.frozen,
            dropped_positives=self.dropped_positives,
        )

    @property
    def _each_surgery_once(self) -> np.ndarray:
        return np.ones((1, len(self.surgeries)))

    def _measure(self, draws: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric as (video sets, draws). `draws` says how often each surgery is taken."""
        measured = [
            self.scorer.measure(videos, self._video_counts(videos, draws))
            for videos in self.video_sets
        ]
        return {name: np.array([metrics[name] for metrics in measured]) for name in measured[0]}

    def _video_counts(self, videos: Reduced, draws: np.ndarray) -> np.ndarray:
        """(draws, videos). A video that was tested in several folds counts once in all."""
        ids = [video for video, _ in videos]
        repeats = Counter(ids)
        column_of = {surgery: column for column, surgery in enumerate(self.surgeries)}
        columns = [column_of[self.surgery_of[video]] for video in ids]
        return draws[:, columns] / [repeats[video] for video in ids]
