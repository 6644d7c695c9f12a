"""Time and memory of whole commands, on a usual input and on one ten times its size."""

import argparse
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pytest
from common import SURG, cpu_model, draw_videos, measure, tiny_backbone

import surg
from surg.cache import Cache


def row(title: str, *commands: list[object]) -> None:
    cells = [f"{s:.2f} s, {mb:.0f} MB" for s, mb in (measure(*command) for command in commands)]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def many_videos(scratch: Path, backbone: list[object]) -> None:
    print("\n| Videos of 0.6 s | 200 | 2,000 |\n|---|---|---|")
    studies = [draw_videos(scratch / f"n{count}", count, 0.6, "64x48") for count in (200, 2000)]
    for study in studies:
        rng = np.random.default_rng(0)
        lines = [f"v{n},t{n // 5},{rng.integers(1, 6)}" for n in range(int(study.name[1:]))]
        (study / "ratings.csv").write_text("\n".join(["video,trainee,flow", *lines]))
    extract = ["extract", "--sampler", "uniform", *backbone]
    commands = {
        "extract": extract,
        "extract again": extract,
        "check": ["check"],
        "cache ls": ["cache", "ls"],
        "cache verify": ["cache", "verify"],
    }
    for title, words in commands.items():
        row(title, *([*SURG, *words, "--study", study] for study in studies))


def long_videos(scratch: Path, backbone: list[object]) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.inception import use_tiny_inception

    use_tiny_inception(scratch, pytest.MonkeyPatch())  # the pipeline is measured, not the network
    for sampler, minutes in {"ca": (1, 10), "uniform": (6, 60)}.items():
        print(f"\n| One video | {minutes[0]} min | {minutes[1]} min |\n|---|---|---|")
        studies = [draw_videos(scratch / f"{sampler}{m}", 1, 60 * m) for m in minutes]
        extract = [*SURG, "extract", "--sampler", sampler, *backbone, "--study"]
        row(f"extract --sampler {sampler}", *([*extract, study] for study in studies))


def loading(scratch: Path, _: list[object]) -> None:
    features = np.random.default_rng(0).random((200_000, 768), "float32")
    np.save(scratch / "features.npy", features)
    cache = Cache(scratch / "cache")
    cache.create()
    target = cache.set_for("features", "clip", {"synthetic": True})
    for number, rows in enumerate(np.split(features, 100)):
        cache.index.put(f"VID{number}", {"key": str(number)})
        with target.write(str(number), f"VID{number}", {}) as draft:
            draft.append(features=rows)
    cache.name(target, "clip", "labelled")
    readers = {
        "one .npy file": lambda: np.load(scratch / "features.npy"),
        "the cache": lambda: dict(surg.open_cache(cache.path).features("clip")),
    }
    print()
    for name, read in readers.items():
        print(f"200,000 features from {name}: {min(timeit.repeat(read, number=1, repeat=5)):.3f} s")


PARTS = {"many": many_videos, "long": long_videos, "loading": loading}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--part", action="append", choices=PARTS)
args = parser.parse_args()
print(cpu_model())
with tempfile.TemporaryDirectory() as folder:
    tiny = tiny_backbone(Path(folder, "weights"))
    for part in args.part or PARTS:
        PARTS[part](Path(folder), tiny)
