"""From an `Encoder` to a model that runs. Each function imports torch only when it is called."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Protocol

import numpy as np

from surg.errors import SurgError
from surg.extract.encoders.checkpoint import Checkpoint
from surg.extract.encoders.encoder import Encoder, Json
from surg.extract.hub import Repo

if TYPE_CHECKING:
    from surg.extract.encoders.network import VisionNetwork

WORTH_CONVERTING = 20_000_000  # bytes of weights; a smaller network is done before it is converted
ADAPTER_MODULES = {
    "transformers": "transformers_models",
    "timm": "timm_models",
    "open_clip": "clip",
}


class Vision(Protocol):
    """uint8 (n, 224, 224, 3) -> float32 (n, D), or clips (n, 16, 224, 224, 3) -> (n, steps, D)."""

    batch_size: int

    def __call__(self, pixels: np.ndarray) -> np.ndarray: ...


def machine_choices(encoder: Encoder, exact: bool = False) -> Json:
    """What is settled before any frame is seen, for whoever adds to the same features later."""
    machine = {"precision": "float32" if exact else encoder.precision or "float32"}
    if isinstance(encoder.source, Repo):
        machine["revision"] = encoder.source.commit(encoder.file or encoder.layout.config)
    return machine


def load_network(encoder: Encoder, revision: str | None = None) -> VisionNetwork:
    """The float32 torch module from uint8 pixels to features, in eval mode on the CPU."""
    if not isinstance(encoder.source, Repo | Path):
        from surg.extract.encoders.network import wrap_module

        return wrap_module(encoder, encoder.source)
    with encoder.loading(revision) as checkpoint:
        network = _adapter(encoder, checkpoint).build_network(encoder, checkpoint).eval()
    if encoder.tap:
        from surg.extract.encoders.layers import tapped

        network.features = tapped(encoder, network.model, encoder.tap)
    return network


def is_worth_converting(encoder: Encoder, revision: str | None) -> bool:
    if not isinstance(encoder.source, Repo | Path):
        return False
    weights = encoder.checkpoint(revision).weights
    return sum(path.stat().st_size for path in weights) >= WORTH_CONVERTING


def load_vision(encoder: Encoder, device: str, machine: Json) -> Vision:
    revision = machine.get("revision")
    network = cache(partial(load_network, encoder, revision))
    if device == "cpu" and is_worth_converting(encoder, revision):
        from surg.extract.encoders.converted import ConvertedVision, converted

        if model := converted(encoder, encoder.checkpoint(revision), network):
            return ConvertedVision(encoder, model, machine["precision"])
    from surg.extract.encoders.running import VisionRunner

    return VisionRunner(encoder, network(), device, machine["precision"])


def load_text(
    encoder: Encoder, device: str, machine: Json
) -> Callable[[Sequence[str]], np.ndarray]:
    """A function from n texts to float32 (n, D)."""
    from surg.extract.encoders.running import text_runner

    with encoder.loading(machine.get("revision")) as checkpoint:
        model, embed = _adapter(encoder, checkpoint).build_text_model(encoder, checkpoint)
    return text_runner(encoder, model.eval(), embed, device)


def _adapter(encoder: Encoder, checkpoint: Checkpoint) -> ModuleType:
    library = encoder.library
    if encoder.family and not encoder.has_text and checkpoint.config:
        # ResNet and DINO are published both for timm and for transformers.
        library = "timm" if "architecture" in checkpoint.config else "transformers"
        found = checkpoint.config.get("architecture") or checkpoint.config.get("model_type")
        if encoder.family not in str(found):
            raise SurgError(
                f"{checkpoint.title} holds a '{found}' model, not {encoder.family}. Name the "
                "matching --backbone, or describe it under [encoders.NAME] in surg.toml."
            )
    return import_module(f"{__package__}.{ADAPTER_MODULES[library]}")
