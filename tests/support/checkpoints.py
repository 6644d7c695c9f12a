"""Tiny random checkpoints of the real classes, saved in the layouts that are published.

Each builder writes `folder` and returns the library's own model, in eval mode. `checkpoint(name)`
gives a folder that is built once a process and must not be changed.
"""

import atexit
import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

WIDTH = 24
LAYERS = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 2}
MLP = {"intermediate_size": 32}


def scrambled(model, seed=0):
    """Libraries start biases, norms and position tables at constants, which would hide a loss."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            noise = torch.randn(weight.shape, generator=generator)
            if weight.ndim < 2:
                is_gain = name.endswith(("weight", "lambda1"))
                weight.copy_(0.1 * noise + is_gain)
            elif any(word in name for word in ("position", "token", "wpe", "wte")):
                weight.copy_(0.3 * noise)
            else:
                weight.copy_(noise / weight[0].numel() ** 0.5)
    return model.eval()


def edit_weights(folder, edit):
    """Replace the tensors in `folder` with `edit(tensors)`."""
    (path,) = Path(folder).glob("*.safetensors")
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(edit(tensors), path, metadata={"format": "pt"})


def edit_config(folder, **changes):
    path = Path(folder) / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def as_pickled(folder):
    """Leave only pytorch_model.bin, as older checkpoints do."""
    path = Path(folder) / "model.safetensors"
    torch.save(load_file(path), path.with_name("pytorch_model.bin"))
    path.unlink()


def _saved(model, folder, seed):
    from transformers.utils import logging

    logging.disable_progress_bar()
    scrambled(model, seed).save_pretrained(folder)
    return model


def videomae(folder, seed=0, classifier=False, **config):
    """Pretraining or classification layout, with `q_bias` and `v_bias` and no key bias."""
    import transformers as hf

    decoder = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, **MLP}
    defaults = {**LAYERS, **MLP, **{f"decoder_{key}": value for key, value in decoder.items()}}
    defaults |= {"patch_size": 32, "use_mean_pooling": classifier}
    build = hf.VideoMAEForVideoClassification if classifier else hf.VideoMAEForPreTraining
    model = _saved(build(hf.VideoMAEConfig(**defaults | config)), folder, seed)
    edit_weights(
        folder,
        lambda tensors: {
            name.replace("query.bias", "q_bias").replace("value.bias", "v_bias"): tensor
            for name, tensor in tensors.items()
        },
    )
    return model


def vivit(folder, seed=0, **config):
    """A 32-frame classifier without a pooler, in pytorch_model.bin."""
    import transformers as hf

    config = hf.VivitConfig(**{**LAYERS, **MLP, "tubelet_size": [2, 32, 32], **config})
    model = _saved(hf.VivitForVideoClassification(config), folder, seed)
    as_pickled(folder)
    return model


def xclip(folder, seed=0, **vision):
    import transformers as hf

    mit = {f"mit_{key}": value for key, value in {**LAYERS, **MLP, "hidden_size": 16}.items()}
    config = hf.XCLIPConfig(
        text_config={**LAYERS, **MLP, "vocab_size": 8, "bos_token_id": 0, "eos_token_id": 2},
        vision_config={**LAYERS, **MLP, **mit, "patch_size": 32, "num_frames": 16, **vision},
        projection_dim=16,
        prompt_layers=1,
        prompt_num_attention_heads=2,
    )
    return _saved(hf.XCLIPModel(config), folder, seed)


def vjepa2(folder, seed=0, **config):
    """Made for 64 frames of 256 pixels, with its predictor."""
    import transformers as hf

    predictor = {f"pred_{key}": value for key, value in LAYERS.items()}
    config = hf.VJEPA2Config(**{**LAYERS, **predictor, "patch_size": 32, **config})
    return _saved(hf.VJEPA2Model(config), folder, seed)


def dinov2(folder, seed=0, **config):
    """Made for larger pictures than 224 pixels, as the published one is."""
    import transformers as hf

    config = hf.Dinov2Config(**{**LAYERS, "patch_size": 32, "image_size": 512, **config})
    return _saved(hf.Dinov2Model(config), folder, seed)


def dinov3(folder, seed=0, **config):
    import transformers as hf

    defaults = {**LAYERS, **MLP, "patch_size": 32, "num_register_tokens": 4}
    return _saved(hf.DINOv3ViTModel(hf.DINOv3ViTConfig(**defaults | config)), folder, seed)


def resnet50(folder, seed=0):
    """timm's hub layout, with narrow bottleneck blocks."""
    import timm
    from timm.models._hub import save_for_hf

    narrow = {"layers": [1, 1, 1, 1], "channels": [4, 4, 4, 4]}
    model = scrambled(timm.create_model("resnet50", num_classes=3, **narrow), seed)
    save_for_hf(model, folder, model_args=narrow, safe_serialization=True)
    return model


@cache
def _share_clips_tokenizer():
    """Each new one reads the whole vocabulary, which takes longer than loading a tiny model."""
    from open_clip import factory

    factory.SimpleTokenizer = cache(factory.SimpleTokenizer)


def clip(folder, seed=0, quick_gelu=True, image_size=224, patch_size=32, layers=2, width=16):
    """open_clip's hub layout. Embeddings have `width` numbers."""
    import open_clip

    _share_clips_tokenizer()
    tower = {"width": width, "layers": layers}
    config = {
        "embed_dim": width,
        "quick_gelu": quick_gelu,
        "vision_cfg": {
            **tower,
            "image_size": image_size,
            "patch_size": patch_size,
            "head_width": 8,
        },
        "text_cfg": {**tower, "context_length": 77, "vocab_size": 49408, "heads": 2},
    }
    preprocess = {"mean": open_clip.OPENAI_DATASET_MEAN, "std": open_clip.OPENAI_DATASET_STD}
    model = scrambled(open_clip.CLIP(**config), seed)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "open_clip_config.json").write_text(
        json.dumps({"model_cfg": config, "preprocess_cfg": preprocess})
    )
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return model


def gpt2(folder, seed=0, positions=256):
    """With a tokenizer that gives one token a byte, and no pad token."""
    import transformers as hf
    from tokenizers.pre_tokenizers import ByteLevel

    tokens = [*sorted(ByteLevel.alphabet()), "<|endoftext|>"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    hf.GPT2Tokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    config = hf.GPT2Config(
        vocab_size=257, n_positions=positions, n_embd=WIDTH, n_layer=2, n_head=2,
        bos_token_id=256, eos_token_id=256,
    )  # fmt: skip
    return _saved(hf.GPT2LMHeadModel(config), folder, seed)


BUILDERS = {
    build.__name__: build
    for build in (videomae, vivit, xclip, vjepa2, dinov2, dinov3, resnet50, clip, gpt2)
}


@cache
def _built(name):
    folder = Path(tempfile.mkdtemp(prefix=f"tiny-{name}-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder, BUILDERS[name](folder)


def checkpoint(name):
    """The folder to pass as `weights`."""
    return str(_built(name)[0])


def library_model(name):
    """The model that `checkpoint(name)` was saved from."""
    return _built(name)[1]
