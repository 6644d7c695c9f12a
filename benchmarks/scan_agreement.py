"""How far the default scan's choice lies from the exact one's.

    python benchmarks/scan_agreement.py [VIDEO...]

Without videos it draws synthetic ones, each hard for a shortcut in its own way, from the two
sample photographs that come with scikit-learn.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from common import cpu_model
from PIL import Image
from sklearn.datasets import load_sample_images

from surg.extract.sampling import sample_video
from surg.extract.scan import choose_scan, load_scanner
from surg.video import Decoding, Video

NEAR = 0.01
KINDS = ("still stretches", "slow drift", "cuts", "flicker", "brief events", "busy")


def draw(kind: str, count: int, path: Path) -> Path:
    photos = [Image.fromarray(photo) for photo in load_sample_images().images]
    rng = np.random.default_rng(0)

    def view(photo: int, phase: float) -> np.ndarray:
        left, top = 160 + 150 * np.sin(phase), 93 + 90 * np.sin(1.7 * phase)
        box = (left, top, left + 320, top + 240)
        return np.array(photos[photo].resize((320, 240), Image.Resampling.BILINEAR, box), float)

    frames, phase = [], 0.0
    for n in range(count):
        if kind == "still stretches":
            phase += 0.03 * (n * 5 // count % 2 == 0)
            frame = view(0, phase)
        elif kind == "slow drift":
            frame = view(1, 1.5 * n / count)
        elif kind == "cuts":
            frame = view(n // 23 % 2, n // 23 + n / 2000)
        elif kind == "flicker":
            frame = view(0, n / 1000) * (0.3 if n % 14 == 3 else 1)
        elif kind == "brief events":
            frame = view(0, 0)
            if n % 41 in (20, 21):
                frame[80:160, 120:200] = view(1, 0)[80:160, 120:200]
        else:
            frame = view(1, n / 60)
        frames.append(np.uint8(np.clip(frame + rng.normal(0, 1.5, frame.shape), 0, 255)))
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "320x240", "-r", "30", "-i", "-"]
    command = ["ffmpeg", "-v", "error", *raw, "-preset", "veryfast", "-pix_fmt", "yuv420p", path]
    subprocess.run(command, input=np.stack(frames).tobytes(), check=True)
    return path


def compare(paths: list[Path], scratch: Path) -> None:
    exact_scanner = load_scanner(True, choose_scan("cpu", exact=True), "cpu")
    default_scanner = load_scanner(False, choose_scan("cpu", exact=False), "cpu")
    print(f"{cpu_model()}\n")
    print("| Clip | Frames | Exact pool | Default pool | Shift | Of a re-encoded copy |")
    print("|---|---|---|---|---|---|")
    shifts = []
    for path in paths:
        exact, default = scan(path, exact_scanner), scan(path, default_scanner)
        shifts.append(shift(exact, default))
        of_copy = ""
        if shifts[-1] > NEAR:  # is the exact choice itself any steadier?
            copy = scratch / "copy.mkv"
            subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", path, copy], check=True)
            of_copy = f"{shift(exact, scan(copy, exact_scanner)):.2%}"
        print(
            f"| {path.stem} | {len(exact.index)} | {len(exact.key_rows)} "
            f"| {len(default.key_rows)} | {shifts[-1]:.2%} | {of_copy} |",
            flush=True,
        )
    print(f"\nShift, as a share of the clip: mean {np.mean(shifts):.2%}, worst {max(shifts):.2%}")


def scan(path: Path, scanner):
    video = Video(path.stem, (path,))
    return sample_video(video, Decoding(), scanner=scanner, watch=lambda _: None).scan


def shift(exact, other) -> float:
    chosen = [own.arrays()["selected"] for own in (exact, other)]
    return np.abs(np.subtract(*chosen)).mean() / len(exact.index)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*", type=Path)
    parser.add_argument("--frames", type=int, default=600, help="of each synthetic clip")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        drawn = (draw(kind, args.frames, Path(folder, f"{kind}.mp4")) for kind in KINDS)
        compare(args.videos or list(drawn), Path(folder))
