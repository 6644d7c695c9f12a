"""Ways to run an encoder in a test, and the library's side of a comparison."""

import numpy as np
import torch

from surg.extract.encoders import (
    find_encoder,
    load_vision,
)
from surg.study import open_study

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
HALF = (0.5,) * 3, (0.5,) * 3

_COARSE = np.random.default_rng(0).integers(0, 256, (16, 14, 14, 3), dtype=np.uint8)
FRAMES = _COARSE.repeat(16, axis=1).repeat(16, axis=2)


def normalised(frames, normalisation=IMAGENET):
    mean, std = normalisation
    return torch.tensor((frames / 255 - mean) / std, dtype=torch.float32).movedim(-1, -3)


def encode(encoder, frames=FRAMES, device="cpu", precision="float32"):
    """The features of one clip, or of each frame."""
    vision = load_vision(encoder, device, {"precision": precision})
    return vision(frames[None])[0] if encoder.kind == "video" else vision(frames)


def with_weights(name, folder):
    return find_encoder(name, str(folder), None)


def described(folder, lines, name="mine"):
    """The encoder of a study whose surg.toml has these `lines` under [encoders.NAME]."""
    (folder / "surg.toml").write_text(f"[encoders.{name}]\n{lines}")
    return find_encoder(name, None, open_study(folder))


def assert_close(found, expected, tolerance=1e-4):
    expected = expected.detach().numpy() if torch.is_tensor(expected) else expected
    assert found.dtype == np.float32
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=tolerance)
