"""A skill model as one safetensors file that works without its study.

The file holds no picture, video id, trainee's name or comment, and names no code to import.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from surg.errors import Damaged, SurgError
from surg.files import digest, new_file, slug
from surg.runs.format1 import Format1
from surg.runs.run import Method, Model, Tensors
from surg.runs.view import Framing

FORMAT = 2
ALL_VIDEOS = "all"  # in place of a split's name


class Declined(NamedTuple):
    """Why a video gets no score."""

    status: Literal["unfinished", "unlike"]
    reason: str


@dataclass(frozen=True)
class Ensemble:
    """A head's trained weights for one setting. The members' scores are averaged."""

    members: Sequence[Tensors]
    held_out: np.ndarray  # each video's scores from a model that saw none of its group
    inputs: dict[str, str]  # fingerprints, as in a run
    # As `held_out`, but given the ratings of the trainee's earlier attempts; NaN without any.
    followed: np.ndarray | None = None


@dataclass(frozen=True)
class Familiar:
    """What the training videos were like, by block of descriptors."""

    centres: dict[str, np.ndarray]
    spreads: dict[str, np.ndarray]
    usual: dict[str, float]  # the distance that nine in ten held-out videos stay within

    def times_usual(self, block: str, distance: float) -> float:
        return distance / max(self.usual[block], 1.0)


@dataclass(frozen=True)
class SkillModel:
    head: str
    method: Method
    dimensions: list[str]
    scale: tuple[float, float]
    features: dict[str, Any]  # see `Cache.recipe`
    framing: Framing
    familiar: Familiar
    truth: np.ndarray  # (videos, dimensions)
    groups: np.ndarray  # (videos,) what was held out together
    by_trainee: bool  # False if no whole trainee was held out
    ensembles: dict[str, Ensemble]  # by setting
    loss: str | None = None  # a user's own
    compared: int = 1  # how many models it was picked from
    screen: Tensors = field(default_factory=dict)  # see `Screen`; empty in an older file
    declined: dict[int, Declined] = field(default_factory=dict)  # rows, when they were held out
    given_up: Sequence[int] = ()  # rows that it left out, as too quick for their low ratings
    order: np.ndarray | None = None  # (videos,) see `Inputs.order`

    @property
    def backbone(self) -> str:
        return self.features["label"]

    @property
    def sampler(self) -> str:
        return self.features["sampler"]

    def model(self, setting: str | None) -> Model:
        return Model(
            "skill", self.head, ALL_VIDEOS, self.backbone, self.sampler, setting, self.loss
        )

    def save(self, path: Path) -> None:
        tensors = {"truth": self.truth, "groups": self.groups}
        tensors |= _within("centres", self.familiar.centres)
        tensors |= _within("spreads", self.familiar.spreads)
        tensors |= _within("screen", self.screen)
        if self.order is not None:
            tensors["order"] = self.order
        for setting, ensemble in self.ensembles.items():
            if ensemble.followed is not None:
                tensors[f"followed/{setting}"] = ensemble.followed
            tensors[f"held_out/{setting}"] = ensemble.held_out
            for number, weights in enumerate(ensemble.members):
                tensors |= _within(f"{setting}/{number}", weights)
        tensors = {name: np.asarray(array, order="C") for name, array in tensors.items()}
        plain = ("head", "loss", "dimensions", "scale", "features", "by_trainee", "compared")
        record = {name: getattr(self, name) for name in plain} | {
            "method": asdict(self.method),
            "view": asdict(self.framing),
            "usual": self.familiar.usual,
            "declined": self.declined,
            "given_up": self.given_up,
            "settings": {
                setting: {"members": len(ensemble.members), "inputs": ensemble.inputs}
                for setting, ensemble in self.ensembles.items()
            },
        }
        text = json.dumps(record)
        metadata = {"surg": str(FORMAT), "record": text, "checksum": _checksum(text, tensors)}
        with new_file(path) as draft:
            draft.write_bytes(save(tensors, metadata))


def load_model(path: Path, format1: Format1 | None = None) -> SkillModel:
    """`format1` is that of the study, which says whether a file of format 1 is current."""
    version, record, tensors = _read(path)
    if version == 1:
        record, tensors = _from_format_1(record, tensors, format1)
    view = record["view"]
    crop, trim = (view[name] and tuple(view[name]) for name in ("crop", "trim"))
    ensembles = {
        setting: Ensemble(
            [_under(f"{setting}/{number}", tensors) for number in range(facts["members"])],
            tensors[f"held_out/{setting}"],
            facts["inputs"],
            tensors.get(f"followed/{setting}"),
        )
        for setting, facts in record["settings"].items()
    }
    return SkillModel(
        head=record["head"],
        method=Method(**record["method"]),
        dimensions=record["dimensions"],
        scale=tuple(record["scale"]),
        features=record["features"],
        framing=Framing(crop, trim, view["fps"], tuple(view.get("mixed", ()))),
        familiar=Familiar(_under("centres", tensors), _under("spreads", tensors), record["usual"]),
        truth=tensors["truth"],
        groups=tensors["groups"],
        by_trainee=record["by_trainee"],
        ensembles=ensembles,
        loss=record.get("loss"),
        compared=record["compared"],
        screen=_under("screen", tensors),
        declined={int(row): Declined(*why) for row, why in record.get("declined", {}).items()},
        given_up=record.get("given_up", ()),
        order=tensors.get("order"),
    )


def model_path(runs_dir: Path, backbone: str, sampler: str | None) -> Path:
    name = f"{slug(backbone)}-{sampler}-{digest([backbone, sampler])[:6]}"
    return runs_dir / "models" / f"{name}.safetensors"


def _read(path: Path) -> tuple[int, dict[str, Any], Tensors]:
    if not path.is_file():
        raise SurgError(f"There is no model file at {path}. `surg save-model` writes one.")
    remedy = "Copy it again, or make it anew with `surg train-heads` and `surg save-model`."
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if (version := int(metadata["surg"])) > FORMAT:
                raise SurgError(
                    f"{path} has model format {version}; this surg reads up to {FORMAT}. "
                    "Upgrade surg."
                )
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        record = json.loads(metadata["record"])
        states_its_format = ("head" in record) == (version == FORMAT)
        if metadata["checksum"] != _checksum(metadata["record"], tensors) or not states_its_format:
            raise Damaged(f"{path} is damaged. {remedy}")
    except SafetensorError, KeyError, ValueError, TypeError:
        raise Damaged(f"{path} is not a surg model, or is damaged. {remedy}") from None
    return version, record, tensors


def _from_format_1(
    record: dict[str, Any], tensors: Tensors, format1: Format1 | None
) -> tuple[dict[str, Any], Tensors]:
    """That format held the first version of `auto`, with one key for both settings."""
    features, settings, tensors = record["features"], {}, dict(tensors)
    for setting, bias in _under("bias", tensors).items():
        tensors |= _within(f"{setting}/0", _under(setting, tensors) | {"bias": bias})
        model = Model("skill", "auto", ALL_VIDEOS, features["label"], features["sampler"], setting)
        inputs = format1.inputs(model, record["inputs"]) if format1 else {}
        if format1 and setting == "comments" and not format1.has_same_texts(features):
            inputs["comments"] = "outdated"
        settings[setting] = {"members": 1, "inputs": inputs}
    method = {"recipe": {}, "code": {"head": "1"}}
    return record | {"head": "auto", "method": method, "settings": settings}, tensors


def _within(folder: str, tensors: Tensors) -> dict[str, np.ndarray]:
    return {f"{folder}/{name}": array for name, array in tensors.items()}


def _under(folder: str, tensors: Tensors) -> dict[str, np.ndarray]:
    prefix = f"{folder}/"
    names = sorted(name for name in tensors if name.startswith(prefix))
    return {name.removeprefix(prefix): tensors[name] for name in names}


def _checksum(record: str, tensors: Tensors) -> str:
    described = {name: [a.shape, a.dtype.str, a.tobytes().hex()] for name, a in tensors.items()}
    return digest([record, described])
