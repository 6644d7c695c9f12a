"""An encoder's copy for OpenVINO, converted from torch."""

import json
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from surg.extract.cpu_model import CpuModel, has_bfloat16, ov
from surg.extract.encoders.checkpoint import Checkpoint
from surg.extract.encoders.encoder import Encoder, brief, require_finite
from surg.extract.kept_models import kept_model
from surg.progress import log
from surg.video import CLIP_FRAMES, SIZE

if TYPE_CHECKING:
    from surg.extract.encoders.network import VisionNetwork

MAX_ERROR = 1e-3  # of a copy against torch, relative to the features' length
FRAMES_A_CORE = 4  # in one call, so that few cores wait for the last frame


class ConvertedVision:
    """The `Vision` of a converted copy. Without bfloat16 instructions it computes in float32."""

    def __init__(self, encoder: Encoder, model: ov.Model, precision: str) -> None:
        self._encoder = encoder
        self._model = CpuModel(model, bfloat16=precision == "bfloat16" and has_bfloat16())
        # Normalised out here, as OpenVINO would round the result to bfloat16.
        normalisation = json.loads(model.get_rt_info("normalisation").astype(str))
        self._mean, self._std = np.array(normalisation, np.float32)
        self.batch_size = self._model.cores * (1 if encoder.kind == "video" else FRAMES_A_CORE)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        frames = np.moveaxis(pixels, -1, -3).astype(np.float32, order="C")
        frames -= self._mean
        frames /= self._std
        return require_finite(self._encoder, self._model(frames))


def converted(
    encoder: Encoder, checkpoint: Checkpoint, load: Callable[[], VisionNetwork]
) -> ov.Model | None:
    """The kept copy, or a new one. None if OpenVINO cannot compute what torch does."""

    def build() -> ov.Model:
        network = load()
        log.info("Converting %s for this processor, which is done once", encoder.name)
        try:
            return _convert(encoder, network)
        except Exception as error:  # a user's architecture can hold any operation
            raise NotImplementedError(brief(error)) from error

    try:
        return kept_model(checkpoint.files, encoder.settings(), build)
    except NotImplementedError as error:
        log.info("%s stays in torch, which is slower (%s)", encoder.name, error)
        return None


def _convert(encoder: Encoder, network: VisionNetwork) -> ov.Model:
    import torch
    from openvino.frontend import FrontEndManager
    from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder

    from surg.extract.encoders.network import OnNormalised

    clip = [CLIP_FRAMES] if encoder.kind == "video" else []
    blank = torch.zeros(1, *clip, 3, SIZE, SIZE)
    noise = np.random.default_rng(0).integers(0, 256, [1, *clip, SIZE, SIZE, 3], np.uint8)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        expected = network(torch.from_numpy(noise)).numpy()
        program = torch.export.export(OnNormalised(network).eval(), (blank,))
        # The frontend does not keep this alive.
        graph = TorchFXPythonDecoder.from_exported_program(program, dynamic_shapes=False)
    frontend = FrontEndManager().load_by_framework("pytorch")
    model = frontend.convert(frontend.load(graph))
    with warnings.catch_warnings(action="ignore"):  # should the mark go, the error will tell
        _keep_first_layer_exact(model)
    normalisation = [network.prepare.mean.tolist(), network.prepare.std.tolist()]
    model.set_rt_info(json.dumps(normalisation), "normalisation")
    found = ConvertedVision(encoder, model, "float32")(noise)
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error < MAX_ERROR:
        raise ValueError(f"its copy is off by {error:.1%}")
    return model


def _keep_first_layer_exact(model: ov.Model) -> None:
    """Up to the patch embedding, rounding does more harm than in all later layers together."""
    for node in model.get_ordered_ops():
        node.get_rt_info()["precise_0"] = ""
        if node.get_type_name() == "Convolution":
            return
