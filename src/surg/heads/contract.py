"""What it takes to be a head, for skill and workflow alike. `registry.py` lists those there are."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

import numpy as np

from surg.device import resolve_device
from surg.heads.inputs import Inputs
from surg.runs.exposure import Exposure
from surg.runs.fingerprints import TRUTH
from surg.runs.run import Details, Model, Tensors
from surg.study.model import HELD_OUT, Fold, Kind, Labels
from surg.study.settings import Settings
from surg.study.settings.base import SettingsTable

if TYPE_CHECKING:
    from surg.heads.skill.levels import Readings
    from surg.loop.processes import Processes

SETTINGS = ("video", "comments")
LABEL_SET_UPS = ("partial", "single")
CHECKPOINTS: dict[str, Literal["highest", "lowest"]] = {
    "map": "highest",
    "partial-loss": "lowest",
    "single-loss": "lowest",
}


class Rows(Protocol):
    """The right answers: a row for each rated video, or for each labelled frame."""

    def rows(self, videos: Iterable[str]) -> np.ndarray: ...


@dataclass(frozen=True)
class Loss:
    name: str
    # Workflow: (logits, `Targets`) to a scalar. Skill: (predicted, rated) to a scalar.
    function: Callable[..., Any]
    version: str = "1"  # rises whenever it would give other values
    masks: bool = False  # other tasks' labels are left out, in validation too
    mean: bool = False  # a step descends the mean over frames, and validation adds the tasks' means


@dataclass(frozen=True)
class Hardware:
    """Where training runs. It is resolved on first use, as that imports torch."""

    device: str = "auto"
    joined: Processes | None = None  # under torchrun

    @property
    def leads(self) -> bool:
        return self.joined is None or self.joined.leads

    @cached_property
    def processes(self) -> Processes:
        import torch

        from surg.loop.processes import Processes

        return self.joined or Processes(torch.device(resolve_device(self.device)))


@dataclass(frozen=True)
class Storage:
    """For a head that trains an encoder, which is too large and too slow to live in its run."""

    runs_dir: Path
    key: str  # names all that decides the result
    unfinished: Path  # keeps the state until the runs are saved
    seen: Exposure  # by the encoder, once it is trained


@dataclass(frozen=True)
class Job[Truth: Rows]:
    """One training. A head may read the truth of the training and validation rows alone."""

    model: Model
    fold: Fold
    seed: int
    recipe: Any  # the head's table of settings, or None
    inputs: Inputs
    truth: Truth
    hardware: Hardware = field(default_factory=Hardware)
    loss: Loss | None = None
    checkpoints: tuple[str, ...] = ()  # the criteria by which to keep epochs, if there is a choice
    storage: Storage | None = None

    @property
    def title(self) -> str:
        return f"{self.model.title}, fold {self.fold.number}, seed {self.seed}"

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """By part."""
        return {part: self.truth.rows(videos) for part, videos in self.fold.parts().items()}

    def held_out(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        """`Fitted.scores`, from the scores of every row."""
        return {part: scores[self.rows[part]] for part in HELD_OUT}


@dataclass(frozen=True)
class Fitted:
    """What a training gives."""

    scores: Mapping[str, np.ndarray]  # of the rows of "val" and "test"; logits in a workflow study
    weights: Tensors = field(default_factory=dict)
    epochs: int | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value per epoch
    details: Details = field(default_factory=Details)


@dataclass(frozen=True)
class Learned:
    """What a training left, as `Head.apply` gets it back."""

    weights: Tensors
    recipe: Mapping[str, Any] = field(default_factory=dict)
    details: Details = field(default_factory=Details)
    version: str = "1"  # of the head that trained it


@dataclass(frozen=True)
class Head:
    in_words: ClassVar[str] = "a head from `surg.head_from_module`"  # for an error

    name: str
    kind: Kind
    reads: tuple[str, ...]  # of `Inputs`. They key its runs, and it is refused any other
    # Trains jobs that differ only in fold and seed, and yields a result for each job and
    # checkpoint, in order. A result may not depend on which other jobs were given.
    fit: Callable[[Sequence[Job[Any]]], Iterable[Fitted]]
    # Scores all rows of the inputs, as `fit` scored the held-out ones. None: it has no weights.
    apply: Callable[[Learned, Inputs], np.ndarray] | None = None
    # A skill head that can use a trainee's rated attempts has `Levels` among its weights, and gives
    # the readings that those take.
    read: Callable[[Learned, Inputs], Readings] | None = None
    version: str = "1"  # rises whenever the same recipe and seed would give other results
    recipe: Callable[[Settings], SettingsTable] | None = None
    # Where some of its models follow another recipe than that table.
    recipe_for: Callable[[Model, SettingsTable], SettingsTable] | None = None
    summary: str = ""  # for the report's glossary

    baseline: bool = False  # trained beside whatever was asked for, for models to beat
    guess: str = ""  # a baseline's, as in "... is off by 0.8 points"
    needs_history: bool = False  # a baseline for the splits that test a trainee's later attempts
    trains_by_default: bool = False
    suits: Callable[[Labels], bool] | None = None  # the labels on which it does, if not all
    predicts_by_default: bool = False  # a skill head that does is also fitted on all rated videos
    validates: bool = True  # chooses something on validation videos, so never learns from them
    untrained: bool = False  # has no seed, loss or epochs

    loss: str | None = None  # its default, where it has a named one
    takes_loss: bool = False  # False: its loss is part of the method
    labels: str = "partial"  # a workflow head's default, as is the checkpoint
    checkpoint: str = "map"
    encoder: str | None = None  # the backbone that a head on pixels starts from
    source: Callable[..., Any] | None = None  # a user's code, whose digest serves as its version

    @property
    def end_to_end(self) -> bool:
        return "pixels" in self.reads

    @property
    def settings(self) -> tuple[str, ...]:
        """A skill head that can read comments is trained with them and without."""
        if "comments" not in self.reads:
            return ("video",)
        return ("comments",) if self.reads == ("comments",) else SETTINGS

    def reads_in(self, setting: str | None) -> tuple[str, ...]:
        """All that a run in that setting depends on."""
        inputs = [name for name in self.reads if name != "comments" or setting == "comments"]
        return (TRUTH[self.kind], *inputs)


def late(name: str) -> Callable[..., Any]:
    """The function "module:function" of `surg.heads`, imported when it is called.

    Listing the heads then loads no model library.
    """

    def call(*arguments: Any) -> Any:
        return resolve_name(f"surg.heads.{name}")(*arguments)

    return call


def one_by_one(
    fit: Callable[[Job[Any]], Iterable[Fitted]],
) -> Callable[[Sequence[Job[Any]]], Iterator[Fitted]]:
    """A `Head.fit` from a function that trains a single job."""

    def fit_each(jobs: Sequence[Job[Any]]) -> Iterator[Fitted]:
        for job in jobs:
            yield from fit(job)

    return fit_each
