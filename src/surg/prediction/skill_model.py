"""Which model scores skill, and saving it for use elsewhere."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from surg.errors import Problem, Result, SurgError, raise_errors
from surg.heads.catalogue import AnyHead, Catalogue
from surg.metrics.comparison import trainee_errors
from surg.prediction.choice import (
    Wanted,
    current_models,
    head_to_apply,
    learned_by,
    older_method,
    require_encoder,
)
from surg.prediction.trust import evidence
from surg.runs.model_file import Ensemble, SkillModel, load_model, model_path
from surg.runs.run import Method, Run, Variant
from surg.runs.store import RunStore
from surg.runs.validation import validation_error
from surg.runs.view import framing_of
from surg.study.splits import BY_TRAINEE, KNOWN, UNSEEN
from surg.train.final import hold_out_groups, skill_model
from surg.train.skill import skill_material

SUFFIX = ".safetensors"

BySetting = dict[str, list[Run]]


@dataclass(frozen=True)
class Choice:
    model: SkillModel
    warnings: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def choose_skill_model(store: RunStore, catalogue: Catalogue, wanted: Wanted) -> Choice:
    """Of the current models that are wanted, the one with the least held-out error."""
    known = wanted.head in catalogue.names("skill")
    is_final = not wanted.head or (known and catalogue.head(wanted.head).predicts_by_default)
    if is_final and not wanted.split and not wanted.loss:
        choices = _final_models(store, catalogue, wanted)
    else:
        choices = _models_of_folds(store, catalogue, wanted)
    best = min(choices, key=lambda choice: _held_out_error(choice.model))
    return replace(best, model=replace(best.model, compared=len(choices)))


def _held_out_error(model: SkillModel) -> float:
    truth, held_out, groups, _ = evidence(model, next(iter(model.ensembles)))
    return float(np.mean(trainee_errors(truth, held_out, groups)))


def _final_models(store: RunStore, catalogue: Catalogue, wanted: Wanted) -> list[Choice]:
    require_encoder(store, "skill", wanted)
    saved, damage = store.final_models()
    faults = [Problem(str(fault)) for fault in damage]
    named = [
        model
        for model in saved
        if wanted.backbone in (None, model.backbone) and wanted.sampler in (None, model.sampler)
    ]
    if not named:
        have = ", ".join(f"{model.backbone} ({model.sampler})" for model in saved)
        raise_errors(faults)
        if saved:
            raise SurgError(f"{store.study.root} has no such model. It has: {have}.")
        raise SurgError(
            f"{store.study.root} has no trained model. Run `surg extract` and `surg train-heads` "
            "there, name another study with --study, or give a saved model with --model."
        )
    choices = [choice for model in named if (choice := _if_current(store, catalogue, model))]
    if not choices:
        path = model_path(store.folder, named[0].backbone, named[0].sampler)
        raise SurgError(
            "The ratings, videos or features have changed since the model was trained. Run "
            f"`surg run` again, or use the old model all the same with --model {path}"
        )
    return [replace(choice, problems=faults) for choice in choices]


def _if_current(store: RunStore, catalogue: Catalogue, model: SkillModel) -> Choice | None:
    """Without its cache, or its sheet, a study is still good for the models that it has."""
    unchecked = ["The study's ratings or cache cannot be read, so the model may be out of date."]
    if not store.study.ratings:
        return Choice(model, unchecked)
    changes = {
        setting: store.fingerprints.changed(model.model(setting), ensemble.inputs)
        for setting, ensemble in model.ensembles.items()
    }
    if not store.cache.clip_features():
        return None if "ratings" in changes["video"] else Choice(model, unchecked)
    if changes["video"]:
        return None
    ensembles = {setting: model.ensembles[setting] for setting in changes if not changes[setting]}
    # A file of format 1 has the view of surg.toml, which its features may not have had.
    entries = store.cache.features(model.backbone, model.sampler).entries
    rated = {video: entries[video] for video in store.study.videos_for("skill") if video in entries}
    model = replace(model, ensembles=ensembles, framing=framing_of(store.study, rated))
    return Choice(model, older_method(model.model(None), model.method, catalogue))


def _models_of_folds(store: RunStore, catalogue: Catalogue, wanted: Wanted) -> list[Choice]:
    """A head that is not fitted on all videos predicts with the average of its folds.

    Of its variants, that is the one that did best on validation.
    """
    models, faults = current_models(store, catalogue, "skill", replace(wanted, split=None))
    by_split: dict[tuple[object, ...], dict[str, dict[Variant, BySetting]]] = defaultdict(dict)
    for model, runs in models.items():
        of_features = by_split[model.head, model.backbone, model.sampler, model.loss]
        variants = of_features.setdefault(model.split, {})
        variants.setdefault(model.variant, {})[str(model.setting)] = runs

    def error_of(variant: BySetting) -> float:
        return validation_error(store, variant.get("video") or variant["comments"])

    choices = []
    for splits in by_split.values():
        unseen = splits.pop(UNSEEN, {})
        splits.pop(KNOWN, None)
        if usable := [name for name in splits if wanted.split in (None, name)]:
            split = min(usable, key=lambda name: (name not in BY_TRAINEE, name))
            variant, best = min(splits[split].items(), key=lambda item: error_of(item[1]))
            averaged = _model_of_folds(store, best, unseen.get(variant, {}))
            warnings = older_method(averaged.model(None), averaged.method, catalogue)
            choices.append(Choice(averaged, warnings, faults))
    if not choices:
        raise SurgError(
            f"No such model has weights, which the {UNSEEN} split does not keep. "
            "Run `surg train-heads` with the split that you want."
        )
    return choices


def _model_of_folds(store: RunStore, runs: BySetting, unseen: BySetting) -> SkillModel:
    """Intervals come from the verdict's split, if it was trained alike."""
    first = (runs.get("video") or runs["comments"])[0]
    # A head that reads no features still needs a way to treat new videos.
    features = (first.model.backbone, first.model.sampler) if first.model.backbone else None
    inputs = skill_material(store, *(features or store.cache.clip_features()[0])).inputs
    ensembles, by_trainee = {}, hold_out_groups(store, inputs.videos)[1]
    for setting in sorted(runs, reverse=True):  # "video" first
        if _method(runs[setting][0]) != _method(first):
            continue
        is_alike = setting in unseen and _method(unseen[setting][0]) == _method(first)
        tested = unseen[setting] if is_alike else runs[setting]
        by_trainee &= tested[0].model.split in BY_TRAINEE
        members = [learned.weights for learned in learned_by(store, runs[setting])]
        held_out = _test_scores(store, tested, inputs.videos)
        ensembles[setting] = Ensemble(members, held_out, runs[setting][0].inputs)
    model = skill_model(store, first.model.head, _method(first), inputs, by_trainee, ensembles)
    return replace(model, loss=first.model.loss)


def _method(run: Run) -> Method:
    recipe = {key: value for key, value in run.recipe.items() if key != "fitted_on"}
    return replace(run.method, recipe=recipe)


def _test_scores(store: RunStore, runs: Sequence[Run], videos: Sequence[str]) -> np.ndarray:
    """Each video's mean score over the runs that tested it, or NaN."""
    scores = defaultdict(list)
    for run in runs:
        for video, row in zip(run.videos["test"], store.predictions(run)["test"], strict=True):
            scores[video].append(row)
    untested = [np.full(len(store.study.require_ratings().dimensions), np.nan)]
    return np.array([np.mean(scores.get(video, untested), axis=0) for video in videos])


@dataclass(frozen=True)
class SavedModel(Result):
    path: Path
    notes: list[str]
    problems: list[Problem]

    def text(self) -> str:
        use = f"Use it anywhere with: surg predict VIDEO --model {self.path.name}"
        return "\n".join([f"Saved {self.path}.", *self.notes, use])


def save_model(
    out: str | Path,
    folder: str | Path = ".",
    *,
    backbone: str | None = None,
    sampler: str | None = None,
    head: AnyHead | None = None,
) -> SavedModel:
    """Write the model that `predict` would use as one file that needs no study."""
    path = Path(out)
    if path.suffix != SUFFIX or path.is_dir():
        raise SurgError(f"A model is one {SUFFIX} file. Name it so, as model{SUFFIX}.")
    store = RunStore(folder)
    if store.study.kind != "skill":
        raise SurgError(
            f"{store.study.root} is a workflow study. Only skill models are saved as a file."
        )
    if path.exists():
        try:
            load_model(path)
        except SurgError:
            raise SurgError(f"{path} exists and is no surg model. Choose another name.") from None
    catalogue = Catalogue(store.study)
    wanted = Wanted(catalogue.add_heads([head])[0] if head else None, backbone, sampler)
    choice = choose_skill_model(store, catalogue, wanted)
    model, notes = choice.model, list(choice.warnings)
    if head_to_apply(catalogue, "skill", model.head, model.method.code["head"]).source:
        notes.append(f"It needs the code of the head '{model.head}' too, which is not in the file.")
    if weights := model.features["weights"]:
        notes.append(
            f"It needs the encoder's weights too ({weights}); --weights says where they are."
        )
        if Path(weights).is_absolute():  # the folders above them may name people
            model = replace(model, features=model.features | {"weights": f"./{Path(weights).name}"})
    model.save(path)
    return SavedModel(path, notes, choice.problems)
