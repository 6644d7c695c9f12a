"""The models that one prediction uses: of the study's ratings, of its labels, or of both."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from surg.errors import Problem, SurgError, raise_errors
from surg.heads.catalogue import Catalogue
from surg.prediction.choice import Wanted
from surg.prediction.skill_model import Choice, choose_skill_model
from surg.prediction.timeline_model import TimelineModel, choose_timeline_model
from surg.runs.store import RunStore
from surg.study.model import Kind

GIVES = {"skill": "score", "workflow": "timeline"}


@dataclass(frozen=True)
class ChosenModels:
    skill: Choice | None = None
    workflow: TimelineModel | None = None
    problems: list[Problem] = field(default_factory=list)


def choose_models(
    store: RunStore, catalogue: Catalogue, wanted: Wanted, needed: Mapping[str, bool]
) -> ChosenModels:
    """One kind may go without a model, unless it is `needed` or an option is meant for it alone."""
    by_kind = {kind: _wanted_of(kind, store, wanted) for kind in store.study.kinds}
    chosen: dict[str, Any] = {}
    faults = {}
    for kind, of_kind in by_kind.items():
        try:
            chosen[kind] = _choose(kind, store, catalogue, of_kind)
        except SurgError as error:
            is_singled_out = (
                any(other != wanted for other in by_kind.values()) and of_kind == wanted
            )
            if needed[kind] or is_singled_out:
                raise
            faults[kind] = error
    trained = {run.model.kind for run in store.runs}
    worth_telling = {kind: error for kind, error in faults.items() if kind in trained}
    if not chosen:
        raise next(iter((worth_telling or faults).values()))
    problems = [
        Problem(f"There is no {GIVES[kind]}. {error}", notice=True)
        for kind, error in worth_telling.items()
    ]
    return ChosenModels(**chosen, problems=problems)


def _choose(
    kind: Kind, store: RunStore, catalogue: Catalogue, wanted: Wanted
) -> Choice | TimelineModel:
    if kind == "skill":
        return choose_skill_model(store, catalogue, wanted)
    raise_errors(store.study.problems)
    return choose_timeline_model(store, catalogue, wanted)


def _wanted_of(kind: Kind, store: RunStore, wanted: Wanted) -> Wanted:
    """Without the head, sampler or loss that only the other kind was trained with."""
    for facet in ("head", "sampler", "loss"):
        name = getattr(wanted, facet)
        kinds = {run.model.kind for run in store.runs if getattr(run.model, facet) == name}
        if kinds and kind not in kinds:
            wanted = replace(wanted, **{facet: None})
    return wanted
