"""The `auto` head on trainees it has never seen: error, rank correlation and interval coverage.

    python benchmarks/auto.py STUDY... [--copies N]

Each study must be extracted and name its trainees. Every trainee is left out in turn, and the
intervals for that trainee come from a second hold-out among the others. `--copies` re-encodes N of
each study's videos at half the size, 25 frames a second and in H.264, and scores both; that needs
ffmpeg and `surg train-heads`.
"""

import argparse
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import cpu_model
from scipy.stats import spearmanr

import surg
from surg.heads.contract import Job
from surg.heads.skill import auto, baselines
from surg.prediction.trust import margins
from surg.runs.run import Model
from surg.runs.store import RunStore
from surg.study.model import Fold
from surg.train.skill import skill_material


def trainees_of(material):
    return material.inputs.declaring(["trainees"]).trainees


def left_out(head, material, among=None):
    """Each video's scores from a fit on the other trainees `among` the videos, or NaN."""
    ids, trainees = np.array(material.inputs.videos), trainees_of(material)
    among = np.ones(len(ids), bool) if among is None else among
    model, inputs = (
        Model("skill", head.name, "louo"),
        material.inputs.declaring(head.reads_in("video")),
    )
    folds = [
        Fold(1, ids[among & (trainees != trainee)], (), ids[trainees == trainee])
        for trainee in np.unique(trainees[among])
    ]
    jobs = [Job(model, fold, 0, None, inputs, material.truth) for fold in folds]
    scores = np.full_like(material.truth.targets, np.nan)
    for job, fitted in zip(jobs, head.fit(jobs), strict=True):
        scores[job.rows["test"]] = fitted.scores["test"]
    return scores


def coverage(material, scores):
    """The share of scores inside their interval, and the intervals' mean width."""
    targets, trainees = material.truth.targets, trainees_of(material)
    margin = np.empty_like(scores)
    for trainee in np.unique(trainees):
        others = trainees != trainee
        margin[~others] = margins(targets[others], left_out(auto.HEAD, material, others)[others])
    low, high = np.clip([scores - margin, scores + margin], *material.truth.scale)
    inside = (low <= targets) & (targets <= high)
    return inside[np.isfinite(targets)].mean(), (high - low).mean()


def row(name, material, scores, mean):
    truth, trainees = material.truth.targets, trainees_of(material)
    mse, baseline = (np.nanmean((own - truth) ** 2) for own in (scores, mean))
    totals = scores.mean(axis=1), np.nanmean(truth, axis=1)
    folds = [[total[trainees == n] for total in totals] for n in np.unique(trainees)]
    within = [spearmanr(*fold)[0] for fold in folds if min(map(np.ptp, fold)) > 0]
    return (
        f"{name:24} {mse:5.2f} {mse / baseline - 1:+8.0%} "
        f"{np.nanmean(np.abs(scores - truth)):5.2f} "
        f"{spearmanr(*totals)[0]:+7.2f} {np.mean(within) if within else np.nan:+9.2f}"
    )


def copies(study, backbone, sampler, count):
    """The largest change of a score, for each of `count` videos spread over the study."""
    paths = [video.path for video in study.videos.values()]
    paths = paths[:: max(1, len(paths) // count)][:count]
    with TemporaryDirectory() as folder:
        made = [Path(folder) / f"copy{number}.mp4" for number in range(len(paths))]
        for path, copy in zip(paths, made, strict=True):
            half = "scale=trunc(iw/4)*2:trunc(ih/4)*2,fps=25"
            options = ["-an", "-vf", half, "-c:v", "libx264", "-preset", "veryfast"]
            subprocess.run(["ffmpeg", "-v", "error", "-i", path, *options, copy], check=True)
        result = surg.predict([*paths, *made], study.root, backbone=backbone, sampler=sampler)
    values = np.array([[score.value for score in own.scores.values()] for own in result.videos])
    return np.abs(values[: len(paths)] - values[len(paths) :]).max(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", type=Path)
    parser.add_argument("--copies", type=int, default=0)
    parser.add_argument("--backbone")
    parser.add_argument("--sampler")
    arguments = parser.parse_args()
    print(cpu_model())
    for folder in arguments.studies:
        store = RunStore(folder)
        study, cache, plain = store.study, store.cache, skill_material(store)
        mean = left_out(baselines.MEAN, plain)
        print(f"\n{folder.name:24}   MSE  vs mean   MAE  pooled  per fold  covered  width  CPU s")
        print(row("mean", plain, mean, mean))
        print(row("duration", plain, left_out(baselines.DURATION, plain), mean))
        for backbone, sampler in cache.listed():
            if arguments.backbone not in (None, backbone) or arguments.sampler not in (
                None,
                sampler,
            ):
                continue
            material = skill_material(store, backbone, sampler)
            start = time.process_time()
            scores = left_out(auto.HEAD, material)
            seconds = time.process_time() - start
            covered, width = coverage(material, scores)
            figures = row(f"auto {backbone} {sampler}", material, scores, mean)
            print(f"{figures} {covered:8.0%} {width:6.2f} {seconds:6.2f}")
            if arguments.copies:
                print(
                    "  copies differ by",
                    copies(study, backbone, sampler, arguments.copies).round(3),
                )
    print(
        "\npooled, per fold: Spearman on the total score, over all videos or averaged over trainees"
    )


if __name__ == "__main__":
    main()
