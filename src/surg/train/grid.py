"""The one grid: it turns a head into models, folds and seeds, and trains the runs that are due."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import islice, product
from pathlib import Path
from typing import Any

from surg.errors import SurgError, some
from surg.files import digest, remove
from surg.heads.catalogue import Catalogue, method_of
from surg.heads.contract import Fitted, Hardware, Head, Job, Rows, Storage
from surg.heads.inputs import Inputs
from surg.heads.registry import LOSSES
from surg.heads.variants import variants_of
from surg.heads.workflow.alone import fit_alone
from surg.progress import log
from surg.runs.exposure import Exposure, exposure
from surg.runs.run import Model, Run
from surg.runs.splits import Split
from surg.runs.store import RunStore
from surg.study.model import Fold
from surg.study.settings.base import SettingsTable
from surg.train.recording import Recorder
from surg.train.request import Request
from surg.train.result import Tally, TrainingResult


@dataclass(frozen=True)
class Material:
    """What heads are trained on."""

    inputs: Inputs
    truth: Rows
    # For a head that trains an encoder: what identifies the one it starts from, and what that saw.
    start: Mapping[str, Any] = field(default_factory=dict)
    seen: Exposure = field(default_factory=dict)


class Grid:
    def __init__(
        self, store: RunStore, catalogue: Catalogue, request: Request, hardware: Hardware
    ) -> None:
        self.store, self.catalogue, self.request = store, catalogue, request
        self.study, self.cache, self.hardware = store.study, store.cache, hardware
        self.result = TrainingResult(store.folder)

    def asked_folds(self, split: Split) -> list[Fold]:
        return [split.fold(number) for number in sorted({*self.request.folds})] or list(split.folds)

    def train(
        self, head: Head, material: Material, split: Split, folds: Sequence[Fold]
    ) -> list[Run]:
        """Make sure of a current run of each of the head's models, on each fold and seed."""
        runs, inputs = [], material.inputs
        variants = variants_of(head, self.study.settings, self.request.sweep)
        base = Model(head.kind, head.name, split.name, inputs.backbone, inputs.sampler)
        for (task, tested), variant in product(self._tasks(head, folds), variants):
            for models in self._models(head, replace(base, task=task, variant=variant)):
                # Past an error in one of several processes, the others would wait for ever.
                with nullcontext() if head.end_to_end else self.result.going_on():
                    runs += self._update(head, models, material, split, tested)
        return runs

    def _tasks(self, head: Head, folds: Sequence[Fold]) -> list[tuple[str | None, Sequence[Fold]]]:
        """Each task to learn alone, with the folds that test it. None is all of them together."""
        labels, asked = self.study.labels, self.request.tasks
        if head.kind == "skill" or not asked or not labels or len(labels.tasks) == 1:
            return [(None, folds)]
        return [
            (task.name, [fold for fold in folds if labels.videos_of(task) & set(fold.test)])
            for task in labels.tasks
            if task.name in asked
        ]

    def _models(self, head: Head, base: Model) -> Iterator[list[Model]]:
        """Groups of models that differ only in their checkpoint, and so share one training."""
        request = self.request
        asked = request.losses if head.takes_loss else ()
        if head.kind == "skill":  # the built-in losses are for labels
            asked = [loss for loss in asked if loss not in LOSSES]
        losses = dict.fromkeys(loss or head.loss for loss in asked or [None])
        if head.untrained:
            yield [base]
        elif head.kind == "skill":
            for setting, loss in product(self._settings(head), losses):
                yield [replace(base, setting=setting, loss=loss)]
        else:
            checkpoints = dict.fromkeys(request.checkpoints or [head.checkpoint])
            for loss, labels in product(losses, dict.fromkeys(request.labels or [head.labels])):
                by_recipe = defaultdict(list)  # a solved probe has no epochs to choose from
                for checkpoint in checkpoints:
                    model = replace(base, loss=loss, labels=labels, checkpoint=checkpoint)
                    by_recipe[type(self._recipe(head, model)[0])].append(model)
                yield from by_recipe.values()

    def _recipe(self, head: Head, model: Model) -> tuple[SettingsTable | None, tuple[str, ...]]:
        options = self.request.overrides(self.catalogue.recipe(head))
        return self.catalogue.recipe_for(head, model, options)

    def _settings(self, head: Head) -> list[str]:
        asked = head.settings if head.baseline else self.request.settings or head.settings
        settings = [setting for setting in head.settings if setting in asked]
        if not self.study.require_ratings().comments and "comments" in settings:
            settings.remove("comments")
        return settings

    def _update(
        self,
        head: Head,
        models: list[Model],
        material: Material,
        split: Split,
        folds: Sequence[Fold],
    ) -> list[Run]:
        first = self.study.settings.seed
        seeds = range(first, first + (1 if head.untrained else self.request.seeds or 1))
        template = self._template(head, models[0], material, split)
        recorder = Recorder(self.store, head, split, material.truth, writes=self.hardware.leads)
        tallies = {model: Tally() for model in models}
        runs, due = [], []
        for fold, seed in product(folds, seeds):
            on_fold = replace(template, fold=fold.number, seed=seed, videos=fold.parts())
            plans = []
            for plan in (replace(on_fold, model=model) for model in models):
                if run := recorder.existing(plan):
                    runs.append(run)
                    tallies[plan.model].kept += 1
                else:
                    plans.append(plan)
            if plans:
                due.append(plans)

        earlier = {m: self._of_other_methods(replace(template, model=m)) for m in models}

        def retire_others() -> None:
            coming = {plan.place for plans in due for plan in plans}
            for model in models if self.hardware.leads else ():
                retired = self.store.retire_unlike(replace(template, model=model))
                tallies[model].removed = sum(run.place not in coming for run in retired)
                tallies[model].replaced = sum(run.place in coming for run in earlier[model])
                self.result.note_superseded(earlier[model], template.method)

        jobs = [self._job(head, plans, material) for plans in due]
        results = self._fit(head, jobs, split)
        for job, plans in zip(jobs, due, strict=True):
            self._announce(head, job, first=job is jobs[0])
            # All of a training's checkpoints are scored before any is saved.
            for plan, fitted in list(zip(plans, islice(results, len(plans)), strict=True)):
                runs.append(recorder.save(plan, fitted, job.inputs))
                tallies[plan.model].trained += 1
            if job is jobs[0]:  # at once, or a kill would leave a row of old and new runs
                retire_others()
            if job.storage:
                self.hardware.processes.wait()  # the others may still be reading the kept weights
                if self.hardware.leads:
                    remove(job.storage.unfinished)
        next(results, None)  # lets the head tidy up
        if runs and not jobs:
            retire_others()
        self.result.tallies |= tallies
        return runs

    def _of_other_methods(self, plan: Run) -> list[Run]:
        """The model's results on today's data, which this training will take the place of."""
        return [
            run
            for run in self.store.runs
            if run.model == plan.model and run.row_key != plan.row_key
            if not self.store.changes(run)
        ]

    def _template(self, head: Head, model: Model, material: Material, split: Split) -> Run:
        """What all the model's runs have in common."""
        recipe, overrides = self._recipe(head, model)
        loss = self.catalogue.loss(model.loss) if model.loss else None
        method = method_of(head, loss, recipe)
        settings = {**method.recipe, **material.start, "first_seed": self.study.settings.seed}
        if _learns_from_validation(head, split):
            settings["fitted_on"] = "train and val"
        inputs = self.store.fingerprints.of(model, head.reads_in(model.setting))
        return Run(model, 0, 0, {}, inputs, settings, method.code, overrides)

    def _job(self, head: Head, plans: list[Run], material: Material) -> Job[Any]:
        model, fold = plans[0].model, plans[0].parts
        for part, name in {"train": "training", "val": "validation"}.items():
            if not fold.parts()[part]:
                raise SurgError(
                    f"Fold {fold.number} of the {model.split} split has no {name} video with "
                    "features, so that split was not trained. Run `surg extract` first."
                )
        return Job(
            model,
            fold,
            plans[0].seed,
            self._recipe(head, model)[0],
            material.inputs.declaring(head.reads_in(model.setting)),
            material.truth,
            self.hardware,
            self.catalogue.loss(model.loss) if model.loss else None,
            tuple(plan.model.checkpoint for plan in plans if plan.model.checkpoint),
            self._storage(plans, material.seen) if head.end_to_end else None,
        )

    def _storage(self, plans: list[Run], seen: Exposure) -> Storage:
        def folder(key: str) -> Path:
            return self.store.folder / "unfinished" / f"{plans[0].model.head}-{key}"

        key = digest([[plan.place, plan.videos, plan.row_key] for plan in plans])[:10]
        if folder(begun := self.store.format1.training_key(plans)).exists():
            key = begun
        assert self.study.labels
        seen = exposure(self.study.labels, self.cache, plans[0].parts, seen)
        return Storage(self.store.folder, key, folder(key), seen)

    def _fit(self, head: Head, jobs: list[Job[Any]], split: Split) -> Iterator[Fitted]:
        if jobs and _learns_from_validation(head, split):
            yield from _fit_with_validation(head, jobs)
        elif jobs and jobs[0].model.task:
            yield from fit_alone(head, jobs)
        elif jobs:
            yield from head.fit(jobs)

    def _announce(self, head: Head, job: Job[Any], first: bool) -> None:
        if head.baseline or head.untrained or not self.hardware.leads:
            return
        if head.kind == "workflow":
            log.info("Training %s", job.title)
        elif first:  # its folds are trained side by side
            log.info("Training %s, %s split", job.model.title, job.model.split)
        if job.storage:
            _warn_of_other_attempts(head, job.storage)


def _learns_from_validation(head: Head, split: Split) -> bool:
    return split.leaves_out and not head.validates


def _fit_with_validation(head: Head, jobs: Sequence[Job[Any]]) -> Iterator[Fitted]:
    """Fits on training and validation videos. The latter keep the scores of a fit without them."""
    both = []
    for job in jobs:
        everything = tuple(sorted(job.fold.train + job.fold.val))
        both += [job, replace(job, fold=replace(job.fold, train=everything, val=()))]
    results = iter(head.fit(both))
    for _ in jobs:
        without, with_them = next(results), next(results)
        scores = {"val": without.scores["val"], "test": with_them.scores["test"]}
        yield replace(with_them, scores=scores)


def _warn_of_other_attempts(head: Head, storage: Storage) -> None:
    others = set(storage.unfinished.parent.glob(f"{head.name}-{'?' * len(storage.key)}"))
    if others and storage.unfinished not in others:
        log.warning(
            "Starting afresh, as the unfinished training in %s had other options, settings or "
            "data. Repeat its command to resume it, or delete it.",
            some(sorted(map(str, others))),
        )
