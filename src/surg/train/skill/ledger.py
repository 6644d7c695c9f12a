"""Brings one model's saved runs up to date, training only those that are missing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from surg.errors import SurgError
from surg.files import remove
from surg.progress import log
from surg.study.model import Fold, Study
from surg.study.splits import UNSEEN
from surg.train.runs import Model, Run, Tensors, fingerprints
from surg.train.skill.head import Fitted, Head, Job, Lesson

# Here validation is only borrowed from the training side, for the heads that need it. The folds of
# the paper's splits differ in nothing else, and a user's own split is taken as it stands.
LEAVE_OUT = ("louo", "loso", UNSEEN)


@dataclass(frozen=True)
class Tally:
    trained: int
    kept: int

    def __str__(self) -> str:
        counts = {"trained": self.trained, "up to date": self.kept}
        return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def title(model: Model) -> str:
    if not model.backbone:
        return f"{model.head} baseline"
    return f"{model.head} on {model.backbone} ({model.sampler}), {model.setting}"


@dataclass(frozen=True)
class Ledger:
    study: Study
    saved: list[Run]
    seeds: Sequence[int]
    left_out: list[str]  # rated videos without features

    def update(
        self, model: Model, head: Head, lesson: Lesson, folds: Sequence[Fold], numbers: set[int]
    ) -> Tally:
        """Make sure of a current run for each of the folds `numbers` and each seed."""
        row_of = {video: row for row, video in enumerate(lesson.examples.ids)}
        inputs = fingerprints(self.study, lesson.examples.cache, model)
        recipe = lesson.recipe | {"first_seed": self.seeds[0]}
        if refitted := model.split in LEAVE_OUT and not head.validates:
            recipe["fitted_on"] = "train and val"
        planned = {}
        for fold in folds:
            parts = {"train": fold.train, "val": fold.val, "test": fold.test}
            videos = {part: [v for v in ids if v in row_of] for part, ids in parts.items()}
            planned[fold.number] = Run(model, fold.number, 0, videos, inputs, recipe)

        def rows(run: Run, part: str) -> np.ndarray:
            return np.array([row_of[video] for video in run.videos[part]], int)

        own = [run for run in self.saved if run.model == model]
        stale = [run for run in own if not _same_work(run, planned.get(run.fold))]
        done = {(run.fold, run.seed) for run in own if run not in stale}
        wanted = [replace(planned[n], seed=seed) for n in sorted(numbers) for seed in self.seeds]
        if older := [r for r in stale if r.fold not in numbers or r.seed not in self.seeds]:
            log.info("Removing %d out-of-date runs of %s", len(older), title(model))
        due = []
        for run in (run for run in wanted if (run.fold, run.seed) not in done):
            if twin := self._twin(run):
                scores = twin.load(self.study.runs_dir, "predictions")
                self._save(replace(twin, model=model), scores, None, stale)
            else:
                due.append(run)
        _check_parts(due)

        if due and not head.baseline:
            log.info("Training %s, %s split", title(model), model.split)
        jobs = [Job(run.fold, run.seed, rows(run, "train"), rows(run, "val")) for run in due]
        fit = partial(_with_validation, head) if refitted else head.fit
        for run, fitted in zip(due, fit(lesson, jobs) if jobs else (), strict=True):
            details = fitted.details | ({"left_out": self.left_out} if self.left_out else {})
            run = replace(run, epochs=fitted.epochs, curves=fitted.curves, details=details)
            scores = {f"{part}/scores": fitted.scores[rows(run, part)] for part in ("val", "test")}
            self._save(run, scores, None if model.split == UNSEEN else fitted.weights, stale)
        self._discard(stale)
        return Tally(len(due), len(wanted) - len(due))

    def _save(self, run: Run, scores: Tensors, weights: Tensors | None, stale: list[Run]) -> None:
        """Old runs go as the first new one comes, so that even after a kill no row mixes them."""
        self._discard(stale)
        run.save(self.study.runs_dir, scores, weights)
        self.saved.append(run)

    def _discard(self, runs: list[Run]) -> None:
        while runs:
            remove(runs[-1].path(self.study.runs_dir))
            self.saved.remove(runs.pop())

    def _twin(self, run: Run) -> Run | None:
        """For one of the verdict's folds, a run of another split that has the very same fold."""
        for other in self.saved:
            place = replace(other.model, split=UNSEEN), other.fold, other.seed
            if place == (run.model, run.fold, run.seed) and _same_work(other, run):
                return other
        return None


def _with_validation(head: Head, lesson: Lesson, jobs: Sequence[Job]) -> Iterator[Fitted]:
    """Fits on training and validation videos. The latter keep the scores of a fit without them."""
    wider = [replace(job, train=np.union1d(job.train, job.val), val=job.val[:0]) for job in jobs]
    fits = iter(head.fit(lesson, [job for pair in zip(jobs, wider, strict=True) for job in pair]))
    for job, first, second in zip(jobs, fits, fits, strict=True):
        scores = second.scores.copy()
        scores[job.val] = first.scores[job.val]
        yield replace(second, scores=scores)


def _same_work(run: Run, plan: Run | None) -> bool:
    facts = ("videos", "inputs", "recipe")
    return plan is not None and all(getattr(run, fact) == getattr(plan, fact) for fact in facts)


def _check_parts(runs: Sequence[Run]) -> None:
    for run in runs:
        for part, name in {"train": "training", "val": "validation"}.items():
            if not run.videos[part]:
                raise SurgError(
                    f"Fold {run.fold} of the {run.model.split} split has no {name} video with "
                    "features, so that split was not trained. Run `surg extract` first."
                )
