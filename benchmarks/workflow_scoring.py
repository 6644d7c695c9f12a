"""Reading the workflow datasets and scoring runs at the full releases' size, on synthetic data.

python benchmarks/workflow_scoring.py [--scale 1] [--runs 36] [--phases FOLDER]

The label files have the released layout and size; the pictures are empty files. `--phases` also
scores real predictions: FOLDER has `truth` and `predicted`, with a "frame phase" file per video.
"""

import argparse
import json
import tempfile
import time
import warnings
from pathlib import Path

import ivtmetrics.recognition
import numpy as np
from common import SURG, cpu_model, measure
from sklearn.metrics import average_precision_score

from surg.evaluate import phase_f1, triplet_ap
from surg.runs.run import Model, Run
from surg.runs.store import RunStore
from surg.study import open_study
from surg.study.workflow.official import CHOLECT50_FOLDS, PAPER_SPLIT
from surg.study.workflow.vocabulary import shipped

rng = np.random.default_rng(0)


def write(path, text="", pictures=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    for picture in pictures:
        picture.open("wb").close()


def write_datasets(root, scale):
    seconds, phases = round(2307 * scale), shipped()["phase"].labels
    rows = range(25 * seconds + 1)
    text = "Frame\tPhase\n" + "".join(f"{row}\t{phases[7 * row // len(rows)]}\n" for row in rows)
    for video in range(1, 81):
        write(root / f"cholec80/phase_annotations/video{video:02d}-phase.txt", text)
        write(root / f"cholec80/videos/video{video:02d}.mp4", str(video))
    for video in (video for fold in CHOLECT50_FOLDS for video in fold):
        # About 30 of the 100 triplets occur in a video, a few of them often.
        common, frames = rng.permutation(100), range(round(2017 * scale))
        drawn = common[(30 * rng.random((len(frames), 2)) ** 3).astype(int)].tolist()
        vectors = {n: [[t, 0, 1.0, *[-1] * 11, 0] for t in drawn[n][: 1 + n % 2]] for n in frames}
        folder = root / f"cholect50/videos/VID{video:02d}"
        write(folder / "000000.png", str(video), [folder / f"{n:06d}.png" for n in frames[1:]])
        write(root / f"cholect50/labels/VID{video:02d}.json", json.dumps({"annotations": vectors}))
    for part, videos in {"train": (1, 121), "val": (121, 162), "test": (162, 202)}.items():
        names = [f"{v}_{25 * n}.jpg" for v in range(*videos) for n in range(round(275 * scale) + 1)]
        rated = [
            {"file_name": name, "ds": (rng.random(3) ** 3).tolist()}
            for name in names
            if int(name[:-4].split("_")[1]) % 125 == 0
        ]
        folder = root / "endoscapes" / part
        write(
            folder / "annotation_ds_coco.json",
            json.dumps({"images": rated}),
            map(folder.joinpath, names),
        )
        for video in range(*videos):
            write(folder / f"{video}_0.jpg", f"endoscapes{video}")


def save_runs(root, count):
    """Three seeds a head, all with the same scores. The first head shows its label graph."""
    store = RunStore(root)
    store.cache.create()
    for video, identity in store.cache.identities.items():
        store.cache.index.put(video, identity)
    (fold,) = store.split("workflow", save=True).folds
    predictions = {}
    for part in ("val", "test"):
        videos = fold.parts()[part]
        truth = np.concatenate([store.study.labels.videos[video].positives for video in videos])
        noise = rng.standard_normal(truth.shape, "f4")
        predictions[f"{part}/scores"] = 2 * truth.astype("f4") + noise
    for number in range(count):
        head, seed = divmod(number, 3)
        model = Model("workflow", f"head-{head}" if head else "gcn", "paper", "clip", "labelled")
        run = Run(model, 1, seed, fold.parts(), store.fingerprints.of(model, ["labels"]), {})
        store.publish(run, predictions, {"adjacency": rng.random((110, 110))})


def by_ivtmetrics(labels, scores, videos):
    def nan_without_positives(truth, scores, average):  # release 0.1.5 would count them as 0
        return np.where(truth.any(0), average_precision_score(truth, scores, average=None), np.nan)

    ivtmetrics.recognition.average_precision_score = nan_without_positives
    oracle = ivtmetrics.Recognition(num_class=100)
    for video in np.unique(videos):
        oracle.update(labels[videos == video].astype(int), scores[videos == video])
        oracle.video_end()
    parts = ("i", "v", "t", "iv", "it", "ivt")
    with warnings.catch_warnings(action="ignore"):
        return {f"ap_{part}": oracle.compute_video_AP(part)["mAP"] for part in parts}


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def score_phases(folder):
    files = sorted((folder / "truth").glob("video*.txt"))
    truth, predicted = (
        [np.loadtxt(folder / side / f.name, int)[:, 1] for f in files]
        for side in ("truth", "predicted")
    )
    videos = np.repeat([int(file.name[5:7]) for file in files], list(map(len, truth)))
    arrays = np.stack([np.concatenate(truth), np.concatenate(predicted), videos])
    papers = np.isin(videos, list(PAPER_SPLIT["Cholec80"]["test"]))
    print(f"phase_f1: {phase_f1(*arrays):.4f}; paper's videos: {phase_f1(*arrays[:, papers]):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--runs", type=int, default=36)
    parser.add_argument("--phases", type=Path)
    options = parser.parse_args()
    print(cpu_model())
    if options.phases:
        score_phases(options.phases)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        write_datasets(root, options.scale)
        study, reading = timed(open_study, root)
        frames = sum(len(rows.numbers) for rows in study.labels.videos.values())
        tested = [f"VID{number:02d}" for number in PAPER_SPLIT["CholecT50"]["test"]]
        labels = np.concatenate([study.labels.videos[video].positives[:, 10:] for video in tested])
        arrays = (
            labels,
            0.3 * labels + 0.7 * rng.random(labels.shape),
            np.repeat(tested, len(labels) // 10),
        )
        (theirs, slow), (ours, quick) = timed(by_ivtmetrics, *arrays), timed(triplet_ap, *arrays)
        save_runs(root, options.runs)
        report, peak = measure(*SURG, "evaluate", "--report", "--study", root)
    difference = max(abs(ours[name] - theirs[name]) for name in ours)
    for step, seconds in {
        f"Read the labels of {frames:,} frames": reading,
        f"Six triplet APs of {len(labels):,} frames, ivtmetrics": slow,
        f"The same by triplet_ap (largest difference {difference:.0e})": quick,
        f"surg evaluate --report, {options.runs} runs ({peak:.0f} MB)": report,
    }.items():
        print(f"{step:60}{seconds:8.2f} s")


if __name__ == "__main__":
    main()
