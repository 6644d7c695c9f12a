"""Which of a study's models scores new videos, and saving it for use elsewhere."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from surg.cache import Cache
from surg.errors import SurgError
from surg.metrics.comparison import trainee_errors
from surg.study.model import Study
from surg.train.skill.auto.model import (
    SavedModel,
    load_model,
    model_path,
    saved_models,
    training_inputs,
)
from surg.workspace import load_study

SUFFIX = ".safetensors"


def choose_model(
    study: Study, cache: Cache, backbone: str | None, sampler: str | None
) -> tuple[SavedModel, list[str]]:
    """The current model with the least held-out error from video alone, and any warning."""
    saved = saved_models(study.runs_dir)
    named = [m for m in saved if backbone in (None, m.backbone) and sampler in (None, m.sampler)]
    if not named:
        have = ", ".join(f"{model.backbone} ({model.sampler})" for model in saved)
        raise SurgError(
            f"{study.root} has no such model. It has: {have}."
            if saved
            else f"{study.root} has no trained model. Run `surg extract` and `surg train-heads` "
            "there, name another study with --study, or give a saved model with --model."
        )
    current = [model for model in named if not _outdated(model, study, cache)]
    if not current:
        path = model_path(study.runs_dir, named[0].backbone, named[0].sampler)
        raise SurgError(
            "The ratings, videos or features have changed since the model was trained. Run "
            f"`surg run` again, or use the old model all the same with --model {path}"
        )
    best = min(current, key=_error)
    unchecked = "The study's ratings or cache cannot be read, so the model may be out of date."
    warnings = [] if study.ratings and cache.listed() else [unchecked]
    return replace(best, compared=len(current)), warnings


def _outdated(model: SavedModel, study: Study, cache: Cache) -> bool:
    if not study.ratings:
        return False
    if cache.listed():
        return not model.is_current(study, cache)
    today = training_inputs(study, cache, model.backbone, model.sampler)
    return today["labels"] != model.inputs["labels"]


def _error(model: SavedModel) -> float:
    return float(np.mean(trainee_errors(model.truth, model.held_out["video"], model.groups)))


@dataclass(frozen=True)
class Saved:
    path: Path
    notes: list[str]

    def __str__(self) -> str:
        use = f"Use it anywhere with: surg predict VIDEO --model {self.path.name}"
        return "\n".join([f"Saved {self.path}.", *self.notes, use])


def save_model(
    out: str | Path,
    folder: str | Path = ".",
    *,
    backbone: str | None = None,
    sampler: str | None = None,
) -> Saved:
    """Write the model that `predict` would use as one file that needs no study."""
    path = Path(out)
    if path.suffix != SUFFIX or path.is_dir():
        raise SurgError(f"A model is one {SUFFIX} file. Name it so, as model{SUFFIX}.")
    study, cache = load_study(folder)
    if study.kind != "skill":
        raise SurgError(f"{study.root} is a workflow study. Only skill models are saved as a file.")
    if path.exists():
        try:
            load_model(path)
        except SurgError:
            raise SurgError(f"{path} exists and is no surg model. Choose another name.") from None
    model, notes = choose_model(study, cache, backbone, sampler)
    if weights := model.features["weights"]:
        notes.append(
            f"It needs the encoder's weights too ({weights}); --weights says where they are."
        )
        if Path(weights).is_absolute():  # the folders above them may name people
            model = replace(model, features=model.features | {"weights": f"./{Path(weights).name}"})
    model.save(path)
    return Saved(path, notes)
