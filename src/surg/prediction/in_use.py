"""Which model `surg predict` takes when no option narrows its choice."""

from surg.errors import SurgError
from surg.heads.catalogue import Catalogue
from surg.prediction.choice import Wanted
from surg.prediction.skill_model import choose_skill_model
from surg.prediction.timeline_model import chosen_runs
from surg.runs.run import Model
from surg.runs.store import RunStore
from surg.study.model import Kind


def model_in_use(store: RunStore, kind: Kind) -> Model | None:
    """None where `surg predict` would refuse."""
    catalogue = Catalogue(store.study)
    try:
        if kind == "skill":
            return choose_skill_model(store, catalogue, Wanted()).model.model("video")
        runs, _ = chosen_runs(store, catalogue, Wanted())
    except SurgError:
        return None
    return runs[0].model
