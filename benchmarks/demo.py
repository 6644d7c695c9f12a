"""Runs `surg demo` for several generator seeds, and checks what it promises.

    python benchmarks/demo.py [--seeds 0 1 2 3 4]

Each demo must end within three minutes, CA-Frame must pick its own frames in every whole attempt,
and the video-only models must beat the mean on held-out trainees.
Weights must be downloaded already.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import SURG, cpu_model, measure

import surg

MODELS = ("paper", "auto")
MOST_SECONDS = 180
GIVE_UPS = 2  # too short for 16 key frames


def check(seed, folder):
    """Print the row of one seed, and return whether it keeps every promise."""
    seconds, _ = measure(*SURG, "demo", str(folder), "--seed", str(seed))
    cache = surg.open_cache(folder / "cache")
    entries = cache.features("dinov2", "ca").entries.values()
    fallbacks = sum(entry.attrs["fallback"] for entry in entries) - GIVE_UPS
    pools = [len(pool) for pool in cache.scans().values()]
    scores = {
        row["head"]: row["metrics"]
        for row in surg.evaluate_runs(folder).to_json()
        if (row["split"], row["part"], row["setting"]) == ("louo", "test", "video")
    }
    wins = [scores[head][name] < scores["mean"][name] for head in MODELS for name in ("mae", "mse")]
    errors = [f"{scores[head]['mae']:.2f}" for head in ("mean", "duration", *MODELS)]
    kept = all(wins) and not fallbacks and seconds < MOST_SECONDS
    cells = [seed, f"{seconds:.0f}", f"{min(pools)}-{max(pools)}", fallbacks, *errors]
    print("|", " | ".join(map(str, [*cells, "yes" if kept else "NO"])), "|", flush=True)
    return kept


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the studies")
    args = parser.parse_args()
    print(f"{cpu_model()}; MAE with each trainee left out in turn\n")
    print("| Seed | Seconds | Pool sizes | Fallbacks | mean | duration | paper | auto | Passed |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        kept = [check(seed, (args.keep or Path(scratch)) / str(seed)) for seed in args.seeds]
    sys.exit(not all(kept))


if __name__ == "__main__":
    main()
