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
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import cpu_model
from scipy.stats import spearmanr

import surg
from surg.heads.contract import Job, Lesson
from surg.heads.skill import auto, baselines
from surg.heads.skill.auto.blocks import take
from surg.heads.skill.auto.fitting import held_out
from surg.heads.skill.rated import load_examples
from surg.prediction.trust import margins
from surg.workspace import load_study


def left_out(head, lesson):
    trainees = lesson.examples.trainees
    jobs = [
        Job(n, 0, np.flatnonzero(trainees != n), np.array([], int)) for n in np.unique(trainees)
    ]
    scores = np.empty_like(lesson.examples.targets)
    for job, fitted in zip(jobs, head.fit(lesson, jobs), strict=True):
        scores[trainees == job.fold] = fitted.scores[trainees == job.fold]
    return scores


def coverage(lesson, scores):
    """The share of scores inside their interval, and the intervals' mean width."""
    examples, blocks = lesson.examples, auto.lesson_blocks(lesson)
    margin = np.empty_like(scores)
    for trainee in np.unique(examples.trainees):
        rows = np.flatnonzero(examples.trainees != trainee)
        others = replace(examples, ids=tuple(examples.ids[row] for row in rows))
        inner = held_out(take(blocks, rows), others, others.trainees)
        margin[examples.trainees == trainee] = margins(others.targets, inner)
    low, high = np.clip([scores - margin, scores + margin], *examples.ratings.scale)
    inside = (low <= examples.targets) & (examples.targets <= high)
    return inside[np.isfinite(examples.targets)].mean(), (high - low).mean()


def row(name, examples, scores, mean):
    truth, trainees = examples.targets, examples.trainees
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
        study, cache = load_study(folder)
        plain = Lesson(load_examples(study, cache), "video", {})
        mean = left_out(baselines.MEAN, plain)
        print(f"\n{folder.name:24}   MSE  vs mean   MAE  pooled  per fold  covered  width  CPU s")
        print(row("mean", plain.examples, mean, mean))
        print(row("duration", plain.examples, left_out(baselines.DURATION, plain), mean))
        for backbone, sampler in cache.listed():
            if arguments.backbone not in (None, backbone) or arguments.sampler not in (
                None,
                sampler,
            ):
                continue
            lesson = replace(plain, examples=plain.examples.using(backbone, sampler))
            start = time.process_time()
            scores = left_out(auto.HEAD, lesson)
            seconds = time.process_time() - start
            covered, width = coverage(lesson, scores)
            figures = row(f"auto {backbone} {sampler}", lesson.examples, scores, mean)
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
