"""Turns a request into models, folds and seeds, and brings their saved runs up to date."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import product
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from surg.cache import Cache
from surg.check import study_problems
from surg.errors import Problem, SurgError, raise_errors, some, unknown
from surg.files import digest, remove, rename
from surg.progress import log
from surg.study.model import Fold, Study
from surg.study.settings.base import Section
from surg.study.settings.workflow_heads import EndToEnd
from surg.study.workflow.splits import workflow_folds
from surg.train.runs import Model, Run, fingerprints, load_runs
from surg.train.workflow.exposure import Exposure, leak
from surg.train.workflow.frames import FrameTable, Source
from surg.train.workflow.job import HELD_OUT, PARTS, Head, Job, Trained
from surg.train.workflow.registry import CHECKPOINTS, HEADS, LABELS, LOSSES
from surg.train.workflow.validation import task_map
from surg.video import LABELLED

if TYPE_CHECKING:
    from surg.train.loop_processes import Processes


@dataclass(frozen=True)
class Request:
    """What was asked for. Whatever is empty takes its default."""

    split: str | None = None
    folds: Sequence[int] = ()
    losses: Sequence[str] = ()
    labels: Sequence[str] = ()
    checkpoints: Sequence[str] = ()
    seeds: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)  # of recipes; None is no override
    weights: str | None = None

    def __post_init__(self) -> None:
        require_known("loss", self.losses, LOSSES)
        require_known("label set-up", self.labels, LABELS)
        require_known("checkpoint", self.checkpoints, CHECKPOINTS)

    def recipe(self, default: Section) -> Section:
        own = default.model_dump()
        own |= {key: v for key, v in self.overrides.items() if key in own and v is not None}
        try:
            return default.model_validate(own)
        except ValidationError as error:
            fault = error.errors()[0]
            raise SurgError(f"{fault['loc'][0]}: {fault['msg']}.") from None


@dataclass(frozen=True)
class Input:
    """What a head reads: a backbone's features, or pixels and an encoder to start from."""

    backbone: str | None
    source: Callable[[], Source]
    seen: Exposure = field(default_factory=dict)  # by the encoder
    facts: Mapping[str, Any] = field(default_factory=dict)  # more that decides the result


@dataclass
class WorkflowTraining:
    lines: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    next_step: str = "surg evaluate --report"

    def __str__(self) -> str:
        return "\n".join([*self.lines, f"Next: {self.next_step}"] if self.lines else [])


def require_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


class Grid:
    def __init__(
        self, study: Study, cache: Cache, request: Request, meet: Callable[[], "Processes"]
    ) -> None:
        raise_errors(problems := study_problems(study, cache))
        contents = {video: identity["content"] for video, identity in cache.identities.items()}
        self.split, self.all_folds, findings = workflow_folds(study, request.split, contents)
        raise_errors(findings)
        numbers = [fold.number for fold in self.all_folds]
        require_known(
            f"fold of the {self.split} split:", map(str, request.folds), [*map(str, numbers)]
        )
        assert study.labels
        self.study, self.cache, self.request, self.meet = study, cache, request, meet
        self.table = FrameTable(study.labels)
        self.folds = [fold for fold in self.all_folds if fold.number in (request.folds or numbers)]
        self.result = WorkflowTraining(problems=[*problems, *findings])

    @cached_property
    def _saved(self) -> list[Run]:
        return load_runs(self.study.runs_dir)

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
            for fold, seed in product(folds, seeds):
                wanted = [_planned(plan, model, fold, seed) for model in models]
                if due := [run for run in wanted if not self._current(run)]:
                    self._train(head, given, fold, recipe, due)
                    trained += 1
                runs += [self._current(run) for run in wanted]
            if trained and self._leads(head):
                self._retire_others(plan, models)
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
        if head.recipe and self._leads(head):
            log.info("Training %s", job.title)
            others = set(job.unfinished.parent.glob(f"{job.model.head}-{'?' * len(key)}"))
            if others and job.unfinished not in others:
                log.warning(
                    "Starting afresh, as the unfinished training in %s had other options, settings "
                    "or data. Repeat its command to resume it, or delete it.",
                    some(sorted(map(str, others))),
                )
        finished = []
        for trained in resolve_name(head.train)(job):
            details = trained.details | _common_details(head, job, trained)
            run = planned[trained.checkpoint]
            run = replace(run, epochs=trained.epochs, curves=trained.curves, details=details)
            finished.append((run, trained))
        for run, trained in finished:
            for old in [old for old in self._saved if _place(old) == _place(run)]:
                self._retire(old, on_disk=self._leads(head))
            if self._leads(head):
                scores = {f"{part}/scores": trained.scores[part] for part in HELD_OUT}
                run.save(self.study.runs_dir, scores, trained.weights)
            self._saved.append(run)
        if head.needs == "pixels":
            self.meet().wait()  # the others may still be reading the kept weights
            if self._leads(head):
                remove(job.unfinished)

    def _leads(self, head: Head) -> bool:
        return head.needs != "pixels" or self.meet().leads

    def _current(self, planned: Run) -> Run | None:
        same = (run for run in self._saved if _place(run) == _place(planned))
        return next((run for run in same if _work(run) == _work(planned)), None)

    def _retire_others(self, plan: Run, models: list[Model]) -> None:
        """A row of results must not average runs of different labels, features or recipes."""
        valid = [_work(_planned(plan, plan.model, fold, 0)) for fold in self.all_folds]
        for run in [run for run in self._saved if run.model in models and _work(run) not in valid]:
            self._retire(run)

    def _retire(self, run: Run, on_disk: bool = True) -> None:
        """A head is trained again in seconds. Results that may have taken days are only moved."""
        self._saved.remove(run)
        path = run.path(self.study.runs_dir)
        if on_disk and run.details.get("frozen", True):
            remove(path)
        elif on_disk:
            aside = self.study.runs_dir / "superseded" / f"{run.model.head}-{digest(asdict(run))}"
            aside.parent.mkdir(exist_ok=True)
            remove(aside)
            rename(path, aside)
            log.info("An earlier result with other settings was moved to %s", aside)

    def _report(self, model: Model, trained: int, kept: int) -> None:
        title = model.head + (f" on {model.backbone}" if model.backbone else "")
        title += f" ({model.loss}, {model.labels} positives)" if model.loss else ""
        counts = {"trained": trained, "up to date": kept}
        if tally := ", ".join(f"{count} {what}" for what, count in counts.items() if count):
            self.result.lines.append(f"{title}, {self.split} split: {tally}")


def _planned(plan: Run, model: Model, fold: Fold, seed: int) -> Run:
    videos = {part: list(getattr(fold, part)) for part in PARTS}
    return replace(plan, model=model, fold=fold.number, seed=seed, videos=videos)


def _place(run: Run) -> tuple[Model, int, int]:
    return run.model, run.fold, run.seed


def _work(run: Run) -> str:
    return digest([run.fold, run.videos, run.inputs, run.recipe])


def _common_details(head: Head, job: Job, trained: Trained) -> dict[str, Any]:
    rows, table = job.rows["val"], job.table
    by_task = task_map(
        table.positive[rows], trained.scores["val"], table.observed[rows], table.labels.tasks
    )
    return {"frozen": head.needs != "pixels", "validation_map": by_task}
