"""Skill metrics under the exact and the default scan, and how far the chosen frames differ.

    python benchmarks/scan_skill.py STUDY

The study needs ratings by several trainees. The features that it lacks are extracted.
"""

import sys

import numpy as np
from common import cpu_model

import surg

NAMES = {"exact": True, "default": False}

if __name__ == "__main__":
    study = sys.argv[1]
    for name, exact in NAMES.items():
        surg.extract_features(study, "dinov2", ["ca"], exact=exact, name=name)
    cache = surg.open_cache(f"{study}/cache")
    exact, default = (cache.features(name, "ca").entries for name in NAMES)
    shifts = [
        np.abs(entry.read("index") - default[video].read("index")).mean() / entry.attrs["frames"]
        for video, entry in exact.items()
    ]
    print(cpu_model())
    print(f"Shift on {len(shifts)} videos: mean {np.mean(shifts):.2%}, worst {max(shifts):.2%}")
    surg.train_heads(study, backbones=list(NAMES), heads=["auto", "paper"], split="louo")
    for row in surg.evaluate_runs(study).to_json():
        if (row["split"], row["part"], row["setting"]) == ("louo", "test", "video"):
            errors = ", ".join(f"{name} {row['metrics'][name]:.3f}" for name in ("mse", "mae"))
            print(f"{row['head']}, {row['backbone']}: {errors}")
