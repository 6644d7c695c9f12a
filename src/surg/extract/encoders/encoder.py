"""The record that describes an encoder, and loads it on request."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from surg.errors import SurgError
from surg.extract.encoders import checkpoint as checkpoints
from surg.extract.encoders.checkpoint import Checkpoint, Layout
from surg.extract.hub import Repo
from surg.study.settings.encoders import Normalisation

if TYPE_CHECKING:
    from torch import nn

    from surg.extract.encoders.network import Network

Json = dict[str, Any]
VERSION = 1  # in the cache key: raise it when an adapter computes something else
LOADERS = {"transformers": "transformers_models", "timm": "timm_models", "open_clip": "clip"}


class Vision(Protocol):
    """uint8 (n, 224, 224, 3) -> float32 (n, D), or clips (n, 16, 224, 224, 3) -> (n, steps, D)."""

    batch_size: int

    def __call__(self, pixels: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Encoder:
    name: str
    kind: Literal["image", "video", "text"]
    library: str
    # Built when the checkpoint has no config, or whatever it says if there is no `family`.
    architecture: str | None
    source: "Repo | Path | nn.Module"
    pooling: str
    normalisation: Normalisation | None = None  # None: the checkpoint's own
    family: str | None = None  # a built-in backbone's config must name an architecture like this
    safe_in: tuple[str, ...] = ()  # reduced precisions in which these very weights were measured
    # The rest is as in surg.toml.
    file: str | None = None
    options: Json = field(default_factory=dict)
    prefix: str = ""
    ignore: tuple[str, ...] = ()
    precision: str | None = None

    @property
    def has_text(self) -> bool:
        return self.library == "open_clip"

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
        if isinstance(self.source, Repo):
            settings |= {"hub": self.source.id, "revision": self.source.revision, "file": self.file}
        elif isinstance(self.source, Path):
            # What a trained encoder has seen stays with its features, to keep test videos honest.
            training = self.checkpoint().weights[0].with_name("training.json")
            if training.is_file():
                settings["training"] = checkpoints.read_json(training)
        return settings

    def choose(self, device: str, exact: bool) -> Json:
        """What this machine picks by itself, for whoever adds to the same features later."""
        from surg.extract.encoders.running import quickest_precision

        reduced = self.precision or quickest_precision(device, self.safe_in)
        machine = {"precision": "float32" if exact else reduced}
        if isinstance(self.source, Repo):
            machine["revision"] = self.source.commit(self.file or self.layout.config)
        return machine

    def checkpoint(self, revision: str | None = None) -> Checkpoint:
        """The model's files, downloaded if need be."""
        if isinstance(self.source, Repo):
            repo = replace(self.source, revision=revision) if revision else self.source
            return checkpoints.on_hub(repo, self.layout, self.file)
        assert isinstance(self.source, Path), "a module has no files"
        return checkpoints.on_disk(self.source, self.layout, self.file)

    def network(self, revision: str | None = None) -> "Network":
        """The float32 torch module from uint8 pixels to features, in eval mode on the CPU."""
        if not isinstance(self.source, Repo | Path):
            from surg.extract.encoders.network import wrap_module

            return wrap_module(self, self.source)
        with self.loading(revision) as checkpoint:
            return self._loader(checkpoint).load_network(self, checkpoint).eval()

    def load_vision(self, device: str, machine: Json) -> Vision:
        from surg.extract.encoders.running import Runner

        return Runner(self, self.network(machine.get("revision")), device, machine["precision"])

    def load_text(self, device: str, machine: Json) -> Callable[[Sequence[str]], np.ndarray]:
        """A function from n texts to float32 (n, D)."""
        from surg.extract.encoders.running import text_runner

        with self.loading(machine.get("revision")) as checkpoint:
            model, embed = self._loader(checkpoint).load_text(self, checkpoint)
        return text_runner(self, model.to(device).eval(), embed, device)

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

    def _loader(self, checkpoint: Checkpoint) -> Any:
        library = self.library
        if self.family and not self.has_text and checkpoint.config:
            # ResNet and DINO are published both for timm and for transformers.
            library = "timm" if "architecture" in checkpoint.config else "transformers"
            found = checkpoint.config.get("architecture") or checkpoint.config.get("model_type")
            if self.family not in str(found):
                raise SurgError(
                    f"{checkpoint.title} holds a '{found}' model, not {self.family}. Name the "
                    "matching --backbone, or describe it under [encoders.NAME] in surg.toml."
                )
        return import_module(f"{__package__}.{LOADERS[library]}")


def brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
