"""The adapter for open_clip: both towers, for extraction and for fine-tuning."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import open_clip
from open_clip.layers import QuickGELU
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor, nn

from surg.errors import SurgError
from surg.extract.encoders.checkpoint import OPEN_CLIP, Checkpoint
from surg.extract.encoders.encoder import Encoder, Json
from surg.extract.encoders.network import Prepare, VisionNetwork
from surg.extract.encoders.weights import Tensors, Uninitialised, load_strictly, read_tensors
from surg.files import new_file, write_json
from surg.progress import log
from surg.study.settings.encoders import NORMALISATIONS, Normalisation

# Weights do not say which activation they were trained with. OpenAI's are told by the signs of
# the first 128 values of their text projection, which half precision and fine-tuning leave alone.
OPENAI_SIGNS = {
    "ViT-L-14-quickgelu": 0xEDAD56D3E1DA8EFCEBD18B7D1FF55E92,
    "ViT-B-16-quickgelu": 0xB0F7C7825A2D13B70890E329B7162BD2,
    "ViT-B-32-quickgelu": 0xED51496E84374F0669C09089A937A862,
}
SIGN_BITS = 128
SIGNS_MAY_DIFFER = 24  # unrelated weights come this close once in 10^12


@dataclass(frozen=True)
class Clip:
    model: Any
    prepare: Prepare
    config: Json  # as in open_clip_config.json
    open_clip_name: str

    @cached_property
    def _tokenizer(self) -> Callable[[list[str]], Tensor]:
        return open_clip.get_tokenizer(self.open_clip_name, self.model.context_length)

    def tokenize(self, texts: Sequence[str]) -> Tensor:
        tokens = self._tokenizer(list(texts))
        padding = self._tokenizer([""])[0, -1]
        for text, last in zip(texts, tokens[:, -1], strict=True):
            if last != padding:
                log.warning("CLIP reads %d tokens, and cuts off %r...", tokens.shape[1], text[:40])
        return tokens

    def save(self, folder: Path) -> None:
        """Write the model as it is now, in open_clip's layout."""
        tensors = {name: t.cpu().contiguous() for name, t in self.model.state_dict().items()}
        with new_file(folder / OPEN_CLIP.weights[0]) as draft:
            try:
                save_file(tensors, draft)
            except SafetensorError as error:  # how it reports a full disk
                raise OSError(f"Weights cannot be written in {folder.parent}: {error}") from None
        write_json(folder / OPEN_CLIP.config, self.config)


def load_clip(encoder: Encoder, revision: str | None = None) -> Clip:
    """The whole model in float32 and eval mode, on the CPU."""
    if not encoder.has_text:
        raise SurgError(f"'{encoder.name}' is not a CLIP model. Use clip, or an open_clip encoder.")
    with encoder.loading(revision) as checkpoint:
        return _load(encoder, checkpoint)


def build_network(encoder: Encoder, checkpoint: Checkpoint) -> VisionNetwork:
    clip = _load(encoder, checkpoint)
    for layer in clip.model.visual.modules():
        if isinstance(layer, QuickGELU):
            layer.forward = _quick_gelu_in_place
    return VisionNetwork(clip.model.visual, clip.prepare)


def _quick_gelu_in_place(x: Tensor) -> Tensor:
    """x * sigmoid(1.702 x), without three new copies of the network's widest tensor."""
    return nn.functional.silu(x.mul_(1.702), inplace=True).div_(1.702)


def build_text_model(
    encoder: Encoder, checkpoint: Checkpoint
) -> tuple[nn.Module, Callable[[Sequence[str], str], Tensor]]:
    clip = _load(encoder, checkpoint)
    del clip.model.visual
    return clip.model, lambda texts, device: clip.model.encode_text(clip.tokenize(texts).to(device))


def _load(encoder: Encoder, checkpoint: Checkpoint) -> Clip:
    tensors = read_tensors(encoder, checkpoint)
    openai = _openai_architecture(tensors)
    name = _name(encoder, checkpoint, openai)
    model_config = open_clip.get_model_config(name)
    if model_config is None:
        raise SurgError(
            f"open_clip has no architecture '{name}'. Set `architecture` under "
            f"[encoders.{encoder.name}] to one of open_clip.list_models()."
        )
    model_config |= encoder.options
    _require_activation(checkpoint, model_config, is_openai=bool(openai))
    logger = logging.getLogger("open_clip.factory")
    logger.addFilter(_drop_record)  # it warns that the model has no weights yet
    try:
        with Uninitialised():
            model = open_clip.create_model(
                name, load_weights=False, pretrained_text=False, **encoder.options
            )
    finally:
        logger.removeFilter(_drop_record)
    for size in ("input_resolution", "context_length", "vocab_size"):  # in OpenAI's own files
        tensors.pop(size, None)
    load_strictly(model, tensors, checkpoint)
    published = checkpoint.config.get("preprocess_cfg", {})
    normalisation = encoder.normalisation or Normalisation.model_validate(
        {key: published.get(key, default) for key, default in NORMALISATIONS["clip"].items()}
    )
    config = {"model_cfg": model_config, "preprocess_cfg": published | normalisation.model_dump()}
    return Clip(model.eval(), Prepare(normalisation, model.visual.image_size), config, name)


def _drop_record(record: logging.LogRecord) -> bool:
    return False


def _name(encoder: Encoder, checkpoint: Checkpoint, openai: str | None) -> str:
    if encoder.architecture:
        return encoder.architecture
    if checkpoint.config_file:
        return f"local-dir:{checkpoint.config_file.parent}"
    if openai:
        return openai
    raise SurgError(
        f"{checkpoint.title} has no {OPEN_CLIP.config}, so its architecture and activation are "
        "unknown. CLIP weights must be in open_clip's layout: add that file, or name the "
        "architecture under [encoders.NAME] in surg.toml."
    )


def _require_activation(checkpoint: Checkpoint, model_config: Json, is_openai: bool) -> None:
    quick = bool(model_config.get("quick_gelu"))
    published = checkpoint.config.get("model_cfg", model_config).get("quick_gelu")
    trained_quick = is_openai or bool(published)
    if quick != trained_quick:
        remedy = "an architecture whose name ends in -quickgelu" if trained_quick else "one without"
        raise SurgError(
            f"{checkpoint.title} was trained {'with' if trained_quick else 'without'} QuickGELU, "
            f"and would run {'with' if quick else 'without'} it. Choose {remedy}, or set "
            f'"quick_gelu": {str(trained_quick).lower()} in {OPEN_CLIP.config}.'
        )


def _openai_architecture(tensors: Tensors) -> str | None:
    if "text_projection" not in tensors:
        return None
    positive = (tensors["text_projection"].flatten()[:SIGN_BITS] > 0).tolist()
    signs = sum(bit << place for place, bit in enumerate(positive))
    for architecture, openai_signs in OPENAI_SIGNS.items():
        if (signs ^ openai_signs).bit_count() <= SIGNS_MAY_DIFFER:
            return architecture
    return None
