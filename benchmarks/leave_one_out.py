"""Does leaving one out cost more than its job? Two synthetic studies, and each ten times as large.

python benchmarks/leave_one_out.py [--trainees 8] [--surgeries 5] [--frames 2000]

The skill study trains `auto` under `--split louo`. The workflow study has CholecT50's layout and
100 triplets, and trains the untrained heads under `--split surgery`. Their features are planted.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import SURG, cpu_model
from threadpoolctl import threadpool_limits

import surg
from surg.study.workflow.official import CHOLECT50_FOLDS
from surg.workspace import load_study

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import datasets, scored
from support.caches import fill_cache

ATTEMPTS = 5
DIMENSIONS = 6
WIDTH = 384  # of the skill study's features
GROWTH = 10


def skill_study(folder: Path, trainees: int) -> dict[str, object]:
    """Write the study, and give the options that train it."""
    rng = np.random.default_rng(0)
    ratings, skill = scored.planted_ratings(rng, trainees, ATTEMPTS, DIMENSIONS)
    features = scored.planted_features(rng, ratings, skill, 0.8, 4) @ rng.normal(size=(4, WIDTH))
    features += rng.normal(size=features.shape)
    scored.write_study(folder, ratings, {("synthetic", "ca"): features})
    return {"heads": ["auto"], "split": "louo"}


def workflow_study(folder: Path, surgeries: int, frames: int) -> dict[str, object]:
    numbers = sorted(number for fold in CHOLECT50_FOLDS for number in fold)[:surgeries]
    datasets.write_cholect50(folder / "cholect50", numbers, frames, footage=False)
    # Videos that the cache knows need not be on disk.
    cache = fill_cache(folder)
    for video in (f"VID{number:02d}" for number in numbers):
        cache.index.put(video, {"content": video, "key": video})
    study, _ = load_study(datasets.write_study(folder, "cholect50"))
    features, prompts = datasets.planted_features(study.labels, noise=8)
    fill_cache(folder, features, "clip", "labelled", texts=prompts)
    return {"heads": ["zero-shot"], "split": "surgery"}


def seconds_to_evaluate(folder: Path, *options: str) -> float:
    start = time.perf_counter()
    command = [*SURG, "evaluate", "--study", folder, *options]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def costs(folder: Path, training: dict[str, object]) -> dict[str, float]:
    with threadpool_limits(1):  # so that setting up is quick
        surg.train_heads(folder, **training)
    files = [path for path in (folder / "runs").rglob("*") if path.is_file()]
    return {
        "runs/, MB": sum(path.stat().st_size for path in files) / 1e6,
        "surg evaluate, s": seconds_to_evaluate(folder),
        "surg evaluate --report, s": seconds_to_evaluate(folder, "--report"),
    }


def compare(unit: str, size: int, write_study) -> None:
    found = []
    for count in (size, GROWTH * size):
        with tempfile.TemporaryDirectory() as scratch:
            found.append(costs(Path(scratch), write_study(Path(scratch), count)))
    small, large = found
    print(f"\n{unit:28}{size:8}{GROWTH * size:8}{'ratio':>8}")
    for cost in small:
        print(f"{cost:28}{small[cost]:8.1f}{large[cost]:8.1f}{large[cost] / small[cost]:8.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainees", type=int, default=8)
    parser.add_argument("--surgeries", type=int, choices=(3, 4, 5), default=5)
    parser.add_argument("--frames", type=int, default=2000, help="of each surgery")
    options = parser.parse_args()
    print(cpu_model())
    compare("Trainees", options.trainees, skill_study)
    compare("Surgeries", options.surgeries, partial(workflow_study, frames=options.frames))


if __name__ == "__main__":
    main()
