"""A workflow study's saved runs: which are still wanted, and what becomes of the others."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from surg.cache import Cache
from surg.errors import Problem
from surg.files import digest, remove, rename
from surg.progress import log
from surg.study.model import PARTS, Fold, Study
from surg.study.workflow.splits import workflow_folds
from surg.train.runs import Model, Run, Tensors, load_runs


def contents_of(cache: Cache) -> dict[str, str]:
    """Each video's checksum, by which copies count as one surgery."""
    return {video: identity["content"] for video, identity in cache.identities.items()}


def fold_of(run: Run) -> Fold:
    return Fold(run.fold, *(tuple(run.videos[part]) for part in PARTS))


def on_todays_folds(
    runs: Sequence[Run], study: Study, cache: Cache
) -> tuple[list[Run], list[Problem]]:
    """The runs whose fold is still the study's, and the notices of their splits.

    Parts that the data lacks are drawn under the study's seed, so they can move while the labels
    stay the same. Models that were tested on other surgeries must not be compared.
    """
    folds, notices = {}, []
    for split in dict.fromkeys(run.model.split for run in runs):
        _, folds[split], found = workflow_folds(study, split, contents_of(cache))
        notices += [problem for problem in found if problem.notice]
    return [run for run in runs if fold_of(run) in folds[run.model.split]], notices


class SavedRuns:
    """Other commands may be training other folds meanwhile. Of a job's processes, one `writes`."""

    def __init__(self, folder: Path, writes: bool) -> None:
        self._folder, self._writes = folder, writes
        self._runs = {run.path(folder): run for run in load_runs(folder)}

    def current(self, planned: Run) -> Run | None:
        run = self._runs.get(planned.path(self._folder))
        return run if run and _work(run) == _work(planned) else None

    def put(self, run: Run, predictions: Tensors, weights: Tensors) -> None:
        path = run.path(self._folder)
        if self._writes:
            if path in self._runs and path.exists():
                self._retire(self._runs[path])
            run.save(self._folder, predictions, weights)
        self._runs[path] = run

    def retire_unlike(self, models: Collection[Model], plans: Iterable[Run]) -> None:
        """A row of results must not average runs of different labels, features or recipes."""
        valid = set(map(_work, plans))
        for run in load_runs(self._folder) if self._writes else []:
            if run.model in models and _work(run) not in valid:
                self._retire(run)

    def _retire(self, run: Run) -> None:
        """A head is trained again in seconds. Results that may have taken days are only moved."""
        if run.details.get("frozen", True):
            remove(run.path(self._folder))
            return
        aside = self._folder / "superseded" / f"{run.model.head}-{digest(asdict(run))}"
        aside.parent.mkdir(exist_ok=True)
        remove(aside)
        rename(run.path(self._folder), aside)
        log.info("An earlier result with other settings was moved to %s", aside)


def _work(run: Run) -> str:
    return digest([run.fold, run.videos, run.inputs, run.recipe])
