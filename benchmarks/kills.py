"""Kill `surg extract` at random moments, and compare what it ends with to an undisturbed run."""

import argparse
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from common import SURG, cpu_model, draw_videos, tiny_backbone

import surg

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=50)
args = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    calm = draw_videos(Path(scratch, "calm"), count=12, seconds=0.7)
    killed = shutil.copytree(calm, Path(scratch, "killed"))
    extract = [*SURG, "extract", *tiny_backbone(Path(scratch, "weights")), "--study"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    subprocess.run([*extract, calm], check=True, **quiet)
    seconds = time.perf_counter() - start
    expected = {
        v: a.tobytes() for v, a in surg.open_cache(calm / "cache").features("resnet50").items()
    }

    rng, kills, endings = random.Random(0), 0, 0
    published = set()
    while kills < args.kills or published:
        command = subprocess.Popen([*extract, killed], **quiet)
        try:
            status = command.wait(rng.uniform(0, seconds / 2) if kills < args.kills else None)
        except subprocess.TimeoutExpired:
            command.kill()
            command.wait()
            kills += 1
            before, published = published, set(killed.glob("cache/*/*/v*")) | {killed}
            assert before <= published, "a finished entry was lost"
            continue
        assert status == 0
        found = surg.open_cache(killed / "cache").features("resnet50")
        assert {video: array.tobytes() for video, array in found.items()} == expected
        assert not surg.verify_cache(killed / "cache").problems
        assert not list(killed.rglob(".partial*"))
        shutil.rmtree(killed / "cache")
        endings, published = endings + 1, set()
print(f"{cpu_model()}\n{kills} kills over {endings} extractions: all ended bit for bit the same.")
