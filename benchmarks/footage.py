"""Extraction from footage as users bring it, beside peers and beside other work.

    python benchmarks/footage.py VIDEO [--part decode|features|busy|cores]... [--copies 6]

Give a 1080p H.264 clip of about 40 s. `decode` and `features` take a frame a second, and need
decord, and torchcodec if it is to be compared. `busy` and `cores` draw synthetic footage.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import plain_features
from common import SURG, copy_video, cpu_model, draw_videos, measure

import surg
from surg.extract.decode import Frames, read_frames
from surg.extract.decode.process import stop_idle_decoders
from surg.video import Decoding, Video

PEERS = [name for name in plain_features.PEERS if find_spec(name)]


def decode(options, _):
    def ours():
        video = Video("a", (options.video,), rate=1.0)
        return Frames.join(read_frames(video, Decoding())).pixels

    readers = {name: partial(plain_features.PEERS[name], options.video) for name in PEERS}
    seconds = {
        name: min(timeit.repeat(read, number=1, repeat=2))
        for name, read in {**readers, "surg": ours}.items()
    }
    report("A frame a second", seconds)


def features(options, scratch):
    videos = [
        scratch / f"videos/v{number}{options.video.suffix}" for number in range(options.copies)
    ]
    videos[0].parent.mkdir()
    for number, video in enumerate(videos):
        copy_video(options.video, video, number)
    (scratch / "surg.toml").write_text("[workflow]\nmotion = false\n")
    extract = ["extract", "--backbone", "dinov2", "--sampler", "timeline", "--study", scratch]
    plain = [sys.executable, plain_features.__file__]
    seconds = {name: measure(*plain, name, scratch, *videos)[0] for name in PEERS}
    report("Files to cache with dinov2", seconds | {"surg": measure(*SURG, *extract)[0]})


def report(title, seconds):
    times = ", ".join(f"{name} {value:.2f} s" for name, value in seconds.items())
    print(f"{title}: {times}; {min(seconds[name] for name in PEERS) / seconds['surg']:.2f}x")


def busy(_, scratch):
    def extract(name):
        shutil.rmtree(scratch / name / "cache", ignore_errors=True)
        return measure(*SURG, "extract", "--sampler", "uniform", "--study", scratch / name)[0]

    for name in "ab":
        draw_videos(scratch / name, 17, 3)
    alone = extract("a")
    with ThreadPoolExecutor() as pool:
        together = max(pool.map(extract, "ab"))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            beside = extract("a")
        finally:
            spinner.kill()
    print(
        f"17 clips: alone {alone:.1f} s; two extractions at once {together / alone:.2f} times as "
        f"long; beside one busy process {beside / alone:.2f}"
    )


def cores(_, scratch):
    """With a stand-in model that costs nothing, on one core and on all."""
    import torch

    corners = torch.nn.Sequential(torch.nn.MaxPool2d(1, 112), torch.nn.Flatten())
    encoder = surg.encoder_from_module("corners", corners, normalisation="half")
    pictures = scratch / "pictures/videos/a"
    pictures.mkdir(parents=True)
    source = ["-f", "lavfi", "-i", "testsrc2=size=854x480,noise=alls=9:allf=t", "-frames:v", "40"]
    subprocess.run(["ffmpeg", "-v", "error", *source, pictures / "%06d.png"], check=True)
    for number in range(41, 801):
        shutil.copy(pictures / f"{number - 40:06}.png", pictures / f"{number:06}.png")
    (scratch / "pictures/surg.toml").write_text("[video]\nfps = 1\n[workflow]\nmotion = false\n")
    draw_videos(scratch / "clips", 12, 10, "1280x720")
    everything = os.sched_getaffinity(0)
    for name, sampler in {"pictures": "timeline", "clips": "uniform"}.items():
        seconds = []
        for allowed in (everything, {min(everything)}, everything):  # the first warms up
            shutil.rmtree(scratch / name / "cache", ignore_errors=True)
            stop_idle_decoders()
            os.sched_setaffinity(0, allowed)
            os.environ["OMP_NUM_THREADS"] = str(len(allowed))
            start, own = time.perf_counter(), time.process_time()
            result = surg.extract_features(scratch / name, [encoder], [sampler])
            assert all(problem.notice for problem in result.problems)
            seconds.append(time.perf_counter() - start)
        in_parent = (time.process_time() - own) / seconds[1]
        print(
            f"{name}: one core {seconds[1]:.1f} s, {len(everything)} cores {seconds[2]:.1f} s, "
            f"{np.divide(*seconds[1:]):.2f}x; {in_parent:.0%} of the work is outside the decoders"
        )


PARTS = {"decode": decode, "features": features, "busy": busy, "cores": cores}
if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--copies", type=int, default=6)
    options = parser.parse_args()
    print(cpu_model())
    for part in options.part or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](options, Path(folder))
