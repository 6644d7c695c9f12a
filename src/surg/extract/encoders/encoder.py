"""The record that describes an encoder: its key in the cache, and where its files are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from surg.errors import SurgError
from surg.extract.encoders import checkpoint as checkpoints
from surg.extract.encoders.checkpoint import Checkpoint, Layout
from surg.extract.hub import Repo
from surg.study.settings.encoders import Normalisation, Tap

if TYPE_CHECKING:
    from torch import nn

Json = dict[str, Any]
VERSION = 1  # in the cache key: raise it when an adapter computes something else


@dataclass(frozen=True)
class Encoder:
    in_words: ClassVar[str] = "an encoder from `surg.encoder_from_module`"  # for an error

    name: str
    kind: Literal["image", "video", "text"]
    library: str
    # Built when the checkpoint has no config, or whatever it says if there is no `family`.
    architecture: str | None
    source: Repo | Path | nn.Module
    pooling: str
    normalisation: Normalisation | None = None  # None: the checkpoint's own
    family: str | None = None  # a built-in backbone's config must name an architecture like this
    # The rest is as in surg.toml.
    file: str | None = None
    options: Json = field(default_factory=dict)
    prefix: str = ""
    ignore: tuple[str, ...] = ()
    precision: str | None = None
    tap: Tap | None = None  # None: the model's own output

    @property
    def has_text(self) -> bool:
        return self.library == "open_clip"

    @property
    def axes(self) -> list[str]:
        """Of what the network returns."""
        steps = ["steps"] if self.kind == "video" else []
        patches = ["patches"] if self.tap and self.tap.pooling == "tokens" else []
        return ["n", *steps, *patches, "width"]

    @property
    def layout(self) -> Layout:
        if self.kind == "text":
            return checkpoints.WITH_TOKENIZER
        return checkpoints.OPEN_CLIP if self.has_text else checkpoints.STANDARD

    @property
    def files(self) -> tuple[Path, ...]:
        """Local weights and their config. Their content belongs in the key beside `settings`."""
        return self.checkpoint().files if isinstance(self.source, Path) else ()

    def settings(self) -> Json:
        """All else that decides the features."""
        settings = {
            "version": VERSION,
            "kind": self.kind,
            "library": self.library,
            "architecture": self.architecture,
            "pooling": self.pooling,
            "normalisation": self.normalisation and self.normalisation.model_dump(mode="json"),
            "options": self.options,
            "prefix": self.prefix,
            "ignore": list(self.ignore),
            "precision": self.precision,
        }
        if self.tap:
            settings["pooling"] = self.tap.model_dump(exclude_none=True)
        if isinstance(self.source, Repo):
            settings |= {"hub": self.source.id, "revision": self.source.revision, "file": self.file}
        elif isinstance(self.source, Path):
            # What a trained encoder has seen stays with its features, to keep test videos honest.
            training = self.checkpoint().weights[0].with_name(checkpoints.TRAINING_RECORD)
            if training.is_file():
                settings["training"] = checkpoints.read_json(training)
        return settings

    def checkpoint(self, revision: str | None = None) -> Checkpoint:
        """The model's files, downloaded if need be."""
        if isinstance(self.source, Repo):
            repo = replace(self.source, revision=revision) if revision else self.source
            return checkpoints.on_hub(repo, self.layout, self.file)
        assert isinstance(self.source, Path), "a module has no files"
        return checkpoints.on_disk(self.source, self.layout, self.file)

    @contextmanager
    def loading(self, revision: str | None = None) -> Iterator[Checkpoint]:
        """Yield the checkpoint, and put the libraries' many complaints about it into one form."""
        checkpoint = self.checkpoint(revision)
        try:
            yield checkpoint
        except SurgError:
            raise
        except Exception as error:
            raise SurgError(
                f"{checkpoint.title} cannot be loaded as '{self.name}' ({brief(error)}). "
                "docs/encoders.md gives the layouts and settings."
            ) from error


def brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def require_finite(encoder: Encoder, features: np.ndarray) -> np.ndarray:
    if not np.isfinite(features).all():
        raise SurgError(
            f"'{encoder.name}' gave values that are not finite, so they were not stored. Try "
            "--exact; if that fails too, its weights are damaged."
        )
    return features
