"""Finds a model's files in a folder, beside a weights file or on the hub."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from surg.errors import SurgError
from surg.extract.hub import Repo

SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".torch")
TRAINING_RECORD = "training.json"  # beside the weights: the videos that they have learned from


@dataclass(frozen=True)
class Layout:
    """The names that a library gives its files. Of the weights, the first that exists is used."""

    config: str
    weights: tuple[str, ...]
    others: tuple[str, ...] = ()


STANDARD = Layout(
    "config.json",
    (
        "model.safetensors",
        "pytorch_model.bin",
        "model.safetensors.index.json",
        "pytorch_model.bin.index.json",
    ),
)
WITH_TOKENIZER = Layout(STANDARD.config, STANDARD.weights, ("tokenizer.json",))
OPEN_CLIP = Layout(
    "open_clip_config.json", ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
)


@dataclass(frozen=True)
class Checkpoint:
    title: str  # for messages
    weights: tuple[Path, ...]
    config_file: Path | None
    others: tuple[Path, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        config = [self.config_file] if self.config_file else []
        return (*self.weights, *config, *self.others)

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_json(self.config_file) if self.config_file else {}


def on_disk(path: Path, layout: Layout, file: str | None) -> Checkpoint:
    def existing(wanted: Path) -> Path:
        if not wanted.is_file():
            raise SurgError(f"{wanted} is missing. Check the name, or copy the whole checkpoint.")
        return wanted

    weights = path
    if path.is_dir():
        weights = existing(path / file) if file else _weights_in(path, layout)
    folder, config = weights.parent, weights.with_name(layout.config)
    return Checkpoint(
        str(path),
        _shards(weights, lambda name: existing(folder / name)),
        config if config.is_file() else None,
        tuple(existing(folder / name) for name in layout.others),
    )


def on_hub(repo: Repo, layout: Layout, file: str | None) -> Checkpoint:
    """A model whose `file` has to be named follows no layout, and so has no config."""
    config = None if file else repo.fetch(layout.config)
    candidates = [file] if file else layout.weights
    weights = _shards(repo.fetch(*candidates), repo.fetch)
    return Checkpoint(repo.id, weights, config, tuple(map(repo.fetch, layout.others)))


def _weights_in(folder: Path, layout: Layout) -> Path:
    for name in layout.weights:
        if (folder / name).is_file():
            return folder / name
    files = [path for path in sorted(folder.glob("[!.]*")) if path.is_file()]
    found = [path for path in files if path.suffix in SUFFIXES]
    if not found:
        raise SurgError(
            f"{folder} holds no weights. Give the folder that holds {layout.weights[0]} and "
            f"{layout.config}."
        )
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise SurgError(f"{folder} holds several weights ({names}). Give the file that you mean.")
    return found[0]


def _shards(weights: Path, find: Callable[[str], Path]) -> tuple[Path, ...]:
    if not weights.name.endswith(".index.json"):
        return (weights,)
    shards = set(read_json(weights).get("weight_map", {}).values())
    if not shards:
        raise SurgError(f"{weights} lists no weights. Copy or download the checkpoint again.")
    return tuple(map(find, sorted(shards)))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise SurgError(f"{path} cannot be read as JSON ({error}). Copy it again.") from None
