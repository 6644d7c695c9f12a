"""Each encoder against its library's own forward pass, and each architecture's traps."""

import copy
import json
import shutil

import numpy as np
import open_clip
import pytest
import timm
import torch
import transformers as hf
from safetensors.torch import save_file
from support import checkpoints
from support.checkpoints import checkpoint, edit_config, edit_weights, library_model
from support.encoders import CLIP, FRAMES, HALF, assert_close, encode, normalised, with_weights
from support.studies import errors, write_videos
from timm.models._hub import save_for_hf

import surg
from surg.errors import SurgError
from surg.extract.encoders import clip, load_network, load_text, machine_choices

PROMPTS = ["a photo of the phase Preparation.", "a hook"]


def over_space(tokens):
    return tokens.reshape(8, -1, tokens.shape[-1]).mean(1)


def videomae(model, frames):
    return over_space(model.videomae(normalised(frames)[None]).last_hidden_state)


def vivit(model, frames):
    """A 16-frame model, whose positions are the means of neighbouring time steps."""
    weights = model.vivit.state_dict()
    table = weights["embeddings.position_embeddings"][0]
    steps = table[1:].reshape(16, 49, -1)
    halved = torch.cat([table[:1], ((steps[0::2] + steps[1::2]) / 2).flatten(0, 1)])
    config = hf.VivitConfig(**model.config.to_dict() | {"num_frames": 16})
    short = hf.VivitModel(config, add_pooling_layer=False).eval()
    short.load_state_dict(weights | {"embeddings.position_embeddings": halved[None]})
    return over_space(short(normalised(frames, HALF)[None]).last_hidden_state[:, 1:])


def xclip(model, frames):
    words = torch.tensor([[0, 1, 2]])
    return model(words, normalised(frames)[None]).mit_output.last_hidden_state[0]


def vjepa2(model, frames, crop_size=224):
    sized = hf.VJEPA2Model(hf.VJEPA2Config(**model.config.to_dict() | {"crop_size": crop_size}))
    sized.load_state_dict(model.state_dict())
    return over_space(sized.eval().get_vision_features(normalised(frames)[None]))


LIBRARY = {
    "videomae": videomae,
    "vivit": vivit,
    "xclip": xclip,
    "vjepa2": vjepa2,
    "dinov2": lambda model, frames: model(normalised(frames)).pooler_output,
    "dinov3": lambda model, frames: model(normalised(frames)).pooler_output,
    "resnet50": lambda model, frames: model.forward_features(normalised(frames)).mean((2, 3)),
    "clip": lambda model, frames: model.encode_image(normalised(frames, CLIP)),
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_videos(tmp_path_factory.mktemp("study"), videos=1)


def copied(name, tmp_path):
    return shutil.copytree(checkpoint(name), tmp_path / name)


def embed(encoder, texts):
    return load_text(encoder, "cpu", machine_choices(encoder))(texts)


@pytest.mark.parametrize("name", LIBRARY)
def test_cached_features_equal_the_librarys_forward_pass(name, study):
    done = surg.extract_features(study, [name], ["uniform"], weights=checkpoint(name), device="cpu")
    assert errors(done) == []
    cache = surg.open_cache(study / "cache")
    expected = LIBRARY[name](library_model(name), cache.frames("uniform")["v0"])
    assert len(expected) == (8 if name in ("videomae", "vivit", "vjepa2") else 16)
    assert_close(cache.features(name)["v0"], expected)


def test_cached_comments_equal_gpt2s_mean_over_tokens(tmp_path):
    comments = ["Tidy.", "Slow, and the needle slipped twice: très hésitant."]
    write_videos(tmp_path, videos=1)
    rows = "".join(f'v0,r{n},3,"{text}"\n' for n, text in enumerate(comments))
    (tmp_path / "ratings.csv").write_text(f"video,rater,Overall,comment\n{rows}", encoding="utf-8")
    (tmp_path / "surg.toml").write_text(f"[encoders.gpt2]\nweights = '{checkpoint('gpt2')}'")
    options = {"weights": checkpoint("resnet50"), "device": "cpu"}
    assert errors(surg.extract_features(tmp_path, ["resnet50"], ["uniform"], **options)) == []
    tokenizer = hf.AutoTokenizer.from_pretrained(checkpoint("gpt2"))
    model = library_model("gpt2").transformer
    alone = [model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in comments]
    assert_close(surg.open_cache(tmp_path / "cache").texts("gpt2", comments), torch.stack(alone))


def test_gpt2_defines_the_empty_comment_and_reports_a_cut(caplog):
    texts = ["", " \n", "No comment.", "x" * 256, "x" * 256 + "and more"]
    empty, blank, placeholder, full, cut = embed(with_weights("gpt2", checkpoint("gpt2")), texts)
    assert_close(empty, placeholder)
    assert_close(blank, placeholder)
    assert_close(cut, full)
    assert caplog.text.count("GPT-2 reads 256 of the 264 tokens") == caplog.text.count("GPT-2") == 1


@pytest.mark.parametrize("name", ["videomae", "dinov2"])
def test_the_sides_of_a_frame_are_not_cropped(name):
    marked = FRAMES.copy()
    marked[:, :, :4] ^= 255
    encoder = with_weights(name, checkpoint(name))
    assert np.abs(encode(encoder, marked) - encode(encoder)).max() > 1e-3


def test_a_checkpoint_saved_in_half_precision_runs_in_float32(tmp_path):
    half = copy.deepcopy(library_model("dinov2")).half()
    half.save_pretrained(tmp_path)
    assert_close(encode(with_weights("dinov2", tmp_path)), LIBRARY["dinov2"](half.float(), FRAMES))


def test_videomae_keeps_its_published_biases(tmp_path):
    folder = copied("videomae", tmp_path)
    attention = load_network(with_weights("videomae", folder)).model.encoder.layer[0].attention
    assert attention.attention.query.bias.abs().min() > 0
    assert attention.attention.value.bias.abs().min() > 0
    edit_weights(folder, lambda tensors: {n: t for n, t in tensors.items() if "q_bias" not in n})
    with pytest.raises(SurgError, match=r"missing: .*query\.bias"):
        encode(with_weights("videomae", folder))


def test_a_videomae_classifier_gets_no_final_norm_that_it_was_not_trained_with(tmp_path):
    model = checkpoints.videomae(tmp_path, classifier=True)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3}))
    features = encode(with_weights("videomae", tmp_path))
    assert_close(features, videomae(model, FRAMES))
    logits = model.classifier(model.fc_norm(torch.tensor(features.mean(0))))
    assert_close(logits.detach().numpy(), model(normalised(FRAMES)[None]).logits[0])


def test_vivit_made_for_sixteen_frames_keeps_its_positions(tmp_path):
    model = checkpoints.vivit(tmp_path, num_frames=16)
    tokens = model.vivit(normalised(FRAMES, HALF)[None]).last_hidden_state
    assert_close(encode(with_weights("vivit", tmp_path)), over_space(tokens[:, 1:]))


def test_vjepa2_does_not_run_with_the_positions_of_256_pixels():
    scrambled = vjepa2(library_model("vjepa2"), FRAMES, crop_size=256).detach().numpy()
    assert np.abs(encode(with_weights("vjepa2", checkpoint("vjepa2"))) - scrambled).max() > 1e-2


def test_vjepa2_needs_no_predictor(tmp_path):
    folder = copied("vjepa2", tmp_path)
    edit_weights(folder, lambda tensors: {n: t for n, t in tensors.items() if "predictor" not in n})
    encoder = with_weights("vjepa2", folder)
    assert_close(encode(encoder), vjepa2(library_model("vjepa2"), FRAMES))
    assert not [name for name, _ in load_network(encoder).named_modules() if "predictor" in name]


def test_xclip_made_for_eight_frames_gets_eight_and_says_so(tmp_path, caplog):
    model = checkpoints.xclip(tmp_path, num_frames=8)
    expected = xclip(model, FRAMES[[0, 2, 4, 6, 9, 11, 13, 15]])
    assert_close(encode(with_weights("xclip", tmp_path)), expected)
    assert "made for 8 frames" in caplog.text


def test_dinov3_for_timm_gives_its_class_token_and_not_the_mean(tmp_path):
    small = {"embed_dim": 16, "depth": 1, "num_heads": 2, "patch_size": 32}
    model = checkpoints.scrambled(timm.create_model("vit_small_patch16_dinov3", **small))
    save_for_hf(model, tmp_path, model_args=small, safe_serialization=True)
    expected = model.forward_features(normalised(FRAMES))[:, 0]
    assert_close(encode(with_weights("dinov3", tmp_path)), expected)


def test_resnet50_loads_from_the_transformers_layout_too(tmp_path):
    config = hf.ResNetConfig(embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1])
    model = checkpoints.scrambled(hf.ResNetForImageClassification(config))
    model.save_pretrained(tmp_path)
    expected = model.resnet(normalised(FRAMES)).pooler_output.flatten(1)
    assert_close(encode(with_weights("resnet50", tmp_path)), expected)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("videomae", {"image_size": 32, "patch_size": 8, "num_frames": 4}),
        ("vivit", {"image_size": 32, "tubelet_size": [2, 8, 8], "num_frames": 8}),
        ("xclip", {"image_size": 30, "patch_size": 10}),
        ("vjepa2", {"crop_size": 64, "patch_size": 48, "frames_per_clip": 4}),
        ("dinov2", {"image_size": 30, "patch_size": 30}),
        ("dinov3", {"image_size": 32, "patch_size": 48, "num_register_tokens": 0}),
        ("clip", {"image_size": 336, "patch_size": 84}),
    ],
)
def test_checkpoints_of_other_native_sizes_load(name, sizes, tmp_path):
    checkpoints.BUILDERS[name](tmp_path, **sizes)
    features = encode(with_weights(name, tmp_path))
    assert len(features) == (8 if name in ("videomae", "vivit", "vjepa2") else 16)
    assert len(np.unique(features, axis=0)) == len(features)


def test_frames_are_resized_to_a_fixed_native_size(tmp_path):
    model = checkpoints.clip(tmp_path, image_size=32, patch_size=8)
    small = hf.image_transforms.resize
    shrunk = np.stack([small(frame, (32, 32), resample=2) for frame in FRAMES])
    expected = model.encode_image(normalised(shrunk, CLIP))
    assert_close(encode(with_weights("clip", tmp_path)), expected, tolerance=0.05)


def test_clip_prompts_equal_open_clips_and_a_cut_is_reported(caplog):
    prompts = [*PROMPTS, "very " * 90]
    expected = library_model("clip").encode_text(open_clip.tokenize(prompts))
    assert_close(embed(with_weights("clip", checkpoint("clip")), prompts), expected)
    assert caplog.text.count("CLIP reads 77 tokens") == 1
    assert "random" not in caplog.text


def test_clip_runs_the_activation_of_its_config(tmp_path):
    model = checkpoints.clip(tmp_path, quick_gelu=False)
    features = encode(with_weights("clip", tmp_path / "open_clip_model.safetensors"))
    assert_close(features, LIBRARY["clip"](model, FRAMES))
    assert np.abs(features - encode(with_weights("clip", checkpoint("clip")))).max() > 1e-3


def test_openai_weights_without_quickgelu_are_an_error(tmp_path):
    checkpoints.clip(tmp_path, quick_gelu=False)
    bits = [clip.OPENAI_SIGNS["ViT-L-14-quickgelu"] >> place & 1 for place in range(256)]
    projection = (torch.tensor(bits) - 0.5).view(16, 16)
    projection[0, :5] *= -1  # as after fine-tuning
    edit_weights(tmp_path, lambda tensors: tensors | {"text_projection": projection})
    with pytest.raises(SurgError, match="trained with QuickGELU, and would run without"):
        encode(with_weights("clip", tmp_path))


def test_clip_weights_of_unknown_activation_are_not_guessed_at(tmp_path):
    save_file(library_model("clip").state_dict(), tmp_path / "clip.safetensors")
    with pytest.raises(SurgError, match=r"no open_clip_config\.json"):
        encode(with_weights("clip", tmp_path / "clip.safetensors"))


def test_a_changed_and_saved_clip_is_a_backbone_that_open_clip_reads_too(tmp_path):
    loaded = clip.load_clip(with_weights("clip", checkpoint("clip")))
    checkpoints.scrambled(loaded.model, seed=1)
    loaded.save(tmp_path)
    expected = LIBRARY["clip"](open_clip.create_model(f"local-dir:{tmp_path}").eval(), FRAMES)
    assert_close(encode(with_weights("clip", tmp_path)), expected)
    assert_close(encode(with_weights("clip", tmp_path)), LIBRARY["clip"](loaded.model, FRAMES))
    assert_close(
        encode(with_weights("clip", checkpoint("clip"))),
        LIBRARY["clip"](library_model("clip"), FRAMES),
    )


def test_a_config_cannot_ask_for_attention_code_from_the_hub(tmp_path):
    folder = copied("dinov2", tmp_path)
    edit_config(folder, attn_implementation="no such code", _attn_implementation="no such code")
    assert load_network(with_weights("dinov2", folder)).model.config._attn_implementation == "sdpa"
