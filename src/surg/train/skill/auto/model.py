"""The `auto` model of all rated videos, as one safetensors file that works without its study.

The file holds no picture, video id, trainee's name or comment.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from surg.cache import Cache
from surg.errors import SurgError
from surg.files import digest, new_file, slug
from surg.study.model import Study
from surg.train.runs import Model, fingerprints
from surg.train.skill.auto.inputs import Norms
from surg.train.skill.auto.regression import Linear

FORMAT = 1  # of the file, which includes what its inputs mean
RECIPE = {"version": 1}  # of the fitting: runs and models of another are trained again
_PLAIN = ("dimensions", "scale", "features", "view", "inputs", "by_trainee", "usual", "compared")


@dataclass(frozen=True)
class SavedModel:
    dimensions: list[str]
    scale: tuple[float, float]
    features: dict[str, Any]  # see `Cache.recipe`
    view: dict[str, Any]  # the study-wide crop, trim and frame rate of picture folders
    inputs: dict[str, str]  # see `training_inputs`
    by_trainee: bool  # False: `groups` are single videos, as fewer than two trainees are named
    usual: dict[str, float]  # by block: the distance that nine in ten held-out videos stay within
    norms: Norms
    truth: np.ndarray  # (videos, dimensions)
    groups: np.ndarray  # (videos,) what was held out together
    # By setting: the model of all videos, and each video's scores from one without its group.
    scorers: dict[str, Linear]
    held_out: dict[str, np.ndarray]
    compared: int = 1  # how many models it was picked from

    @property
    def backbone(self) -> str:
        return self.features["label"]

    @property
    def sampler(self) -> str:
        return self.features["sampler"]

    def is_current(self, study: Study, cache: Cache) -> bool:
        return self.inputs == training_inputs(study, cache, self.backbone, self.sampler)

    def save(self, path: Path) -> None:
        tensors = {"truth": self.truth, "groups": self.groups}
        folders = {"centres": self.norms.centres, "spreads": self.norms.spreads}
        folders["held_out"] = self.held_out
        folders["bias"] = {setting: scorer.bias for setting, scorer in self.scorers.items()}
        folders |= {setting: scorer.weights for setting, scorer in self.scorers.items()}
        for folder, arrays in folders.items():
            tensors |= {f"{folder}/{name}": array for name, array in arrays.items()}
        tensors = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
        record = json.dumps({name: getattr(self, name) for name in _PLAIN})
        metadata = {"surg": str(FORMAT), "record": record, "checksum": _checksum(record, tensors)}
        with new_file(path) as draft:
            draft.write_bytes(save(tensors, metadata))


def load_model(path: Path) -> SavedModel:
    if not path.is_file():
        raise SurgError(f"There is no model file at {path}. `surg save-model` writes one.")
    remedy = "Copy it again, or make it anew with `surg train-heads` and `surg save-model`."
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if (found := int(metadata["surg"])) > FORMAT:
                raise SurgError(
                    f"{path} has model format {found}; this surg reads {FORMAT}. Upgrade surg."
                )
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        if metadata["checksum"] != _checksum(metadata["record"], tensors):
            raise SurgError(f"{path} is damaged. {remedy}")
    except (SafetensorError, KeyError, ValueError):
        raise SurgError(f"{path} is not a surg model, or is damaged. {remedy}") from None

    def folder(name: str) -> dict[str, np.ndarray]:
        paths = (key.partition("/") for key in sorted(tensors))
        return {last: tensors[f"{name}/{last}"] for first, _, last in paths if first == name}

    return SavedModel(
        **json.loads(metadata["record"]),
        norms=Norms(folder("centres"), folder("spreads")),
        truth=tensors["truth"],
        groups=tensors["groups"],
        scorers={name: Linear(folder(name), bias) for name, bias in folder("bias").items()},
        held_out=folder("held_out"),
    )


def _checksum(record: str, tensors: dict[str, np.ndarray]) -> str:
    return digest(
        [record, {name: [a.shape, a.dtype.str, a.tobytes().hex()] for name, a in tensors.items()}]
    )


def model_path(runs_dir: Path, backbone: str | None, sampler: str | None) -> Path:
    name = f"{slug(backbone or '')}-{sampler}-{digest([backbone, sampler])[:6]}"
    return runs_dir / "models" / f"{name}.safetensors"


def usable(path: Path) -> SavedModel | None:
    """The study's model at `path`. One that is absent or damaged is simply trained again."""
    try:
        return load_model(path)
    except SurgError:
        return None


def saved_models(runs_dir: Path) -> list[SavedModel]:
    paths = sorted(runs_dir.glob("models/[!.]*.safetensors"))
    return [model for model in map(usable, paths) if model]


def training_inputs(
    study: Study, cache: Cache, backbone: str, sampler: str | None
) -> dict[str, str]:
    """What a model of these features would be made from today."""
    inputs = fingerprints(study, cache, Model("skill", "auto", "all", backbone, sampler))
    return inputs | {"recipe": digest(RECIPE)}
