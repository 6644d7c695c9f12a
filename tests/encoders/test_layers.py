"""A chosen layer and pooling, against the libraries' own outputs on tiny random checkpoints."""

import logging

import numpy as np
import pytest
import torch
from support.checkpoints import checkpoint, library_model
from support.encoders import CLIP, FRAMES, assert_close, described, encode, normalised, with_weights
from support.studies import errors, write_videos

import surg
from surg.errors import SurgError
from surg.extract.encoders import load_network
from surg.extract.encoders.converted import _convert
from surg.heads.inputs import Inputs

FEW = FRAMES[:2]


def table(name, lines):
    return f"architecture = '{name}'\nweights = '{checkpoint(name)}'\n{lines}"


def tapped(folder, name, lines):
    encoder = described(folder, table(name, lines))
    return encode(encoder, FRAMES if encoder.kind == "video" else FEW)


@pytest.mark.parametrize("name", ["dinov2", "dinov3", "resnet50", "videomae", "vivit", "vjepa2"])
def test_the_last_layer_is_the_models_own_output(tmp_path, name):
    encoder = with_weights(name, checkpoint(name))
    own = encode(encoder, FRAMES if encoder.kind == "video" else FEW)
    assert_close(tapped(tmp_path, name, "layer = -1"), own)
    if "dino" not in name:
        assert_close(tapped(tmp_path, name, "pooling = 'tokens'").mean(1), own)


def test_a_layers_tokens_are_those_of_transformers_without_the_registers(tmp_path):
    model = library_model("dinov3")
    states = model.norm(model(normalised(FEW), output_hidden_states=True).hidden_states[1])
    patches = states[:, 5:]
    assert_close(tapped(tmp_path, "dinov3", "layer = 1\npooling = 'tokens'"), patches)
    both = torch.cat([states[:, 0], patches.mean(1)], 1)
    assert_close(tapped(tmp_path, "dinov3", "layer = 1\npooling = 'class+mean'"), both)
    top_right = patches.unflatten(1, (7, 7))[:, :4, 3:].mean((1, 2))
    cells = tapped(tmp_path, "dinov3", "layer = 1\npooling = 'tokens'\ngrid = 2")
    assert_close(cells[:, 1], top_right)


def test_clips_class_token_is_what_it_projects(tmp_path):
    model = library_model("clip")
    projected = tapped(tmp_path, "clip", "pooling = 'class'") @ model.visual.proj.detach().numpy()
    assert_close(projected, model.encode_image(normalised(FEW, CLIP)))


def test_openvino_takes_the_same_tokens(tmp_path):
    encoder = described(tmp_path, table("dinov2", "layer = 1\npooling = 'tokens'\ngrid = 2"))
    # It raises unless the copy computes what torch does.
    assert list(_convert(encoder, load_network(encoder)).output().shape)[:2] == [1, 4]


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("dinov2", "layer = 40", r"has \d layers"),
        ("resnet50", "layer = -6", "has 5 layers"),
        ("clip", "layer = 3", "has 2 layers"),
        ("resnet50", "pooling = 'class'", "no class token"),
        ("xclip", "layer = 1", "no `layer` or `pooling`"),
        ("dinov2", "pooling = 'tokens'\ngrid = 8", "7 patches a side"),
        ("dinov2", "grid = 2", "needs pooling"),
        ("dinov2", "layer = 0", "counts from 1"),
    ],
)
def test_what_a_model_lacks_is_named(tmp_path, name, lines, message):
    with pytest.raises(SurgError, match=message):
        tapped(tmp_path, name, lines)


@pytest.mark.parametrize(("name", "sampler"), [("dinov2", "uniform"), ("vjepa2", "timeline")])
def test_the_size_is_said_first_and_heads_get_the_tokens_side_by_side(
    tmp_path, caplog, name, sampler
):
    write_videos(tmp_path, videos=1, frames=50)
    described(tmp_path, table(name, "pooling = 'tokens'"))
    with caplog.at_level(logging.INFO, "surg"):
        assert not errors(surg.extract_features(tmp_path, ["mine"], [sampler], device="cpu"))
    cache = surg.open_cache(tmp_path / "cache")
    tokens = cache.features("mine")["v0"]
    assert tokens.ndim == 3 and f"needs {tokens.nbytes / 1000:.1f} kB" in caplog.messages[0]
    inputs = Inputs(cache, ["v0"], ["features"], "mine")
    np.testing.assert_array_equal(inputs.tokens[0], tokens.reshape(len(tokens), -1))
    np.testing.assert_array_equal(inputs.steps["v0"].features, inputs.tokens[0])
