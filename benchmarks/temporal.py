"""The temporal heads on SYNTHETIC features of real phase sequences. No claim about surgery.

    python benchmarks/temporal.py FOLDER            # F1 of each head
    python benchmarks/temporal.py FOLDER --timing   # training at Cholec80's size

FOLDER, or its `truth`, has a file of "frame phase-number" rows for each video, at one frame a
second. A feature is its phase's vector plus noise with a lag-1 correlation of 0.9, scaled so that
the per-frame head has an F1 of 0.70 to 0.75 on validation. The test videos decide nothing.
"""

import argparse
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
from common import cpu_model, measure
from jobs import fit_workflow
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter
from scipy.special import softmax

from surg.cache import Cache
from surg.evaluate import phase_f1
from surg.files import digest
from surg.study.model import LabelledFrames, Labels, Task
from surg.study.settings import Settings

PHASES, CORRELATION = 7, 0.9
HEADS = ("temporal-causal", "temporal-offline")
WINDOWS = (1, 3, 5, 9, 15, 21, 31, 45, 61, 91, 121, 181, 241, 361)
CHOLEC80 = ["train"] * 40 + ["val"] * 8 + ["test"] * 32  # the dataset's usual split


def labels_of(sequences: list[np.ndarray], parts: list[str]) -> Labels:
    videos = {}
    for number, (part, phases) in enumerate(zip(parts, cycle(sequences))):
        name, frames = f"video{number:02}", np.arange(len(phases))
        positives, observed = np.eye(PHASES, dtype=bool)[phases], np.ones((len(phases), 1), bool)
        videos[name] = LabelledFrames("synthetic", name, frames, positives, observed, part)
    names = tuple(f"phase {number}" for number in range(PHASES))
    return Labels((Task("phase", "one-of", range(PHASES)),), names, names, videos)


def fill(root: Path, labels: Labels, width: int, signal: float) -> None:
    """The phases' vectors are orthogonal and `signal` long, and the noise has unit variance."""
    rng, cache = np.random.default_rng(0), Cache(root / "cache")
    vectors = signal * np.linalg.qr(rng.standard_normal((width, PHASES)))[0].T.astype("f4")
    cache.create()
    features = cache.set_for("features", "synthetic", {"signal": signal})
    for video, rows in labels.videos.items():
        shocks = rng.standard_normal((width, len(rows.numbers)), "f4")
        shocks[:, 1:] *= (1 - CORRELATION**2) ** 0.5
        noise = lfilter([1], [1, -CORRELATION], shocks).T.astype("f4")
        cache.index.put(video, {"content": digest(video), "key": digest(video)})
        with features.write(digest(video), video, {}) as draft:
            draft.append(features=rows.positives @ vectors + noise, times=rows.numbers * 1.0)
    cache.name(features, "synthetic", "labelled")


def train(root: Path, labels: Labels, head: str, seed: int = 0) -> dict[str, list[np.ndarray]]:
    """Each held-out part's logits, video by video."""
    fitted, logits = fit_workflow(root, labels, "synthetic", head, Settings(seed=seed)), {}
    for part, scores in fitted.scores.items():
        sizes = [len(rows.numbers) for rows in labels.videos.values() if rows.part == part]
        logits[part] = np.split(scores, np.cumsum(sizes)[:-1])
    return logits


def f1(labels: Labels, part: str, scores: list[np.ndarray]) -> float:
    truth = [rows.positives.argmax(1) for rows in labels.videos.values() if rows.part == part]
    videos = np.repeat(np.arange(len(truth)), list(map(len, truth)))
    return phase_f1(np.concatenate(truth), np.concatenate(scores).argmax(1), videos)


def moving_average(labels: Labels, logits: dict, causal: bool) -> tuple[str, dict]:
    """The window, and whether to average logits or probabilities, are chosen on validation."""

    def smoothed(part: str, window: int, kind: str) -> list[np.ndarray]:
        scores = [own if kind == "logits" else softmax(own, 1) for own in logits[part]]
        shift = window // 2 * causal
        return [uniform_filter1d(own, window, 0, mode="constant", origin=shift) for own in scores]

    choices = [(window, kind) for window in WINDOWS for kind in ("logits", "probabilities")]
    best = max(choices, key=lambda choice: f1(labels, "val", smoothed("val", *choice)))
    title = f"moving average, {'causal' if causal else 'centred'} ({best[0]} s of {best[1]})"
    return title, {part: smoothed(part, *best) for part in logits}


def compare(root: Path, labels: Labels, seeds: int) -> None:
    per_frame = train(root, labels, "linear")
    if not 0.70 <= (reached := f1(labels, "val", per_frame["val"])) <= 0.75:
        raise SystemExit(f"The per-frame F1 is {reached:.3f}, not 0.70 to 0.75. Change --signal.")
    rows = {"per frame (linear)": per_frame}
    for head in HEADS:
        rows |= [moving_average(labels, per_frame, head.endswith("causal"))]
        rows |= {f"{head}, seed {seed}": train(root, labels, head, seed) for seed in range(seeds)}
    print(f"{'Video-wise F1 on synthetic features':56}{'val':>7}{'test':>7}")
    for title, logits in rows.items():
        print(f"{title:56}" + "".join(f"{f1(labels, p, own):7.3f}" for p, own in logits.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--timing", action="store_true")
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--signal", type=float, default=2.85)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--train", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    folder = options.folder / "truth" if (options.folder / "truth").is_dir() else options.folder
    sequences = [np.loadtxt(path, int)[:, 1] for path in sorted(folder.glob("*.txt"))]
    if len(sequences) < 10:
        raise SystemExit(f"{folder} holds {len(sequences)} sequences, and ten are needed.")
    tenths = ["train"] * 5 + ["val"] * 2 + ["test"] * 3
    parts = [tenths[10 * number // len(sequences)] for number in range(len(sequences))]
    labels = labels_of(sequences, CHOLEC80 if options.timing else parts)
    if options.train:
        train(Path(options.train[0]), labels, options.train[1])
        return
    print(cpu_model())
    for part in ("train", "val", "test"):
        sizes = [len(rows.numbers) for rows in labels.videos.values() if rows.part == part]
        print(f"{part}: {len(sizes)} videos, {sum(sizes):,} frames of width {options.width}")
    with tempfile.TemporaryDirectory() as scratch:
        fill(root := Path(scratch), labels, options.width, options.signal)
        if not options.timing:
            compare(root, labels, options.seeds)
            return
        for head in HEADS:
            own = [sys.executable, __file__, folder, "--timing", "--train", root, head]
            print("{}: {:.0f} s and {:,.0f} MB, as a whole process".format(head, *measure(*own)))


if __name__ == "__main__":
    main()
