"""Encoders described in surg.toml, or passed as a module."""

import json
from pathlib import Path

import pytest
import timm
import torch
import transformers as hf
from safetensors.torch import save_file
from support.checkpoints import LAYERS, MLP, checkpoint, library_model, scrambled
from support.encoders import (
    CLIP,
    FRAMES,
    HALF,
    assert_close,
    described,
    encode,
    normalised,
    with_weights,
)
from torch import nn

from surg.errors import SurgError
from surg.extract.encoders import (
    encoder_from_module,
    load_text,
)

SMALL_VIT = """
library = "timm"
architecture = "vit_base_patch32_224"
options = {embed_dim = 16, depth = 2, num_heads = 2}
weights = "vit.pth"
normalisation = {mean = [0.3, 0.2, 0.1], std = [0.2, 0.3, 0.4]}
"""


@pytest.fixture
def vit(tmp_path):
    """As a self-supervised trainer saves it: nested, beside a student, a decoder and a head."""
    model = scrambled(timm.create_model("vit_base_patch32_224", embed_dim=16, depth=2, num_heads=2))
    teacher = {f"backbone.{name}": tensor for name, tensor in model.state_dict().items()}
    teacher["backbone.decoder_embed.weight"] = torch.ones(2)
    student = {name: tensor + 1 for name, tensor in teacher.items()}
    torch.save({"teacher": teacher, "student": student, "epoch": 7}, tmp_path / "vit.pth")
    return model


@pytest.mark.parametrize("prefix", ["teacher.backbone", "teacher.backbone."])
def test_a_timm_architecture_with_a_prefix_and_its_own_normalisation(vit, tmp_path, prefix):
    encoder = described(tmp_path, f'{SMALL_VIT}prefix = "{prefix}"\nignore = ["decoder"]')
    pixels = normalised(FRAMES, ((0.3, 0.2, 0.1), (0.2, 0.3, 0.4)))
    assert_close(encode(encoder), vit.forward_features(pixels)[:, 0])


@pytest.mark.usefixtures("vit")
@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (f'{SMALL_VIT}prefix = "teacher.backbone"', r"left over: decoder_embed\.weight\)"),
        (SMALL_VIT, r"missing: .*left over: student\.backbone"),
        (f'{SMALL_VIT}prefix = "model"', r"begin: student\.backbone, teacher\.backbone"),
        (SMALL_VIT.replace("vit_base", "vat_base"), "timm has no architecture 'vat_base"),
        (SMALL_VIT.replace("depth", "deep"), "cannot be loaded as 'mine' .*deep"),
        (SMALL_VIT.replace("timm", "transformers"), "transformers has no architecture"),
        (SMALL_VIT.replace("timm", "open_clip"), "open_clip has no architecture"),
        (SMALL_VIT.replace("vit.pth", "absent.pth"), "are not at"),
        (SMALL_VIT.replace("0.3, 0.2, 0.1", "124, 116, 104"), r"pixels in \[0, 1\]"),
        (SMALL_VIT.split("normalisation")[0], "needs `weights` and `normalisation`"),
        ('normalisation = "imagnet"', '"imagenet", "clip"'),
        ('weights = "vit.pth"', "needs `library`"),
    ],
)
def test_a_faulty_description_is_refused(tmp_path, lines, message):
    with pytest.raises(SurgError, match=message):
        encode(described(tmp_path, lines))


def test_each_line_that_changes_the_features_changes_the_key(vit, tmp_path):
    variants = [
        SMALL_VIT,
        SMALL_VIT.replace("0.1", "0.15"),
        SMALL_VIT.replace("num_heads = 2", "num_heads = 4"),
        SMALL_VIT.replace("patch32", "patch16"),
        f'{SMALL_VIT}prefix = "teacher"',
        f'{SMALL_VIT}precision = "bfloat16"',
    ]
    keys = {json.dumps(described(tmp_path, lines).settings()) for lines in variants}
    assert len(keys) == len(variants)


@pytest.mark.parametrize("architecture", ["", 'architecture = "vit"', 'architecture = "ViTModel"'])
def test_a_transformers_classifier_gives_its_class_token(tmp_path, architecture):
    model = scrambled(hf.ViTForImageClassification(hf.ViTConfig(**LAYERS, **MLP, patch_size=32)))
    model.save_pretrained(tmp_path / "vit")
    lines = f'library = "transformers"\nweights = "vit"\nnormalisation = "half"\n{architecture}'
    expected = model.vit(normalised(FRAMES, HALF)).last_hidden_state[:, 0]
    assert_close(encode(described(tmp_path, lines)), expected)


def test_a_masked_autoencoder_is_not_run_with_random_masks(tmp_path):
    decoder = {f"decoder_{key}": value for key, value in (LAYERS | MLP).items()}
    config = hf.ViTMAEConfig(**LAYERS, **MLP, **decoder, patch_size=32)
    model = scrambled(hf.ViTMAEForPreTraining(config))
    model.save_pretrained(tmp_path / "mae")
    lines = 'library = "transformers"\nweights = "mae"\nnormalisation = "half"\n'
    with pytest.raises(SurgError, match='architecture = "ViTModel"'):
        encode(described(tmp_path, lines))
    model.config.mask_ratio = 0.0
    expected = model.vit(normalised(FRAMES, HALF)).last_hidden_state[:, 0]
    assert_close(encode(described(tmp_path, f'{lines}architecture = "ViTModel"')), expected)


def test_a_transformers_class_with_options_needs_no_config(tmp_path):
    options = {**LAYERS, **MLP, "patch_size": 32, "projection_dim": 8}
    model = scrambled(hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**options)))
    save_file(model.state_dict(), tmp_path / "tower.safetensors")
    lines = (
        'library = "transformers"\narchitecture = "CLIPVisionModelWithProjection"\n'
        'weights = "tower.safetensors"\nnormalisation = "CLIP"\n'
    ) + "".join(f"options.{key} = {value}\n" for key, value in options.items())
    assert_close(encode(described(tmp_path, lines)), model(normalised(FRAMES, CLIP)).image_embeds)


@pytest.mark.parametrize(
    "lines",
    [
        'architecture = "videomae"',
        'library = "transformers"\narchitecture = "VideoMAEModel"\nnormalisation = "imagenet"',
    ],
)
def test_a_video_architecture_keeps_its_adapter(tmp_path, lines):
    encoder = described(tmp_path, f"{lines}\nweights = '{checkpoint('videomae')}'")
    assert_close(encode(encoder), encode(with_weights("videomae", checkpoint("videomae"))), 1e-6)


def test_a_video_checkpoint_taken_for_an_image_model_says_what_to_set(tmp_path):
    lines = 'library = "transformers"\nnormalisation = "imagenet"'
    with pytest.raises(SurgError, match='architecture = "videomae"'):
        encode(described(tmp_path, f"{lines}\nweights = '{checkpoint('videomae')}'"))


def test_an_open_clip_architecture_reads_a_trainers_file_with_the_right_activation(tmp_path):
    model = library_model("clip")
    state = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
    torch.save({"state_dict": state, "epoch": 3}, tmp_path / "epoch_3.pt")
    lines = """
    library = "open_clip"
    architecture = "ViT-B-32-quickgelu"
    normalisation = "clip"
    options.embed_dim = 16
    options.vision_cfg = {width = 16, layers = 2, patch_size = 32, head_width = 8}
    options.text_cfg = {width = 16, layers = 2, heads = 2}
    """
    encoder = described(tmp_path, f'{lines}weights = "epoch_3.pt"')
    assert_close(encode(encoder), model.encode_image(normalised(FRAMES, CLIP)))
    assert load_text(encoder, "cpu", {})(["a hook"]).shape == (1, 16)
    plain = f"{lines.replace('-quickgelu', '')}weights = '{Path(checkpoint('clip'))}'"
    with pytest.raises(SurgError, match="trained with QuickGELU"):
        encode(described(tmp_path, plain))


def module(seed=0, stride=112):
    layers = nn.Conv2d(3, 2, 112, stride), nn.Flatten(), nn.Dropout(), nn.Linear(8, 4)
    return scrambled(nn.Sequential(*layers), seed).train()


def test_a_module_runs_as_it_was_when_passed_and_is_left_alone():
    users_module = module()
    encoder = encoder_from_module("mine", users_module, normalisation="half")
    scrambled(users_module, seed=1).train()
    assert_close(encode(encoder), module().eval()(normalised(FRAMES, HALF)))
    assert users_module.training


def test_a_module_is_keyed_by_its_weights_and_settings():
    def key(users_module, normalisation="half"):
        return json.dumps(
            encoder_from_module("mine", users_module, normalisation=normalisation).settings()
        )

    assert key(module()) == key(module().eval())
    others = [key(module(seed=1)), key(module(stride=100)), key(module(), "clip")]
    assert len({key(module()), *others}) == 4


def test_a_modules_key_follows_settings_that_hold_no_weights():
    class Picks(nn.Module):
        def __init__(self, channels):
            super().__init__()
            self.channels = channels

    picks = [encoder_from_module("mine", Picks(c), normalisation="half") for c in ([0], [1])]
    assert picks[0].settings() != picks[1].settings()


def test_a_video_module_gets_whole_clips():
    pool = nn.Sequential(nn.AdaptiveAvgPool3d((3, 1, 1)), nn.Flatten(2))
    encoder = encoder_from_module("mine", pool, normalisation="half", kind="video")
    assert_close(encode(encoder), normalised(FRAMES, HALF).mean((2, 3)), 1e-3)


@pytest.mark.parametrize(
    ("users_module", "message"),
    [(nn.Identity(), r"shape \(4, 3, 224, 224\)"), (nn.Linear(5, 5), "fails on frames of 224")],
)
def test_a_module_that_does_not_fit_the_interface_is_refused(users_module, message):
    with pytest.raises(SurgError, match=message):
        encode(encoder_from_module("mine", users_module, normalisation="half"))
