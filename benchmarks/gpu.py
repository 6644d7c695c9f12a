"""The CUDA tests and the GPU benchmarks, in one command that downloads nothing.

    python benchmarks/gpu.py [--part NAME]... [--video CLIP]...

A model that is not downloaded gets a full-size stand-in with random weights, in a temporary hub
cache. Its times are real, and its key frames and errors mean nothing. The same goes for the
synthetic videos, unless you give clips of your own.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch
import transformers
from common import draw_videos
from safetensors.torch import save_file

from surg.extract.encoders.records import RECORDS
from surg.extract.hub import INCEPTION

HERE = Path(__file__).parent
PARTS = {
    "tests": "-m pytest -q -m cuda -n 8",
    "errors": "benchmarks/backbones.py --errors --device cuda",
    "scan": "benchmarks/scan.py --device cuda",
    "feed": "benchmarks/feed.py",
    "gcn": "benchmarks/gcn.py --full cuda",
    "finetune": "benchmarks/finetune.py speed --device cuda",
}


def inception(folder):
    model = timm.create_model("inception_v3")
    with torch.no_grad():
        for _ in range(20):  # without batch-norm statistics, the activations overflow
            model(torch.randn(2, 3, 224, 224))
    save_file(model.state_dict(), folder / "model.safetensors")


def dinov2(folder):
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    transformers.Dinov2Model(config).save_pretrained(folder)


def videomae(folder):
    config = transformers.VideoMAEConfig(use_mean_pooling=False)
    transformers.VideoMAEModel(config).save_pretrained(folder)


def fill_hub(hub):
    torch.manual_seed(0)
    for stand_in in (inception, dinov2, videomae):
        name = stand_in.__name__
        repo = RECORDS[name].encoder.source if name in RECORDS else INCEPTION
        folder, revision = hub / f"models--{repo.id.replace('/', '--')}", repo.revision or "0" * 40
        (folder / "refs").mkdir(parents=True)
        (folder / "refs/main").write_text(revision)
        snapshot = folder / "snapshots" / revision
        if weights := repo.local("model.safetensors"):
            shutil.copytree(weights.parent, snapshot)
        else:
            snapshot.mkdir(parents=True)
            stand_in(snapshot)
        print(f"{name}: {'real' if weights else 'random'} weights", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--video", action="append", type=Path)
    args = parser.parse_args()
    failed = 0
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        fill_hub(scratch / "hub")
        offline = os.environ | {"HF_HUB_CACHE": str(scratch / "hub"), "HF_HUB_OFFLINE": "1"}
        clips = args.video or [draw_videos(scratch, 1, 120, "640x480") / "videos/v0.mp4"]
        for part in args.part or PARTS:
            words = [*PARTS[part].split(), *(clips if part in ("scan", "errors") else ())]
            done = subprocess.run([sys.executable, *words], env=offline, cwd=HERE.parent)
            failed |= done.returncode
    sys.exit(failed)


if __name__ == "__main__":
    main()
