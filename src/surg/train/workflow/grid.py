"""Turns a request into models, folds and seeds, and brings their saved runs up to date."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from surg.cache import Cache
from surg.errors import Problem, raise_errors, some
from surg.files import digest, remove
from surg.metrics.precision import task_map
from surg.progress import log
from surg.study.model import PARTS, Fold, Study
from surg.study.settings.workflow_heads import EndToEnd
from surg.study.workflow.splits import workflow_folds
from surg.train.runs import Model, Run, fingerprints
from surg.train.workflow.exposure import Exposure, leak
from surg.train.workflow.frames import FrameTable, Source
from surg.train.workflow.job import HELD_OUT, Head, Job, Trained
from surg.train.workflow.registry import HEADS
from surg.train.workflow.request import Request, WorkflowTraining, require_known
from surg.train.workflow.saved import SavedRuns, contents_of
from surg.video import LABELLED
from surg.workspace import study_problems

if TYPE_CHECKING:
    from surg.loop.processes import Processes


@dataclass(frozen=True)
class Input:
    """What a head reads: a backbone's features, or pixels and an encoder to start from."""

    backbone: str | None
    source: Callable[[], Source]
    seen: Exposure = field(default_factory=dict)  # by the encoder
    facts: Mapping[str, Any] = field(default_factory=dict)  # more that decides the result


class Grid:
    def __init__(
        self,
        study: Study,
        cache: Cache,
        request: Request,
        meet: Callable[[], "Processes"],
        leads: bool = True,
    ) -> None:
        raise_errors(problems := study_problems(study, cache))
        self.split, self.all_folds, findings = workflow_folds(
            study, request.split, contents_of(cache)
        )
        raise_errors(findings)
        numbers = [fold.number for fold in self.all_folds]
        require_known(
            f"fold of the {self.split} split:", map(str, request.folds), [*map(str, numbers)]
        )
        assert study.labels
        self.study, self.cache, self.request, self.meet = study, cache, request, meet
        self.table = FrameTable(study.labels)
        self.folds = [fold for fold in self.all_folds if fold.number in (request.folds or numbers)]
        self.result = WorkflowTraining(study.runs_dir, problems=[*problems, *findings])
        self._leads, self._saved = leads, SavedRuns(study.runs_dir, writes=leads)

    def clean_folds(self, given: Input, *, notice: bool = False) -> list[Fold]:
        """The folds that the encoder has not seen the answers to. Others are reported."""
        clean = []
        for fold in self.folds:
            if why := leak(self.table.labels, self.cache, fold, given.seen):
                message = (
                    f"'{given.backbone}' was left out of fold {fold.number} of the {self.split} "
                    f"split, because that encoder was {why}. Use the split and fold that it was "
                    "trained on, or fine-tune one for this fold. If those are other surgeries of "
                    "the same name, rename them."
                )
                self.result.problems.append(Problem(message, notice))
            else:
                clean.append(fold)
        return clean

    def update(self, name: str, given: Input, folds: Sequence[Fold]) -> list[Run]:
        """Make sure of a current run of head `name` for every combination, and return them."""
        head, request, runs = HEADS[name], self.request, []
        recipe = head.recipe and request.recipe(head.recipe(self.study.settings))
        sampler = LABELLED if head.needs in ("features", "prompts") else None
        base = Model("workflow", name, self.split, given.backbone, sampler)
        inputs = fingerprints(self.study, self.cache, base)
        settings = recipe.model_dump(exclude=set(EndToEnd.model_fields)) if recipe else {}
        first = self.study.settings.seed
        plan = Run(base, 0, 0, {}, inputs, {**settings, **given.facts, "first_seed": first})
        seeds = range(first, first + (request.seeds or 1)) if recipe else [first]
        for models in self._models(head, base):
            trained = 0
            valid = [_planned(plan, base, fold, first) for fold in self.all_folds]
            for fold, seed in product(folds, seeds):
                wanted = [_planned(plan, model, fold, seed) for model in models]
                if due := [run for run in wanted if not self._saved.current(run)]:
                    self._train(head, given, fold, recipe, due)
                    if not trained:  # at once, or a kill would leave a row of old and new runs
                        self._saved.retire_unlike(models, valid)
                    trained += 1
                runs += [self._saved.current(run) for run in wanted]
            self._report(models[0], trained, len(folds) * len(seeds) - trained)
        return [run for run in runs if run]

    def _models(self, head: Head, base: Model) -> Iterator[list[Model]]:
        """Groups of models that differ only in their checkpoint, and so share one training."""
        if not head.recipe:
            yield [base]
            return
        request = self.request
        losses = [head.loss] if head.own_loss or not request.losses else request.losses
        checkpoints = dict.fromkeys(request.checkpoints or [head.checkpoint])
        for loss, labels in dict.fromkeys(product(losses, request.labels or [head.labels])):
            yield [replace(base, loss=loss, labels=labels, checkpoint=own) for own in checkpoints]

    def _train(self, head: Head, given: Input, fold: Fold, recipe: Any, due: list[Run]) -> None:
        planned = {run.model.checkpoint: run for run in due}
        key = digest([asdict(run) for run in due])[:10]
        job = Job(
            self.study, self.cache, self.table, given.source(), due[0].model, fold, due[0].seed,
            recipe, tuple(filter(None, planned)), self.meet, key, self.request.weights, given.seen,
        )  # fmt: skip
        if head.recipe and self._leads:
            _announce(job)
        finished = []
        for trained in resolve_name(head.train)(job):
            details = trained.details | _common_details(head, job, trained)
            run = planned[trained.checkpoint]
            run = replace(run, epochs=trained.epochs, curves=trained.curves, details=details)
            finished.append((run, trained))
        for run, trained in finished:
            scores = {f"{part}/scores": trained.scores[part] for part in HELD_OUT}
            self._saved.put(run, scores, trained.weights)
        if head.needs == "pixels":
            self.meet().wait()  # the others may still be reading the kept weights
            if self._leads:
                remove(job.unfinished)

    def _report(self, model: Model, trained: int, kept: int) -> None:
        title = model.head + (f" on {model.backbone}" if model.backbone else "")
        title += f" ({model.loss}, {model.labels} positives)" if model.loss else ""
        counts = {"trained": trained, "up to date": kept}
        if tally := ", ".join(f"{count} {what}" for what, count in counts.items() if count):
            self.result.lines.append(f"{title}, {self.split} split: {tally}")


def _announce(job: Job) -> None:
    log.info("Training %s", job.title)
    others = set(job.unfinished.parent.glob(f"{job.model.head}-{'?' * len(job.key)}"))
    if others and job.unfinished not in others:
        log.warning(
            "Starting afresh, as the unfinished training in %s had other options, settings or "
            "data. Repeat its command to resume it, or delete it.",
            some(sorted(map(str, others))),
        )


def _planned(plan: Run, model: Model, fold: Fold, seed: int) -> Run:
    videos = {part: list(getattr(fold, part)) for part in PARTS}
    return replace(plan, model=model, fold=fold.number, seed=seed, videos=videos)


def _common_details(head: Head, job: Job, trained: Trained) -> dict[str, Any]:
    rows, table = job.rows["val"], job.table
    by_task = task_map(
        table.positive[rows], trained.scores["val"], table.observed[rows], table.labels.tasks
    )
    details = {"frozen": head.needs != "pixels", "validation_map": by_task}
    # That is another model than the paper's, so its rows say so.
    if (last := getattr(job.recipe, "last_blocks", None)) is not None:
        details["encoder_state"] = f"last {last} block{'s' * (last != 1)} fine-tuned"
    return details
