"""`surg train-heads`: train light heads on what the cache holds."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from surg.device import resolve_device
from surg.errors import Problem, SurgError, refuse_options, require_known
from surg.heads.catalogue import AnyHead, AnyLoss, Catalogue
from surg.heads.contract import Hardware
from surg.heads.registry import LOSSES
from surg.heads.variants import AnySweep, Sweep, keys_for, read_sweep, tables_of, variants_of
from surg.runs.store import RunStore
from surg.study.model import SKILL_TASK, Kind, Study
from surg.train.feature_sets import SAMPLERS_FOR, has_features
from surg.train.grid import Grid
from surg.train.request import Request
from surg.train.result import TrainingResult
from surg.train.skill import train_skill
from surg.train.workflow import train_workflow


def train_heads(
    folder: str | Path = ".",
    *,
    folds: Sequence[int] = (),
    backbones: Sequence[str] = (),
    heads: Sequence[AnyHead] = (),
    tasks: Sequence[str] = (),
    split: str | None = None,
    samplers: Sequence[str] = (),
    settings: Sequence[str] = (),
    losses: Sequence[AnyLoss] = (),
    labels: Sequence[str] = (),
    checkpoints: Sequence[str] = (),
    set: AnySweep = (),
    seeds: int | None = None,
    epochs: int | None = None,
    device: str = "auto",
) -> TrainingResult:
    """Train every fold of every head on everything cached, or only what is named.

    Runs that are up to date are kept. `seeds` is how many to train, counting from the study's.
    `heads` may hold results of `head_from_module`, and `losses` functions. `tasks` may hold
    "skill". `settings` are for ratings, and `labels` and `checkpoints` for labels by time.
    `set` trains a variant for each combination of values, as in {"temporal.channels": [32, 64]}.
    No video, encoder or network is needed.
    """
    if device != "auto":
        resolve_device(device)
    store = RunStore(folder)
    catalogue = Catalogue(store.study)
    sweep = read_sweep(set)
    request = Request(
        heads=_swept(store.study, catalogue, catalogue.add_heads(heads), sweep),
        sweep=sweep,
        tasks=[tasks] if isinstance(tasks, str) else tasks,
        split=split,
        folds=folds,
        seeds=seeds,
        backbones=backbones,
        samplers=samplers,
        settings=settings,
        losses=catalogue.add_losses(losses),
        labels=labels,
        checkpoints=checkpoints,
        options={"epochs": epochs},
    )
    grid = Grid(store, catalogue, request, Hardware(device))
    kinds = _kinds(grid)
    for kind in kinds:
        train = train_skill if kind == "skill" else train_workflow
        with grid.result.going_on() if len(kinds) > 1 else nullcontext():
            train(grid, catalogue.chosen(kind, request.heads))
    used = {model.loss for model in grid.result.tallies}
    if unused := [loss for loss in request.losses if loss and loss not in used]:
        grid.result.add(Problem(f"No head was trained with the loss '{unused[0]}'.", notice=True))
    return grid.result


def _swept(study: Study, catalogue: Catalogue, names: list[str], sweep: Sweep) -> list[str]:
    """The heads to train. Unless some are named, `--set` trains those that it is meant for."""
    if not sweep:
        return names
    chosen = [head for kind in study.kinds for head in catalogue.chosen(kind, names)]
    others = [catalogue.head(name) for kind in study.kinds for name in catalogue.names(kind)]
    pools = [chosen] if names else [chosen, [head for head in others if not head.end_to_end]]
    swept = []
    for key in sweep:
        by_pool = [[h for h in pool if keys_for(h, study.settings, [key])] for pool in pools]
        if not (meant := next(filter(None, by_pool), None)):
            tables = {tables_of(head, study.settings)[0] for head in pools[-1] if head.recipe}
            remedy = f"Begin it with one of: {', '.join(sorted(tables))}." if tables else ""
            raise SurgError(f"--set {key} is for no head that is being trained. {remedy}".strip())
        swept += meant
    for head in swept:  # so that a wrong value stops the command before anything is trained
        variants_of(head, study.settings, sweep)
    return names or list(dict.fromkeys(head.name for head in swept))


def _kinds(grid: Grid) -> list[Kind]:
    """Which of the study's questions to train for. Tasks, heads and samplers narrow that."""
    study, request = grid.study, grid.request
    if "workflow" not in study.kinds:
        losses = set(request.losses) & LOSSES.keys()
        refuse_options(
            "a skill study", loss=losses, labels=request.labels, checkpoint=request.checkpoints
        )
    if "skill" not in study.kinds:
        refuse_options("a workflow study", setting=request.settings)
    tasks: dict[Kind, list[str]] = {
        "skill": [SKILL_TASK],
        "workflow": [task.name for task in study.labels.tasks] if study.labels else [],
    }
    require_known("task", request.tasks, [task for kind in study.kinds for task in tasks[kind]])

    def is_asked_for(kind: Kind) -> bool:
        has_heads = bool(grid.catalogue.chosen(kind, request.heads))
        offers = [(request.tasks, tasks[kind]), (request.samplers, SAMPLERS_FOR[kind])]
        return has_heads and all(not asked or set(asked) & set(offer) for asked, offer in offers)

    kinds = [kind for kind in study.kinds if is_asked_for(kind)]
    if not kinds:
        samplers = "; ".join(
            f"{' or '.join(SAMPLERS_FOR[kind])} for {kind}" for kind in study.kinds
        )
        raise SurgError(
            "No head suits the --task, --head and --sampler that were given. Leave one out. "
            f"This study's heads read the samplers {samplers}."
        )
    cached = [kind for kind in kinds if has_features(grid.cache, kind, request)]
    if not cached or request.tasks or request.heads or request.samplers:
        return kinds
    for kind in set(kinds) - set(cached):
        sampler = SAMPLERS_FOR[kind][0]
        message = (
            f"Nothing was trained for {', '.join(tasks[kind])}, for lack of features. "
            f"`surg extract --sampler {sampler}` makes them."
        )
        grid.result.add(Problem(message, notice=True))
    return cached
