"""The adapter for every timm architecture."""

from typing import Any

import timm

from surg.errors import SurgError
from surg.extract.encoders.checkpoint import Checkpoint
from surg.extract.encoders.encoder import Encoder
from surg.extract.encoders.network import Prepare, VisionNetwork
from surg.extract.encoders.weights import Uninitialised, load_strictly, read_tensors
from surg.study.settings.encoders import Normalisation
from surg.video import SIZE


def build_network(encoder: Encoder, checkpoint: Checkpoint) -> VisionNetwork:
    config = checkpoint.config
    if not encoder.family and encoder.architecture not in (None, config.get("architecture")):
        config = {}  # it describes some other file of that folder
    architecture = config.get("architecture", encoder.architecture)
    if not architecture or not timm.is_model(architecture):
        raise SurgError(
            f"timm has no architecture '{architecture}' for {checkpoint.title}. Set "
            f"`architecture` under [encoders.{encoder.name}] to one of timm.list_models()."
        )
    arguments = config.get("model_args", {}) | encoder.options | {"num_classes": 0}
    if encoder.family == "dinov3":
        arguments["global_pool"] = "token"  # timm's default averages the patches
    with Uninitialised():
        model: Any = timm.create_model(architecture, pretrained=False, **arguments)
    about = model.pretrained_cfg | config.get("pretrained_cfg", {})
    heads = about["classifier"] or ()
    if isinstance(heads, str):
        heads = [heads]
    classifier = tuple(f"{name}." for name in heads)
    tensors = read_tensors(encoder, checkpoint)
    trunk = {name: tensor for name, tensor in tensors.items() if not name.startswith(classifier)}
    load_strictly(model, trunk, checkpoint)
    native_size = about["input_size"][1:] if about.get("fixed_input_size") else SIZE
    size = arguments.get("img_size", native_size)
    if getattr(model, "dynamic_img_size", False):  # it fits its positions to the input itself
        size = encoder.options.get("img_size", SIZE)
    normalisation = encoder.normalisation or Normalisation(mean=about["mean"], std=about["std"])
    return VisionNetwork(model, Prepare(normalisation, size))
