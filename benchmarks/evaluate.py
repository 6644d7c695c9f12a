"""Times `surg evaluate` on a synthetic study of the skill paper's size, and weighs its report.

python benchmarks/evaluate.py [--videos 216] [--backbones 6] [--study DIR]
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import SURG, cpu_model, measure

import surg
from surg.heads.registry import HEADS
from surg.runs.run import Run
from surg.runs.store import RunStore

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.scored import planted_features, planted_ratings, write_study

ATTEMPTS = 4
EPOCHS = 200
WIDTH = 768


def make_study(folder: Path, videos: int, backbones: int) -> None:
    """`auto` is trained. Its runs are copied as `paper`'s, with curves: scoring costs the same."""
    rng = np.random.default_rng(0)
    ratings, skill = planted_ratings(rng, videos // ATTEMPTS, ATTEMPTS, dimensions=6)
    words = ["Smooth and calm.", "Rough with the tissue, 2/5.", "Hesitant.", "Two knots slipped."]
    ratings = replace(
        ratings, rows=tuple(replace(r, comment=rng.choice(words)) for r in ratings.rows)
    )
    features = {
        (f"encoder{number}", sampler): planted_features(rng, ratings, skill, rng.uniform(0.5, 1), 4)
        @ rng.normal(size=(4, WIDTH))
        + rng.normal(size=(len(skill), WIDTH))
        for number in range(backbones)
        for sampler in ("uniform", "ca")
    }
    surg.train_heads(write_study(folder, ratings, features), heads=["auto"])
    store = RunStore(folder)
    for run in store.runs:
        if run.model.head == "auto":
            falling = np.exp(-np.arange(EPOCHS) / 30) + rng.uniform(0.2, 0.3, (2, EPOCHS))
            curves = dict(zip(("train_loss", "val_mae"), falling.tolist(), strict=True))
            model = replace(run.model, head="paper")
            inputs = store.fingerprints.of(model, HEADS["paper"].reads_in(model.setting))
            copy = Run(
                model, run.fold, run.seed, run.videos, inputs, {}, epochs=EPOCHS, curves=curves
            )
            scores = {f"{part}/scores": rows for part, rows in store.predictions(run).items()}
            store.publish(copy, scores, {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=216)
    parser.add_argument("--backbones", type=int, default=6)
    parser.add_argument("--study", type=Path, help="time this study instead; rewrites its report")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.study or Path(scratch)
        if not options.study:
            make_study(folder, options.videos, options.backbones)
        print(f"{cpu_model()}\n{len(RunStore(folder).runs)} runs")
        for flags in ([], ["--report"]):
            seconds, megabytes = measure(*SURG, "evaluate", "--study", folder, *flags)
            print(f"surg evaluate {' '.join(flags):9} {seconds:5.1f} s {megabytes:5.0f} MB")
        print(f"report.html {(folder / 'report.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
