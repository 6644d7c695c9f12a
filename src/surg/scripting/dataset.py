"""Cached features with their ratings or labels, as a torch Dataset."""

import numpy as np
import torch
from torch.utils.data import TensorDataset

from surg.errors import SurgError, raise_errors, require_known
from surg.heads.workflow.frames import FrameTable
from surg.runs.exposure import leak, seen_by
from surg.runs.store import RunStore
from surg.scripting.rows import Rows, kind_of, rows_of
from surg.study.model import Kind
from surg.train.feature_sets import SAMPLERS_FOR
from surg.train.skill import skill_material
from surg.train.workflow import workflow_material


class FeatureDataset(TensorDataset):
    """Its items are (features, targets). The same are at hand as arrays: see `Rows`.

    They are held in memory, which a DataLoader's workers share.
    """

    def __init__(self, features: np.ndarray, rows: Rows) -> None:
        super().__init__(torch.from_numpy(features), torch.from_numpy(rows.targets))
        self.names, self.videos, self.times = rows.names, rows.videos, rows.times

    @property
    def features(self) -> np.ndarray:
        return self.tensors[0].numpy()

    @property
    def targets(self) -> np.ndarray:
        return self.tensors[1].numpy()


def dataset_of(
    store: RunStore,
    backbone: str,
    sampler: str | None,
    task: str | None,
    split_name: str | None,
    number: int,
    part: str,
) -> FeatureDataset:
    """See `OpenStudy.dataset`."""
    study, cache = store.study, store.cache
    raise_errors(study.problems)
    kind, sampler = _features_for(store, backbone, sampler, task)
    split = store.split(kind, split_name)
    fold = split.fold(number)
    if not (videos := fold.parts()[part]):
        raise SurgError(f"Fold {number} of the {split.name} split has no {part} video.")
    rows, kept, _ = rows_of(store, kind, videos, task)

    if kind == "skill":
        inputs = skill_material(store, backbone, sampler).inputs
        features = inputs.of(videos).declaring(["features"]).tokens
    else:
        assert study.labels
        seen = seen_by(cache, backbone, sampler)
        if seen and (why := leak(study.labels, cache, fold, seen)):
            raise SurgError(
                f"'{backbone}' cannot serve fold {number} of the {split.name} split, because "
                f"that encoder was {why}"
            )
        inputs = workflow_material(cache, FrameTable(study.labels), backbone, sampler).inputs
        features = inputs.of(videos).declaring(["features"]).frames(kept)
    by_token = next(iter(cache.features(backbone, sampler).entries.values())).shape("features")[1:]
    return FeatureDataset(features.reshape(*features.shape[:-1], *by_token), rows)


def _features_for(
    store: RunStore, backbone: str, sampler: str | None, task: str | None
) -> tuple[Kind, str | None]:
    """The question that the backbone's features serve, and their sampler. Ratings come first."""
    asked = kind_of(store.study, task)
    cached = store.cache.listed()
    if not cached:
        raise SurgError(f"{store.cache.path} holds no features yet. Run `surg extract` first.")
    require_known("cached backbone", [backbone], dict(cached))
    for kind in [asked] if asked else store.study.kinds:
        samplers = [own for own in SAMPLERS_FOR[kind] if (backbone, own) in cached]
        if len(found := [own for own in samplers if sampler in (None, own)]) > 1:
            raise SurgError(f"'{backbone}' is cached for {found}. Name one of them as `sampler`.")
        if found:
            return kind, found[0]
    samplers = [str(own) for name, own in cached if name == backbone]
    raise SurgError(
        f"'{backbone}' is cached for {samplers}, which does not suit that task or sampler. "
        "Run `surg extract` with another --sampler."
    )
