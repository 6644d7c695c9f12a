"""The CUDA tests and the GPU benchmarks, in one command that downloads nothing.

    python benchmarks/gpu.py

Full-size networks with random weights stand in for the real ones, in a temporary hub cache, and the
videos are synthetic. So the times are real, and the key frames and features mean nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import open_clip
import timm
import torch
import transformers
from common import draw_videos
from safetensors.torch import save_file

from surg.extract.encoders.records import RECORDS
from surg.extract.hub import INCEPTION

HERE = Path(__file__).parent


def snapshot(hub, repo):
    folder = hub / f"models--{repo.id.replace('/', '--')}"
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text(repo.revision)
    (folder / "snapshots" / repo.revision).mkdir(parents=True)
    return folder / "snapshots" / repo.revision


def stand_ins(hub):
    torch.manual_seed(0)
    folder, inception = snapshot(hub, INCEPTION), timm.create_model("inception_v3")
    with torch.no_grad():
        for _ in range(20):  # without batch-norm statistics, the activations overflow
            inception(torch.randn(2, 3, 224, 224))
    save_file(inception.state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text('{"architecture": "inception_v3"}')

    folder = snapshot(hub, RECORDS["dinov2"].encoder.source)
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    transformers.Dinov2Model(config).save_pretrained(folder)
    transformers.BitImageProcessor().save_pretrained(folder)

    folder, name = snapshot(hub, RECORDS["clip"].encoder.source), "ViT-L-14-quickgelu"
    save_file(open_clip.create_model(name).state_dict(), folder / "open_clip_model.safetensors")
    config = {"model_cfg": open_clip.get_model_config(name)}
    (folder / "open_clip_config.json").write_text(json.dumps(config))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries out this script")
    parser.add_argument("--videos", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=300, help="of the video that is scanned")
    args = parser.parse_args()
    device = ["--device", args.device]
    failed = subprocess.run(
        [sys.executable, "-m", "pytest", "-m", "cuda"], cwd=HERE.parent
    ).returncode
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        stand_ins(scratch / "hub")
        offline = os.environ | {"HF_HUB_CACHE": str(scratch / "hub"), "HF_HUB_OFFLINE": "1"}
        long = draw_videos(scratch / "long", 1, args.seconds, "640x480") / "videos/v0.mp4"
        short = sorted((draw_videos(scratch / "short", args.videos, 2) / "videos").iterdir())
        for script, *options in [
            ["scan.py", long],
            ["backbones.py", *short, "--backbone", "dinov2"],
            ["backbones.py", *short, "--backbone", "clip"],
            ["finetune.py", "speed"],
        ]:
            command = [sys.executable, HERE / script, *options, *device]
            failed |= subprocess.run(command, env=offline).returncode
    sys.exit(failed)


if __name__ == "__main__":
    main()
