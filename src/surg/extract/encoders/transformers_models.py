"""Adapters for the transformers library: one for each architecture that has a trap."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES
from transformers.utils import logging

from surg.errors import SurgError
from surg.extract.encoders.checkpoint import Checkpoint
from surg.extract.encoders.encoder import Encoder
from surg.extract.encoders.network import Prepare, VisionNetwork, spread
from surg.extract.encoders.records import IMAGENET
from surg.extract.encoders.weights import read_tensors, require_fit
from surg.progress import log
from surg.study.model import NO_COMMENT
from surg.video import CLIP_FRAMES, SIZE


def build_network(encoder: Encoder, checkpoint: Checkpoint) -> VisionNetwork:
    return ADAPTERS.get(encoder.family, _image_model)(encoder, checkpoint)


def _videomae(encoder: Encoder, checkpoint: Checkpoint) -> VisionNetwork:
    # Positions are a formula of the token's number, so any clip length continues them.
    model = load_model(encoder, checkpoint, num_frames=CLIP_FRAMES)
    steps = CLIP_FRAMES // model.config.tubelet_size
    prepare = Prepare(encoder.normalisation, model.config.image_size)
    return VisionNetwork(model, prepare, lambda x: _over_space(model(x).last_hidden_state, steps))


def _vivit(encoder: Encoder, checkpoint: Checkpoint) -> VisionNetwork:
    model = load_model(encoder, checkpoint)
    tubelet, native = model.config.tubelet_size[0], model.config.num_frames
    steps = CLIP_FRAMES // tubelet
    if native != CLIP_FRAMES:
        log.info("%s is made for %d frames: averaging its positions in time", encoder.name, native)
    table = model.embeddings.position_embeddings.detach()
    by_time = table[0, 1:].reshape(native // tubelet, -1)
    fitted = functional.adaptive_avg_pool1d(by_time.T, steps).T.reshape(1, -1, table.shape[-1])
    model.embeddings.position_embeddings = nn.Parameter(torch.cat([table[:, :1], fitted], dim=1))
    prepare = Prepare(encoder.normalisation, model.config.image_size)
    return VisionNetwork(
        model, prepare, lambda x: _over_space(model(x).last_hidden_state[:, 1:], steps)
    )


def _vjepa2(encoder: Encoder, checkpoint: Checkpoint) -> VisionNetwork:
    # Rotary positions follow `crop_size` and not the input: any other value scrambles them.
    whole = load_model(encoder, checkpoint, used=("encoder.",), crop_size=SIZE)
    model, steps = whole.encoder, CLIP_FRAMES // whole.config.tubelet_size
    for layer in model.layer:  # the rotary angles are worked out in the type of these
        for rotated in (layer.attention.query, layer.attention.key):
            rotated.register_forward_hook(lambda module, inputs, output: output.float())
    prepare = Prepare(encoder.normalisation)
    return VisionNetwork(model, prepare, lambda x: _over_space(model(x).last_hidden_state, steps))


def _xclip(encoder: Encoder, checkpoint: Checkpoint) -> VisionNetwork:
    parts = ("vision_model", "visual_projection", "mit")
    whole = load_model(encoder, checkpoint, used=tuple(f"{part}." for part in parts))
    model: Any = nn.ModuleDict({part: getattr(whole, part) for part in parts})
    config = whole.config.vision_config
    frames = spread(config.num_frames)
    if len(frames) != CLIP_FRAMES:
        log.warning(
            f"{checkpoint.title} is made for {len(frames)} frames, so it gets that many, spread "
            f"evenly over the {CLIP_FRAMES} sampled. Checkpoints named -16-frames see them all."
        )

    def features(clips: Tensor) -> Tensor:
        stills = model.vision_model(clips[:, frames].flatten(0, 1)).pooler_output
        tokens = model.visual_projection(stills).unflatten(0, (len(clips), -1))
        return model.mit(tokens).last_hidden_state

    prepare = Prepare(encoder.normalisation, config.image_size)
    return VisionNetwork(model, prepare, features, trailing_tokens=1)


def _dino(encoder: Encoder, checkpoint: Checkpoint) -> VisionNetwork:
    """Both generations fit their positions to the input themselves."""
    model = load_model(encoder, checkpoint)
    return VisionNetwork(model, Prepare(encoder.normalisation), lambda x: model(x).pooler_output)


def _image_model(encoder: Encoder, checkpoint: Checkpoint) -> VisionNetwork:
    model = load_model(encoder, checkpoint)
    stated = model.config.model_type
    if stated in ("videomae", "vivit", "vjepa2", "xclip"):
        raise SurgError(
            f"{checkpoint.title} is a video model. Under [encoders.{encoder.name}], set "
            f'architecture = "{stated}".'
        )
    if stated == "vit_mae":
        raise SurgError(
            f"{checkpoint.title} masks and shuffles patches at random. Under "
            f'[encoders.{encoder.name}], set architecture = "ViTModel" and prefix = "vit".'
        )

    def features(frames: Tensor) -> Tensor:
        output = model(pixel_values=frames)
        for pooled in ("image_embeds", "pooler_output"):
            if pooled in output:
                return output[pooled].flatten(1)
        tokens = output.last_hidden_state
        if tokens.ndim == 4:
            return tokens.mean((2, 3))
        has_class_token = any("cls_token" in name for name, _ in model.named_parameters())
        return tokens[:, 0] if has_class_token else tokens.mean(1)

    size = SIZE if "dino" in model.config.model_type else getattr(model.config, "image_size", SIZE)
    # A transformers ResNet given as `resnet50` brings no normalisation of its own.
    return VisionNetwork(model, Prepare(encoder.normalisation or IMAGENET, size), features)


ADAPTERS: dict[str | None, Callable[[Encoder, Checkpoint], VisionNetwork]] = {
    "videomae": _videomae,
    "vivit": _vivit,
    "vjepa2": _vjepa2,
    "xclip": _xclip,
    "dinov2": _dino,
    "dinov3": _dino,
}


def build_text_model(
    encoder: Encoder, checkpoint: Checkpoint
) -> tuple[nn.Module, Callable[[Sequence[str], str], Tensor]]:
    """GPT-2. Under causal attention, padding on the right changes no real token."""
    model = load_model(encoder, checkpoint, use_cache=False)
    tokenizer = Tokenizer.from_file(str(checkpoint.others[0]))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    limit = model.config.n_positions

    def tokens(text: str) -> Tensor:
        ids = tokenizer.encode(text if text.strip() else NO_COMMENT).ids
        if len(ids) > limit:
            log.warning("GPT-2 reads %d of the %d tokens of %r...", limit, len(ids), text[:40])
        return torch.tensor(ids[:limit])

    def embed(texts: Sequence[str], device: str) -> Tensor:
        rows = [tokens(text) for text in texts]
        hidden = model(pad_sequence(rows, batch_first=True).to(device)).last_hidden_state
        unpadded = [states[: len(row)] for states, row in zip(hidden, rows, strict=True)]
        return torch.stack([states.mean(0) for states in unpadded])

    return model, embed


def _over_space(tokens: Tensor, steps: int) -> Tensor:
    """Tubelets come in the order time, row, column."""
    return tokens.float().unflatten(1, (steps, -1)).mean(2)


def load_model(
    encoder: Encoder, checkpoint: Checkpoint, used: tuple[str, ...] = ("",), **changes: Any
) -> Any:
    """The bare model in float32. Every weight whose name starts as in `used` must be there."""
    model_class = _model_class(encoder, checkpoint)
    # A config may ask for attention code from the hub; only the library's own is run.
    stated = {key: v for key, v in checkpoint.config.items() if "attn_implementation" not in key}
    if "vision_config" in stated and not model_class.config_class.sub_configs:
        stated = stated | stated["vision_config"]  # one tower of a two-tower checkpoint
    stated.pop("model_type", None)
    # A pooler is an untrained or absent dense layer in most checkpoints.
    has_pooler = "add_pooling_layer" in inspect.signature(model_class).parameters
    no_pooler = {"add_pooling_layer": False} if has_pooler else {}
    with _quiet():
        model, found = model_class.from_pretrained(
            None,
            config=model_class.config_class.from_dict(stated | encoder.options | changes),
            state_dict=read_tensors(encoder, checkpoint),
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # only so that the error below can name them
            **no_pooler,
        )
    # Heads and decoders may be left over, but not layers of the model itself.
    inside = tuple(f"{name}." for name, _ in model.named_children())
    spare = [key.removeprefix(f"{model.base_model_prefix}.") for key in found["unexpected_keys"]]
    require_fit(
        checkpoint,
        missing=[key for key in found["missing_keys"] if key.startswith(used)],
        reshaped=[key for key, *_ in found["mismatched_keys"] if key.startswith(used)],
        unused=[key for key in spare if key.startswith(inside) and key.endswith(".weight")],
    )
    return model


def _model_class(encoder: Encoder, checkpoint: Checkpoint) -> Any:
    stated = checkpoint.config.get("model_type")
    name = stated if encoder.family else encoder.architecture or stated
    if not stated and (encoder.family or not name):
        raise SurgError(
            f"{checkpoint.title} has no config.json that names its `model_type`. Give the whole "
            "folder that save_pretrained wrote."
        )
    model_class = getattr(transformers, MODEL_MAPPING_NAMES.get(name, name), None)
    if not hasattr(model_class, "config_class"):
        raise SurgError(
            f"transformers has no architecture '{name}'. Set `architecture` under "
            f'[encoders.{encoder.name}] to a model type or class, such as "vit" or "ViTModel".'
        )
    return model_class


@contextmanager
def _quiet() -> Iterator[None]:
    """The library's load report lists harmless leftovers; what matters is raised as an error."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
