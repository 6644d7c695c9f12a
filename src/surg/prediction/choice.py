"""Which of a study's trained models may predict."""

from collections import defaultdict
from dataclasses import dataclass

from surg.errors import Problem, SurgError, require_known
from surg.heads.catalogue import Catalogue
from surg.heads.contract import Head, Learned
from surg.runs import files
from surg.runs.run import Method, Model, Run
from surg.runs.store import RunStore
from surg.runs.survey import differences_from, survey
from surg.study.model import Kind


@dataclass(frozen=True)
class Wanted:
    """What narrows the choice. None leaves it open."""

    head: str | None = None
    backbone: str | None = None
    sampler: str | None = None
    split: str | None = None
    loss: str | None = None


def head_to_apply(catalogue: Catalogue, kind: Kind, name: str, version: str) -> Head:
    """The head that can use weights which that version of it learned."""
    if name not in catalogue.names(kind):
        raise SurgError(
            f"The code of the head '{name}' is not at hand. Pass the head to `surg.predict`, or "
            f"name it under [heads.{name}] in surg.toml."
        )
    head = catalogue.head(name)
    if head.source and version != head.version:
        raise SurgError(f"The code of '{name}' changed after training. Train it again.")
    if not head.source and (not version.isdigit() or int(version) > int(head.version)):
        raise SurgError(f"That model was trained by a later version of '{name}'. Upgrade surg.")
    return head


def require_encoder(store: RunStore, kind: Kind, wanted: Wanted) -> None:
    """Models on features that were made elsewhere are scored, but cannot take a new video."""
    models = {run.model for run in store.runs if run.model.kind == kind and run.model.backbone}
    named = [model for model in models if wanted.backbone in (None, model.backbone)]
    if named and all(store.cache.is_added(model.backbone, model.sampler) for model in named):
        raise SurgError(
            f"The features '{min(str(model.backbone) for model in named)}' were made elsewhere, so "
            "surg cannot encode a new video for them. Train on a backbone of `surg extract`."
        )


def current_models(
    store: RunStore, catalogue: Catalogue, kind: Kind, wanted: Wanted
) -> tuple[dict[Model, list[Run]], list[Problem]]:
    """The runs of each wanted model that is up to date and whose head is at hand, and faults."""
    runs = [run for run in store.runs if run.model.kind == kind]
    if wanted.head in catalogue.names(kind) and not catalogue.head(str(wanted.head)).apply:
        raise SurgError(
            f"'{wanted.head}' is a baseline for `surg evaluate`, and has no weights to predict "
            "with. Name another head, or none."
        )
    require_encoder(store, kind, wanted)
    runs = [run for run in runs if not store.cache.is_added(run.model.backbone, run.model.sampler)]
    passed_over: list[Problem] = []
    if wanted.head:
        trained = sorted({run.model.head for run in runs if store.has_weights(run)})
        if trained:
            require_known("trained head", [wanted.head], trained)
        runs = [run for run in runs if run.model.head == wanted.head]
    else:
        runs, passed_over = _offered(runs, catalogue)
    found = survey(store, catalogue.method, runs)
    faults = [problem for problem in found.problems if not problem.notice]
    if not found.runs:
        cause = "No such model is trained yet"
        if runs and not faults:
            cause = "The labels, features or split changed after training"
        remedy = f"{cause}. Run `surg extract` and `surg train-heads` first."
        raise SurgError("\n".join([*map(str, faults), remedy]))
    runs = found.runs
    for facet, name in vars(wanted).items():
        if name:
            values = {getattr(run.model, facet) for run in runs}
            require_known(f"trained {facet}", [name], sorted(filter(None, values)))
            runs = [run for run in runs if getattr(run.model, facet) == name]
    models = defaultdict(list)
    for run in runs:
        models[run.model].append(run)
    return models, [*faults, *passed_over]


def learned_by(store: RunStore, runs: list[Run]) -> list[Learned]:
    """One model's weights. A damaged fold stops it, as the rest would give other scores."""
    folder = store.path(runs[0]).parent
    for path in store.unreadable:
        if path.is_relative_to(folder):
            raise files.damaged(path)
    for run in store.runs:
        if run.model == runs[0].model and run.row_key == runs[0].row_key and not store.changes(run):
            store.predictions(run)
    return [Learned(store.weights(run), run.recipe, run.details, run.code["head"]) for run in runs]


def older_method(model: Model, method: Method, catalogue: Catalogue) -> list[str]:
    """A warning, if the model would be trained in another way today."""
    differences = differences_from(model, method, catalogue.method(model))
    return [f"{'; '.join(differences)}. Train again to use that."] if differences else []


def _offered(runs: list[Run], catalogue: Catalogue) -> tuple[list[Run], list[Problem]]:
    """Those to choose from when no head is named, and why any head had to be passed over."""
    offered, notices = [], {}
    for run in runs:
        try:
            version = run.code.get("head", "")
            head = head_to_apply(catalogue, run.model.kind, run.model.head, version)
        except SurgError as error:
            message = f"'{run.model.head}' was not considered. {error}"
            notices[run.model.head] = Problem(message, notice=True)
        else:
            if head.predicts_by_default:
                offered.append(run)
    return offered, list(notices.values())
