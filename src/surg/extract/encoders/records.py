"""The built-in encoders. A new checkpoint of a known architecture is one more record here."""

from dataclasses import dataclass
from typing import Any

from surg.extract.encoders.encoder import Encoder
from surg.extract.hub import Repo
from surg.study.settings.encoders import NORMALISATIONS, Normalisation

IMAGENET = Normalisation.model_validate(NORMALISATIONS["imagenet"])
HALF = Normalisation.model_validate(NORMALISATIONS["half"])
CLASS_TOKEN = "class token after the final norm"
OVER_SPACE = "last layer, mean over space"


@dataclass(frozen=True)
class Record:
    encoder: Encoder
    megabytes: int
    licence: str
    gated: bool = False


def _transformers(name: str, kind: Any, source: Repo, pooling: str, **rest: Any) -> Encoder:
    defaults: Any = {"architecture": name, "family": name, "normalisation": IMAGENET}
    return Encoder(name, kind, "transformers", source=source, pooling=pooling, **defaults | rest)


_RECORDS = [
    Record(
        _transformers(
            "dinov2", "image",
            Repo("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
            CLASS_TOKEN,
        ),
        88, "Apache-2.0",
    ),
    Record(
        _transformers(
            "dinov3", "image", Repo("facebook/dinov3-vitb16-pretrain-lvd1689m"), CLASS_TOKEN,
            architecture="dinov3_vit",
        ),
        343, "DINOv3 licence", gated=True,
    ),
    Record(
        Encoder(
            "clip", "image", "open_clip", None,
            Repo(
                "timm/vit_large_patch14_clip_224.openai", "18d0535469bb561bf468d76c1d73aa35156c922b"
            ),
            "projection, not normalised", family="clip",
        ),
        1711, "MIT",
    ),
    Record(
        Encoder(
            "resnet50", "image", "timm", "resnet50",
            Repo("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef"),
            OVER_SPACE, family="resnet",
        ),
        102, "Apache-2.0",
    ),
    # These two are what the second paper's baselines start from.
    Record(
        Encoder(
            "resnet50-v1", "image", "timm", "resnet50",
            Repo("timm/resnet50.tv_in1k", "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"),
            OVER_SPACE, family="resnet",
        ),
        102, "BSD-3-Clause",
    ),
    Record(
        Encoder(
            "clip-rn50", "image", "open_clip", None,
            Repo("timm/resnet50_clip.openai", "ec3d92cf63a5f9d591f0d611b736895966c73076"),
            "projection, not normalised", family="clip",
        ),
        408, "MIT",
    ),
    Record(
        _transformers("videomae", "video", Repo("MCG-NJU/videomae-base"), OVER_SPACE),
        377, "CC BY-NC 4.0",
    ),
    Record(
        _transformers(
            "vivit", "video", Repo("google/vivit-b-16x2-kinetics400"), OVER_SPACE,
            normalisation=HALF,
        ),
        356, "MIT",
    ),
    Record(
        _transformers(
            "xclip", "video", Repo("microsoft/xclip-base-patch16-16-frames"),
            "frame tokens of the temporal transformer",
        ),
        780, "MIT",
    ),
    Record(
        _transformers(
            "vjepa2", "video",
            Repo("facebook/vjepa2-vitl-fpc64-256", "b3c1679b7c34d3255ef3547f27c7b226aefab26f"),
            OVER_SPACE,
        ),
        1304, "MIT",
    ),
    Record(
        _transformers(
            "gpt2", "text",
            Repo("openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e"),
            "last layer, mean over tokens", normalisation=None,
        ),
        548, "MIT",
    ),
]  # fmt: skip
RECORDS = {record.encoder.name: record for record in _RECORDS}

# What a study trains for itself, in runs/NAME: its architecture, and the command that writes it.
TRAINED = {"finetuned": ("clip", "surg finetune"), "surgical-ssl": ("videomae", "surg pretrain")}
