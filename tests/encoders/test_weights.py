"""Checkpoints that are incomplete, damaged or of another model never give features."""

import pickle
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from support import checkpoints
from support.checkpoints import checkpoint, edit_config, edit_weights, library_model
from support.encoders import assert_close, encode, with_weights

from surg.errors import SurgError
from surg.extract.encoders import (
    find_encoder,
    load_network,
    load_text,
)
from surg.study import open_study

A_WEIGHT = {
    "videomae": "videomae.layernorm.weight",
    "xclip": "mit.position_embedding",
    "vjepa2": "encoder.layernorm.bias",
    "dinov2": "embeddings.cls_token",
    "dinov3": "embeddings.register_tokens",
    "resnet50": "bn1.running_var",
    "clip": "visual.proj",
    "gpt2": "transformer.ln_f.weight",
}


def load(name, folder):
    encoder = with_weights(name, folder)
    return load_text(encoder, "cpu", {}) if name == "gpt2" else load_network(encoder)


@pytest.fixture
def dinov2(tmp_path):
    return shutil.copytree(checkpoint("dinov2"), tmp_path / "dinov2")


@pytest.mark.parametrize(("name", "key"), A_WEIGHT.items())
def test_a_reshaped_or_missing_weight_is_named(name, key, tmp_path):
    folder = shutil.copytree(checkpoint(name), tmp_path / name)
    edit_weights(folder, lambda tensors: tensors | {key: tensors[key][..., 1:].contiguous()})
    with pytest.raises(SurgError, match=rf"of another shape: \S*{key.split('.')[-1]}"):
        load(name, folder)
    edit_weights(folder, lambda tensors: {n: t for n, t in tensors.items() if n != key})
    with pytest.raises(SurgError, match=rf"missing: \S*{key.split('.')[-1]}"):
        load(name, folder)


def test_layers_that_the_config_leaves_out_are_an_error(dinov2):
    edit_config(dinov2, num_hidden_layers=1, out_features=None, out_indices=None)
    with pytest.raises(SurgError, match=r"left over: encoder\.layer\.1"):
        load("dinov2", dinov2)


@pytest.mark.parametrize(("name", "other"), [("vivit", "videomae"), ("dinov3", "resnet50")])
def test_another_architecture_is_named(name, other):
    with pytest.raises(SurgError, match=f"holds a '{other}' model, not {name}"):
        load(name, checkpoint(other))


@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
@pytest.mark.parametrize("keep", [0, 5, 200, -7])
def test_a_file_cut_short_is_named(dinov2, file, keep):
    (dinov2 / file).write_bytes((dinov2 / file).read_bytes()[:keep])
    with pytest.raises(SurgError, match=file):
        load("dinov2", dinov2)


@pytest.mark.parametrize(
    ("file", "message"), [("model.safetensors", "no weights"), ("config.json", "no config.json")]
)
def test_a_missing_file_is_named(dinov2, file, message):
    (dinov2 / file).unlink()
    with pytest.raises(SurgError, match=message):
        load("dinov2", dinov2)


def test_pickled_code_is_not_run(dinov2):
    class Touches:
        def __reduce__(self):
            return open, (str(dinov2 / "ran"), "w")

    weights = load_file(dinov2 / "model.safetensors")
    torch.save({**weights, "extra": Touches()}, dinov2 / "trained.pth")
    with pytest.raises(SurgError, match="runs no pickled code"):
        load("dinov2", dinov2 / "trained.pth")
    assert not (dinov2 / "ran").exists()


def test_shards_and_pickled_tensors_give_the_same_features(dinov2, tmp_path):
    expected = encode(with_weights("dinov2", dinov2))
    library_model("dinov2").save_pretrained(tmp_path / "shards", max_shard_size="30KB")
    sharded = with_weights("dinov2", tmp_path / "shards")
    assert len(sharded.files) > 2
    assert_close(encode(sharded), expected, 1e-6)
    checkpoints.as_pickled(dinov2)
    (dinov2 / "._model.safetensors").write_bytes(b"a Mac's companion file")
    assert_close(encode(with_weights("dinov2", dinov2)), expected, 1e-6)


def test_the_key_holds_no_path_and_the_files_cover_the_tokenizer(dinov2):
    here, there = with_weights("dinov2", dinov2), with_weights("dinov2", checkpoint("dinov2"))
    assert here.settings() == there.settings() != find_encoder("dinov2").settings()
    assert pickle.loads(pickle.dumps(here)) == here
    names = [path.name for path in with_weights("gpt2", checkpoint("gpt2")).files]
    assert names == ["model.safetensors", "config.json", "tokenizer.json"]


def test_misspelt_names_and_paths_get_a_remedy(tmp_path):
    with pytest.raises(SurgError, match="Did you mean 'vjepa2'"):
        find_encoder("vjepa")
    for path in (str(tmp_path / "absent"), "weights/absent.pth", "absent"):
        with pytest.raises(SurgError, match=r"are not at .*absent"):
            find_encoder("dinov2", path)


@pytest.mark.parametrize(
    ("name", "like", "command"),
    [("finetuned", "clip", "surg finetune"), ("surgical-ssl", "videomae", "surg pretrain")],
)
def test_what_a_study_trained_is_a_backbone_that_recalls_its_training(
    name, like, command, tmp_path
):
    study = open_study(tmp_path)
    with pytest.raises(SurgError, match=command):
        find_encoder(name, None, study)
    folder = shutil.copytree(checkpoint(like), tmp_path / "runs" / name)
    (folder / "training.json").write_text('{"train": {"videos": ["abc"]}}')
    encoder = find_encoder(name, None, study)
    assert_close(encode(encoder), encode(with_weights(like, checkpoint(like))), 1e-6)
    assert encoder.settings()["training"] == {"train": {"videos": ["abc"]}}


def test_naming_an_encoder_imports_no_model_library():
    script = (
        "import sys; from surg.extract.encoders import find_encoder;"
        "find_encoder('clip').settings(); print({'torch', 'huggingface_hub'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
