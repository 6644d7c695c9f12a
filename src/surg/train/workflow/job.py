"""What a workflow head is given, what it gives back, and the record that registers it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from surg.cache import Cache
from surg.study.model import PARTS, Fold, Labels, Study, Task
from surg.study.settings import Settings
from surg.study.settings.base import SettingsTable
from surg.train.runs import Model
from surg.train.workflow.exposure import Exposure
from surg.train.workflow.frames import FrameTable, Source, single_positive

if TYPE_CHECKING:
    from surg.loop.processes import Processes


@dataclass(frozen=True)
class Head:
    """Functions are named as "module:function", so that listing heads imports none of them."""

    train: str  # (Job) -> Iterable[Trained], one for each of the job's checkpoints
    # "prompts" means cached features with the embeddings of their prompts.
    needs: Literal["nothing", "features", "prompts", "pixels"]
    recipe: Callable[[Settings], SettingsTable] | None = None  # None: nothing is trained
    loss: str | None = None  # the default
    own_loss: bool = False  # the loss is part of the method, and --loss leaves it alone
    labels: str = "partial"  # a default, as is the checkpoint
    checkpoint: str = "map"
    by_default: bool = False
    backbone: str | None = None  # the encoder that a head on pixels starts from
    # (saved weights, one surgery's features in time order) -> logits. None: it cannot predict.
    # A head whose runs have a `time_step` among their details also gets the frames' times.
    apply: str | None = "surg.train.workflow.readout:apply"


@dataclass(frozen=True)
class Job:
    """One model to train, on one fold and with one seed."""

    study: Study
    cache: Cache
    table: FrameTable
    source: Source  # serves what the head needs
    model: Model
    fold: Fold
    seed: int
    recipe: Any
    checkpoints: tuple[str, ...]
    meet: Callable[[], "Processes"]
    key: str  # names all that decides the result
    weights: str | None  # `--weights`, for a head on pixels
    seen: Exposure  # by the encoder, before this job
    task: Task | None = None  # see `for_task`

    def for_task(self, task: Task) -> "Job":
        """The same job for a model of one task, with that task's frames and labels alone."""
        key = f"{self.key}-{self.labels.tasks.index(task) + 1}"
        return replace(self, table=self.table.of_task(task), key=key, task=task)

    @property
    def labels(self) -> Labels:
        return self.table.labels

    @property
    def title(self) -> str:
        words = [self.model.head, self.model.backbone, self.model.loss, self.model.labels]
        task = f", {self.task.name}" if self.task else ""
        return f"{' '.join(filter(None, words))}{task}, fold {self.fold.number}, seed {self.seed}"

    @property
    def unfinished(self) -> Path:
        """Where a long training keeps its state, until its runs are saved."""
        whole, _, task = self.key.partition("-")
        return self.study.runs_dir / "unfinished" / f"{self.model.head}-{whole}" / task

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        rows = {part: self.table.rows(getattr(self.fold, part)) for part in PARTS}
        if self.task:
            return {part: own[self.table.observed[own, 0]] for part, own in rows.items()}
        return rows

    @cached_property
    def single(self) -> np.ndarray:
        return single_positive(self.table.positive, self.seed)

    @property
    def given(self) -> np.ndarray:
        """The positives that the model may learn from, for every row of the table."""
        return self.single if self.model.labels == "single" else self.table.positive

    @property
    def dropped_positives(self) -> float:
        """The share of the training frames' positives that single-positive labels lose."""
        rows = self.rows["train"]
        positives = self.table.positive[rows].sum()
        return float((positives - self.single[rows].sum()) / max(1, positives))

    def prompts(self) -> np.ndarray:
        assert self.model.backbone
        return self.cache.texts(self.model.backbone, self.labels.prompts)

    def prevalence_logits(self) -> np.ndarray:
        """How common each label is on the training frames of its own task."""
        rows = self.rows["train"]
        positives, frames = self.given[rows].sum(0), self.table.observed[rows].sum(0)
        return np.log((positives + 0.5) / (frames - positives + 0.5)).astype(np.float32)


@dataclass(frozen=True)
class Trained:
    scores: Mapping[str, np.ndarray]  # logits of the rows of "val" and "test"
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    checkpoint: str | None = None
    epochs: int | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


HELD_OUT = PARTS[1:]
