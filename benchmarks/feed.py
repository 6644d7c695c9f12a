"""Is a GPU kept fed? Files to VideoMAE features, beside a DataLoader with a decord worker a core.

    python benchmarks/feed.py [--videos 96] [--seconds 60] [--size 1920x1080] [--device cuda]

Each side is a whole process, in half precision, on synthetic H.264 clips. The baseline takes 16
frames. surg is timed for those alone, and with the motion that a skill study also measures.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import SURG, cpu_model, draw_videos, measure


class Clips:
    def __init__(self, videos):
        self.videos = videos

    def __len__(self):
        return len(self.videos)

    def __getitem__(self, number):
        import decord

        reader = decord.VideoReader(str(self.videos[number]), width=224, height=224, num_threads=2)
        return reader.get_batch(np.linspace(0, len(reader) - 1, 16).round()).asnumpy()


def plain(study, device):
    import torch
    from transformers import VideoMAEModel

    clips = Clips(sorted((study / "videos").iterdir()))
    loader = iter(torch.utils.data.DataLoader(clips, 2, num_workers=torch.get_num_threads()))
    model = VideoMAEModel.from_pretrained("MCG-NJU/videomae-base").to(device)
    with torch.inference_mode(), torch.autocast(device):
        for number, batch in enumerate(loader):
            frames = (batch.to(device).permute(0, 1, 4, 2, 3) / 255 - 0.45) / 0.225
            tokens = model(frames).last_hidden_state.unflatten(1, (8, -1)).mean(2)
            np.save(study / f"{number}.npy", tokens.float().cpu().numpy())


def compare(study, device):
    baseline, _ = measure(sys.executable, __file__, "--plain", study, "--device", device)
    print(f"DataLoader with decord: {baseline:.1f} s", flush=True)
    extract = ["extract", "--backbone", "videomae", "--sampler", "uniform", "--device", device]
    for title, motion in {"16 frames": "false", "16 frames and motion": "true"}.items():
        shutil.rmtree(study / "cache", ignore_errors=True)
        (study / "surg.toml").write_text(f"[workflow]\nmotion = {motion}\n")
        seconds, peak = measure(*SURG, *extract, "--study", study)
        print(f"surg, {title}: {seconds:.1f} s, {baseline / seconds:.2f}x, {peak:,.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=96)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--size", default="1920x1080")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--plain", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.plain:
        sys.exit(plain(args.plain, args.device))
    print(f"{cpu_model()}; {args.videos} clips of {args.seconds:g} s at {args.size}")
    with tempfile.TemporaryDirectory() as folder:
        compare(draw_videos(Path(folder), args.videos, args.seconds, args.size), args.device)
