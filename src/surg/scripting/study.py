"""The study that `surg.open_study` gives."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from surg.arguments import checked
from surg.errors import require_known
from surg.runs.splits import split_of_ratings
from surg.runs.store import RunStore
from surg.scripting.cache import StudyCache
from surg.scripting.predictions import RunPredictions, predictions_of
from surg.scripting.rows import kind_of
from surg.study.model import HELD_OUT, PARTS, Fold, Study
from surg.workspace import load_study

if TYPE_CHECKING:
    from surg.scripting.dataset import FeatureDataset


class OpenStudy(Study):
    """A study with its folds, features and runs. Each method reads them as they are then.

    A `task` is "skill" or a task of the labels.
    """

    @property
    def cache(self) -> StudyCache:
        return StudyCache(self.cache_dir, self.videos.values(), self.views)

    @checked
    def folds(self, split: str | None = None, *, task: str | None = None) -> list[Fold]:
        """The folds that `train_heads` uses, each with the ids of its `train`, `val` and `test`.

        They hold the rated videos if there are any, unless `task` is one of the labels'.
        """
        store, kind = RunStore(self.root), kind_of(self, task) or self.kind
        if kind == "skill" and not store.fingerprints.durations:  # nothing is extracted yet
            rated = self.videos_for(kind)
            return list(split_of_ratings(self, store.cache, split, rated, (), save=False).folds)
        return list(store.split(kind, split).folds)

    @checked
    def dataset(
        self,
        backbone: str,
        part: str = "train",
        *,
        split: str | None = None,
        fold: int = 1,
        task: str | None = None,
        sampler: str | None = None,
    ) -> FeatureDataset:
        """A torch Dataset of (features, targets), for each rated video or each labelled frame."""
        from surg.scripting.dataset import dataset_of  # imports torch

        require_known("part", [part], PARTS)
        return dataset_of(RunStore(self.root), backbone, sampler, task, split, fold, part)

    @checked
    def predictions(
        self, *names: str, part: str = "test", task: str | None = None, seed: int | None = None
    ) -> RunPredictions:
        """One model's saved predictions, fold after fold, for one seed: by default its first.

        The `names` single the model out, as in `predictions("linear", "dinov2", "louo")`.
        """
        require_known("held-out part", [part], HELD_OUT)
        return predictions_of(RunStore(self.root), names, part, task, seed)


def open_study(folder: str | Path = ".") -> OpenStudy:
    """Read a study's settings, videos, ratings and labels. Faults in them go in its `problems`."""
    study, _ = load_study(folder)
    return OpenStudy(**{field.name: getattr(study, field.name) for field in fields(study)})
