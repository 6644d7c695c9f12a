"""Backbone features from files to the cache, beside the plain way and the arithmetic limit.

    python benchmarks/backbones.py VIDEO... [--backbone dinov2|clip] [--device cpu|cuda]
    python benchmarks/backbones.py VIDEO... --backbone NAME --errors

The plain way decodes with decord, then runs the stock processor and the float32 model on each
video's 16 frames in turn, and saves a file for each. Both sides load their model inside the timing,
and import their libraries outside it. surg is timed without and with the motion that a skill study
measures. Run it twice, as the first run converts the encoder.

`--errors` instead gives the error of each reduced
precision that this machine has, as a share of the typical distance between two frames' features.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import decord
import numpy as np
import open_clip
import torch
from common import cpu_model, matmul_rate
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

import surg
from surg.extract.encoders import find_encoder, load_vision
from surg.extract.encoders.precision import quick_precisions, rounding_error
from surg.extract.sampling import sample_video
from surg.video import Decoding, Video

# Layers and width; both have 257 tokens a frame.
SHAPES = {"dinov2": (12, 384), "clip": (24, 1024)}


def stock_model(backbone, device):
    """A function from pictures to features, as the library's own example has it."""
    if backbone == "clip":
        model, _, prepare = open_clip.create_model_and_transforms("ViT-L-14-quickgelu", "openai")
        model.eval().to(device)
        return lambda images: model.encode_image(
            torch.stack([prepare(image) for image in images]).to(device)
        )
    name = "facebook/dinov2-small"
    model, prepare = AutoModel.from_pretrained(name), AutoImageProcessor.from_pretrained(name)
    model.to(device)
    return lambda images: model(**prepare(images, return_tensors="pt").to(device)).pooler_output


@torch.no_grad()
def plain(videos, backbone, device, out):
    encode = stock_model(backbone, device)
    for number, video in enumerate(videos):
        reader = decord.VideoReader(str(video))
        frames = reader.get_batch(np.linspace(0, len(reader) - 1, 16).round()).asnumpy()
        np.save(out / f"{number}.npy", encode([Image.fromarray(f) for f in frames]).cpu().numpy())


def compare(videos, backbone, device="cpu"):
    with tempfile.TemporaryDirectory() as folder:
        study = Path(folder)
        (study / "videos").mkdir()
        for video in videos:
            shutil.copy(video, study / "videos")
        start = time.perf_counter()
        plain(videos, backbone, device, study)
        stock = time.perf_counter() - start
        print(f"{backbone}: plain {stock:.1f} s")
        for title, motion in {"16 frames": "false", "16 frames and motion": "true"}.items():
            shutil.rmtree(study / "cache", ignore_errors=True)
            (study / "surg.toml").write_text(f"[workflow]\nmotion = {motion}\n")
            start = time.perf_counter()
            surg.extract_features(study, [backbone], ["uniform"], device=device)
            ours = time.perf_counter() - start
            machine = surg.open_cache(study / "cache").find("features", backbone).attrs["machine"]
            line = f"surg, {title}: {ours:.1f} s ({machine['precision']}), {stock / ours:.2f}x"
            if device == "cpu":
                layers, width = SHAPES[backbone]
                operations = 16 * len(videos) * layers * 257 * (24 * width**2 + 4 * 257 * width)
                line += f", {operations / matmul_rate() / ours:.0%} of the float32 limit"
            print(line)


def errors(videos, backbone, device):
    encoder = find_encoder(backbone)
    clips = np.stack([
        sample_video(Video(v.stem, (v,)), Decoding(), scanner=None, watch=lambda _: None)
        .frames["uniform"].pixels for v in videos
    ])  # fmt: skip
    items = clips if encoder.kind == "video" else clips[:, ::4].reshape(-1, *clips.shape[2:])
    exact = load_vision(encoder, device, {"precision": "float32"})(items)
    for precision in quick_precisions(encoder, device):
        found = load_vision(encoder, device, {"precision": precision})(items)
        print(f"{backbone} in {precision}: {rounding_error(found, exact):.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--backbone", default="dinov2")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--errors", action="store_true")
    args = parser.parse_args()
    print(cpu_model())
    if args.errors:
        errors(args.videos, args.backbone, args.device)
    else:
        compare(args.videos, args.backbone, args.device)
