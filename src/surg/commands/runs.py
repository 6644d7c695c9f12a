"""`surg runs`: list the trained models, and remove some."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from surg.cache.upkeep import UpkeepResult, size_of
from surg.errors import Problem, Result, SurgError, require_known
from surg.files import remove
from surg.heads.catalogue import Catalogue
from surg.report.formats import printable
from surg.runs.run import Model, Run, spelt_alike
from surg.runs.store import RunStore
from surg.runs.survey import survey
from surg.runs.validation import validation_error, validation_map

OUTDATED, SUPERSEDED = "outdated", "superseded"


@dataclass(frozen=True)
class ListedModel:
    """One model's runs."""

    model: Model
    runs: Sequence[Run]
    outdated: int  # of them, those that were made from other data
    validation: float | None  # the mean squared error for skill, and the mAP for workflow
    size: int  # bytes

    def to_json(self) -> dict[str, Any]:
        facets = {name: value for name, value in vars(self.model).items() if name != "variant"}
        return {
            "id": self.model.id,
            **facets,
            "set": self.model.set,
            "folds": sorted({run.fold for run in self.runs}),
            "seeds": sorted({run.seed for run in self.runs}),
            "runs": len(self.runs),
            "outdated": self.outdated,
            "validation": self.validation,
            "bytes": self.size,
        }

    def __str__(self) -> str:
        figure = "-"
        if self.validation is not None:
            is_skill = self.model.kind == "skill"
            figure = f"MSE {self.validation:.3f}" if is_skill else f"mAP {self.validation:.1%}"
        outdated = f": {self.outdated} out of date" if self.outdated else ""
        sizes = f"{len(self.runs):>4}  {decimal(self.size):>9}"
        return f"{self.model.id}  {figure:<10}  {sizes}  {printable(self.model.title)}{outdated}"


@dataclass(frozen=True)
class RunListing(Result):
    models: Sequence[ListedModel]
    problems: Sequence[Problem] = field(default_factory=list)

    def to_json(self) -> list[dict[str, Any]]:
        return [listed.to_json() for listed in self.models]

    def text(self) -> str:
        groups: dict[str, list[str]] = defaultdict(list)
        for listed in self.models:
            groups[_heading(listed.model)].append(str(listed))
        columns = "Id      Validation  Runs       Size  Model"
        tables = ["\n".join([heading, columns, *lines]) for heading, lines in groups.items()]
        return "\n\n".join(tables) or "There are no runs. Next: surg train-heads"


def list_runs(folder: str | Path = ".") -> RunListing:
    """Every trained model, with the best on validation first in each split."""
    store = RunStore(folder)
    faults = [p for p in survey(store, Catalogue(store.study).method).problems if not p.notice]
    return RunListing(sorted(_listed_models(store), key=_order), faults)


def remove_runs(
    folder: str | Path = ".", names: Sequence[str] = (), *, yes: bool = False
) -> UpkeepResult:
    """List, and with `yes` delete, the runs of each model that has one of the `names`.

    A name is an id from `list_runs`, a head, backbone or split, or a setting as `--set` took it.
    `outdated` names the runs that were made from other data, and `superseded` those set aside.
    """
    store, names = RunStore(folder), [spelt_alike(name) for name in names]
    known = {name for run in store.runs for name in run.model.names}
    require_known("name of runs:", names, [*sorted(known), OUTDATED, SUPERSEDED])
    doomed: dict[Model, list[Run]] = defaultdict(list)
    for run in store.runs:
        if run.model.names & set(names) or (OUTDATED in names and _is_outdated(store, run)):
            doomed[run.model].append(run)
    lines = [
        f"{model.id}  {printable(model.title)}, {model.split} split: {len(runs)} runs"
        for model, runs in doomed.items()
    ]
    aside = sorted(store.folder.glob(f"{SUPERSEDED}/*")) if SUPERSEDED in names else []
    lines += [f"{store.folder / SUPERSEDED}: {len(aside)} runs"] if aside else []
    if not lines:
        return UpkeepResult("Nothing to remove.")
    if not yes:
        return UpkeepResult("\n".join([*lines, "Add --yes to remove these."]))

    runs = [run for of_model in doomed.values() for run in of_model]
    store.delete(runs)
    for path in aside:
        remove(path)
    encoders = sorted({folder for run in runs for folder in run.details.encoders})
    kept = [f"Kept the trained encoder {store.folder / encoder}." for encoder in encoders]
    return UpkeepResult("\n".join([*lines, "Removed.", *kept]))


def _listed_models(store: RunStore) -> list[ListedModel]:
    by_model = defaultdict(list)
    for run in store.runs:
        by_model[run.model].append(run)
    listed = []
    for model, runs in by_model.items():
        current = [run for run in runs if not _is_outdated(store, run)]
        size = size_of(store.folder / model.folder)
        figure = _validation(store, current) if current else None
        listed.append(ListedModel(model, runs, len(runs) - len(current), figure, size))
    return listed


def _is_outdated(store: RunStore, run: Run) -> bool:
    try:
        return bool(store.changes(run))
    except SurgError:  # its split cannot be made today, which mending the study may put right
        return False


def _validation(store: RunStore, runs: Sequence[Run]) -> float | None:
    if runs[0].model.kind == "workflow":
        return validation_map(runs)
    try:
        return validation_error(store, runs)
    except SurgError:  # damaged, which the listing's problems say
        return None


def _heading(model: Model) -> str:
    """Validation figures compare only within a split, and over the same tasks."""
    return f"{printable(model.task or model.kind).capitalize()}, {model.split} split"


def _order(listed: ListedModel) -> tuple[str, bool, float]:
    sign = 1 if listed.model.kind == "skill" else -1
    return _heading(listed.model), listed.validation is None, sign * (listed.validation or 0)
