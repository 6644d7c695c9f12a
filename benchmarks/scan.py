"""`surg keyframes`, exact and by default, beside the plain scan. Each is timed as a whole process.

    python benchmarks/scan.py VIDEO... [--device cpu|cuda]

The plain scan gets the batch size that is quickest here. The channels-last one reads our pixels, so
its pool is also the float32 reference for the exact scan. Their time does not depend on what a
video shows, so they run on the first one, and are scaled to the others. Give videos of one size.
"""

import argparse
import json
import subprocess
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import plain_scan
from common import SURG, cpu_model, matmul_rate

from surg.extract.decode import read_frames
from surg.extract.scan import choose_scan
from surg.video import Decoding, Video

OPERATIONS = 2 * 2.84e9  # of InceptionV3 on one frame of 224 x 224


def best_batch(embed, device):
    def seconds_a_frame(size):
        run = partial(embed, np.zeros((size, 224, 224, 3), np.uint8))
        return min(timeit.repeat(run, number=1, repeat=3)) / size

    return min((2, 4, 8, 16) if device == "cpu" else (32, 128, 512), key=seconds_a_frame)


def timed(*command):
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start, json.loads(done.stdout)


def compare(videos, device="cpu"):
    batch = best_batch(plain_scan.load(device, False), device)
    channels_last = plain_scan.load(device, True)
    print(f"Plain batches of {batch}; the default scan runs in", choose_scan(device, False))
    baselines = None
    for video in videos:
        options = [video, "--device", device]
        default, found = timed(*SURG, "keyframes", *options, "--json")
        exact, truth = timed(*SURG, "keyframes", *options, "--json", "--exact")
        count = truth["frames"]
        if baselines is None:
            plain, _ = timed(sys.executable, plain_scan.__file__, *options, "--batch", batch)
            start = time.perf_counter()
            batches = read_frames(Video(video.stem, (video,)), Decoding())
            reference = plain_scan.pool((frames.pixels for frames in batches), channels_last)
            baselines = np.array([plain, time.perf_counter() - start]) / count
            print(
                f"{len(set(reference) ^ set(truth['pool']))} of {len(reference)} key frames differ"
            )
        plain, tuned = baselines * count
        shift = np.abs(np.subtract(found["selected"], truth["selected"])).mean() / count
        print(
            f"{video.name}, {count} frames: plain {plain:.1f} s; channels-last {tuned:.1f} s, "
            f"start-up aside\n  exact {exact:.1f} s: {plain / exact:.2f}x, {tuned / exact:.2f}x; "
            f"pool {len(truth['pool'])}\n"
            f"  default {default:.1f} s: {plain / default:.2f}x, {tuned / default:.2f}x; "
            f"shift {shift:.2%}, pool {len(found['pool'])}"
        )
        if device == "cpu":
            print(f"  exact reaches {count * OPERATIONS / matmul_rate() / exact:.0%} of the limit")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    print(cpu_model())
    compare(args.videos, args.device)
