"""Saved runs: one trained model on one fold, with its settings, weights and predictions."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from surg.cache import Cache
from surg.errors import SurgError
from surg.files import digest, leftovers, new_folder, remove, slug
from surg.study.model import Study

FORMAT = 1
Tensors = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Model:
    """What makes a row of results. Runs that share it differ only in fold and seed."""

    kind: Literal["skill", "workflow"]
    head: str
    split: str
    backbone: str | None = None
    sampler: str | None = None
    setting: str | None = None  # skill: "video" or "comments"
    loss: str | None = None  # workflow, as are the next two
    labels: str | None = None
    checkpoint: str | None = None

    @property
    def folder(self) -> str:
        words = [slug(word) for word in asdict(self).values() if word][1:]
        return "-".join([*words, digest(asdict(self))[:6]])


@dataclass(frozen=True)
class Run:
    """`predictions` holds, for the parts `val` and `test`:

    skill     `<part>/scores` (videos, dimensions), in the order of `videos[part]`
    workflow  `<part>/scores` (frames, labels) logits: every labelled frame of each of
              `videos[part]`, video after video in time order
    """

    model: Model
    fold: int
    seed: int
    videos: dict[str, list[str]]  # by part: train, val, test
    inputs: dict[str, str]  # see `fingerprints`
    recipe: dict[str, Any] = field(default_factory=dict)
    epochs: int | None = None  # trained; `details["best_epoch"]` says which one was kept
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value per epoch
    details: dict[str, Any] = field(default_factory=dict)

    def path(self, runs_dir: Path) -> Path:
        return runs_dir / self.model.folder / f"fold-{self.fold}-seed-{self.seed}"

    def save(self, runs_dir: Path, predictions: Tensors, weights: Tensors | None = None) -> None:
        """Publish the run whole, in place of any earlier one of its model, fold and seed."""
        path = self.path(runs_dir)
        for leftover in leftovers(path.parent):
            remove(leftover)
        with new_folder(path, replace=True) as draft:
            for name, tensors in {"predictions": predictions, "weights": weights}.items():
                if tensors:
                    dense = {key: np.asarray(value, order="C") for key, value in tensors.items()}
                    (draft / f"{name}.safetensors").write_bytes(save(dense))
            record = json.dumps({"format": FORMAT, **asdict(self)}, indent=1)
            (draft / "run.json").write_text(record, encoding="utf-8")

    def load(self, runs_dir: Path, name: Literal["predictions", "weights"]) -> Tensors:
        path = self.path(runs_dir) / f"{name}.safetensors"
        try:
            return load_file(path)
        except (FileNotFoundError, SafetensorError):
            raise _damaged(path) from None


def load_runs(runs_dir: Path) -> list[Run]:
    return [_load_run(path) for path in sorted(runs_dir.glob("*/fold-*/run.json"))]


def _load_run(path: Path) -> Run:
    try:
        record = json.loads(path.read_bytes())
        if (found := record.pop("format")) > FORMAT:
            raise SurgError(
                f"{path} has run format {found}, and this surg reads up to {FORMAT}. Upgrade surg."
            )
        return Run(Model(**record.pop("model")), **record)
    except (ValueError, KeyError, TypeError):
        raise _damaged(path) from None


def _damaged(path: Path) -> SurgError:
    return SurgError(f"{path} is damaged. Delete its folder and run `surg train-heads` again.")


def fingerprints(study: Study, cache: Cache, model: Model) -> dict[str, str]:
    """What `model` would be trained from today. A run whose `inputs` differ is out of date."""
    if study.labels:
        labels, videos = study.labels.fingerprint, list(study.labels.videos)
    elif study.ratings:
        labels, videos = study.ratings.fingerprint, list(study.ratings.targets)
    else:
        labels, videos = "", []
    inputs = {"labels": labels, "videos": digest({v: cache.keys.get(v) for v in videos})}
    if model.backbone and (model.backbone, model.sampler) in cache.listed():
        inputs["features"] = cache.features(model.backbone, model.sampler).fingerprint(videos)
    if model.head == "auto" and cache.listed("motion"):
        inputs["motion"] = cache.output("motion").fingerprint(videos)
    return inputs
