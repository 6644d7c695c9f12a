"""A model's saved predictions as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surg.errors import SurgError, raise_errors, require_known, some
from surg.heads.catalogue import Catalogue
from surg.runs.run import Model, spelt_alike
from surg.runs.store import RunStore
from surg.runs.survey import survey
from surg.scripting.rows import Rows, kind_of, rows_of
from surg.study.splits import FOR_VERDICT


@dataclass(frozen=True)
class RunPredictions(Rows):
    scores: np.ndarray  # as `targets`: scores on the study's scale, or logits
    folds: np.ndarray  # (rows,) the number of the fold that gave each
    model: Model
    seed: int


def predictions_of(
    store: RunStore, names: Sequence[str], part: str, task: str | None, seed: int | None
) -> RunPredictions:
    """See `OpenStudy.predictions`."""
    kind, names = kind_of(store.study, task), [spelt_alike(name) for name in names]
    if not store.runs:
        raise SurgError(f"{store.folder} holds no run. Run `surg train-heads` first.")
    require_known("model", names, sorted({name for run in store.runs for name in run.model.names}))
    named = [
        run
        for run in store.runs
        if run.model.names >= set(names) and kind in (None, run.model.kind)
        if not task or not run.details.tasks or task in run.details.tasks
    ]
    found = survey(store, Catalogue(store.study).method, named)
    if not found.runs:
        causes = [str(problem) for problem in found.problems]
        raise SurgError("\n".join(causes or ["No model has all those names. See `surg runs`."]))
    model = _singled_out([run.model for run in found.runs])
    if sum(run.model == model for run in named) > sum(run.model == model for run in found.runs):
        raise_errors(found.problems)  # a damaged fold must not go missing in silence

    runs = sorted((run for run in found.runs if run.model == model), key=lambda run: run.fold)
    seeds = sorted({run.seed for run in runs})
    seed = seeds[0] if seed is None else seed
    require_known("trained seed", [str(seed)], list(map(str, seeds)))
    runs = [run for run in runs if run.seed == seed]
    videos = [video for run in runs for video in run.videos[part]]
    rows, kept, columns = rows_of(store, model.kind, videos, task or model.task)
    scores = [store.predictions(run)[part] for run in runs]
    folds = np.repeat([run.fold for run in runs], list(map(len, scores)))
    return RunPredictions(
        **vars(rows),
        scores=np.concatenate(scores)[kept, columns],
        folds=folds[kept],
        model=model,
        seed=seed,
    )


def _singled_out(models: Sequence[Model]) -> Model:
    """What was not named is taken to be as usual: no variant, no comments, all the tasks."""

    def departures(model: Model) -> int:
        unusual = model.variant, model.task, model.setting == "comments", model.split in FOR_VERDICT
        return sum(map(bool, unusual))

    fewest = min(map(departures, models))
    usual = {model for model in models if departures(model) == fewest}
    if len(usual) > 1:
        listed = sorted(f"{model.id} is {model.title} on {model.split}" for model in usual)
        raise SurgError(
            f"Those names fit {len(usual)} models. Add a name or an id: {some(listed)}."
        )
    return usual.pop()
