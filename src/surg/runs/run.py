"""A run: one model trained on one fold with one seed, and all that decided its result."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from surg.files import digest, slug
from surg.study.model import Fold, Kind
from surg.video import LABELLED

Tensors = Mapping[str, np.ndarray]
Variant = tuple[tuple[str, str], ...]  # each setting that `--set` changed, with its value as JSON


@dataclass(frozen=True)
class Model:
    """What makes a row of results. Runs that share it differ only in fold and seed."""

    kind: Kind
    head: str
    split: str
    backbone: str | None = None
    sampler: str | None = None
    setting: str | None = None  # skill: "video" or "comments"
    loss: str | None = None
    labels: str | None = None  # workflow, as is the checkpoint
    checkpoint: str | None = None
    task: str | None = None  # the one that it learned alone, where the labels have several
    variant: Variant = ()

    @property
    def facets(self) -> dict[str, Any]:
        """Its fields as they are stored. An unused `task` or `variant` names nothing."""
        unused = [name for name in ("task", "variant") if not getattr(self, name)]
        return {name: value for name, value in asdict(self).items() if name not in unused}

    @property
    def set(self) -> dict[str, Any]:
        """What `--set` changed, as in {"temporal.learning_rate": 0.001}."""
        return {key: json.loads(value) for key, value in self.variant}

    @property
    def variant_name(self) -> str:
        """As in "temporal.channels=32, temporal.learning_rate=0.001". Empty without `--set`."""
        return ", ".join(f"{key}={_typed(value)}" for key, value in self.set.items())

    @property
    def id(self) -> str:
        return digest(self.facets)[:6]

    @property
    def names(self) -> frozenset[str]:
        """Each word by which a user may mean it, such as its head or `temporal.channels=32`."""
        words = [word for name, word in self.facets.items() if name not in ("kind", "variant")]
        settings = [f"{key}={_typed(value)}" for key, value in self.set.items()]
        return frozenset(filter(None, [self.id, *words, *map(spelt_alike, settings)]))

    @property
    def folder(self) -> str:
        named = self.facets | {"kind": None, "variant": self.variant_name}
        return "-".join([*map(slug, filter(None, named.values())), self.id])

    @property
    def title(self) -> str:
        """For a sentence or a legend, as in `auto (dinov2, ca)`. Usual choices go unsaid."""
        words = [self.backbone, None if self.sampler == LABELLED else self.sampler, self.loss]
        if self.setting == "comments" and self.backbone:
            words.append("with comments")
        if self.labels == "single":
            words.append("single positives")
        if self.checkpoint not in (None, "map"):
            words.append(f"best {self.checkpoint}")
        words += [self.task and f"{self.task} alone", self.variant_name]
        said = ", ".join(filter(None, words))
        return f"{self.head} ({said})" if said else self.head


def variant_of(changes: Mapping[str, Any]) -> Variant:
    return tuple((key, json.dumps(changes[key], sort_keys=True)) for key in sorted(changes))


def spelt_alike(name: str) -> str:
    """A model's name as `Model.names` has it: in a setting, 1e-3 and 0.001 are one value."""
    key, equals, value = name.partition("=")
    with suppress(ValueError):
        value = f"{float(value):.15g}"
    return f"{key}{equals}{value.replace(' ', '')}"


def _typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True)
class Method:
    """How a model is trained, apart from the data."""

    recipe: dict[str, Any]
    code: dict[str, str]  # of the "head" and the "loss": a version, or a digest of a user's code
    overrides: tuple[str, ...] = field(default=(), compare=False)  # recipe keys that an option set


@dataclass(frozen=True)
class Details:
    """What a training says of itself. None is "does not apply"."""

    best_epoch: int | None = None  # the one that was kept, from 1
    averaged: bool | None = None  # were its weights the moving average?
    steps: int | None = None
    precision: str | None = None
    micro_batch: int | None = None
    processes: int | None = None
    left_out: tuple[str, ...] | None = None  # rated videos that had no features
    tasks: tuple[str, ...] | None = None  # those that it learned, if not all
    tasks_apart: bool | None = None  # True if no task has a bearing on another's scores
    alpha: dict[str, float] | None = None  # by task: the penalty that a solved probe chose
    validation_map: dict[str, float] | None = None  # by task
    dropped_positives: float | None = None  # the share that single-positive labels lose
    temporal: bool | None = None  # does a frame's score depend on other frames?
    time_step: float | None = None  # seconds between the frames that it learned from
    rate: float | None = None  # frames a second that it must be given, as it reads no times
    frozen: bool | None = None  # False if the encoder or its prompts were trained too
    encoder: str | None = None  # the folder of the trained encoder, within runs/
    encoder_checksum: str | None = None
    view: dict[str, Any] | None = None  # the crop of the pixels, which may leave the cache
    encoder_state: str | None = None  # in words, where "fine-tuned" would mislead
    variant: str | None = None  # in words, where it departs from the published method
    models: dict[str, Details] | None = None  # by task, where each has a network of its own

    @property
    def end_to_end(self) -> bool:
        return self.frozen is False

    @property
    def encoders(self) -> dict[str, str | None]:
        """The folder and checksum of each encoder that it trained."""
        networks = [self, *(self.models or {}).values()]
        return {net.encoder: net.encoder_checksum for net in networks if net.encoder}


@dataclass(frozen=True)
class Run:
    """The record in run.json. docs/runs.md gives the files beside it."""

    model: Model
    fold: int
    seed: int
    videos: dict[str, tuple[str, ...]]  # by part: train, val, test
    inputs: dict[str, str]  # a fingerprint of each thing that the head reads
    recipe: dict[str, Any]
    code: dict[str, str] = field(default_factory=dict)
    overrides: tuple[str, ...] = ()  # the keys of the recipe that an option set
    epochs: int | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value per epoch
    details: Details = Details()
    checksums: dict[str, str] = field(default_factory=dict)  # by file name

    @property
    def place(self) -> str:
        """Where it belongs, within runs/."""
        return f"{self.model.folder}/fold-{self.fold}-seed-{self.seed}"

    @property
    def parts(self) -> Fold:
        return Fold(self.fold, self.videos["train"], self.videos["val"], self.videos["test"])

    @property
    def method(self) -> Method:
        return Method(self.recipe, self.code, self.overrides)

    @property
    def row_key(self) -> str:
        """Equal for runs that may be averaged into one row."""
        return digest([self.inputs, self.recipe, self.code])

    def same_work(self, other: Run) -> bool:
        return (self.videos, self.row_key) == (other.videos, other.row_key)
