"""Report sections on what the models were trained on, and how that went."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from surg.cache import Cache
from surg.evaluate.skill.predictions import Predictions
from surg.evaluate.skill.results import SkillResults
from surg.evaluate.skill.trainees import seen_gaps
from surg.metrics.comparison import gain
from surg.metrics.intervals import Estimate
from surg.report.charts import BLUE, GREY, chart, shortened
from surg.report.curves import curve_chart
from surg.report.names import Names
from surg.report.parts import Block
from surg.report.skill.verdict import in_words
from surg.report.tables import Cell, Table
from surg.study.splits import FOR_VERDICT
from surg.train.refits import Refits

MOST_VIDEOS = 40  # drawn line by line
WORTHWHILE = 0.05  # the least share of the error that is worth rating a third more videos for
_CURVES = {"train_loss": "Training loss", "val_mae": "Validation MAE"}
_SETTINGS = {"video": "video only", "comments": "with comments"}


def seen_and_unseen(results: SkillResults, refits: Refits | None) -> Iterator[Block]:
    meaning = (
        "A wide gap suggests that a model recognises people rather than skill. Only the error on "
        "unseen trainees holds for a new one."
    )
    rows: list[list[Cell]] = []
    for gap in seen_gaps(results):
        errors = gap.seen_mse, gap.unseen_mse, gap.unseen_mse - gap.seen_mse
        rows.append([gap.model.title, gap.model.split, gap.videos, *errors])
    if rows:
        yield meaning
        columns = ["Model", "Split", "Videos", "MSE, seen", "MSE, unseen", "Gap"]
        note = "Each of that split's test videos, scored with and without its trainee in training."
        yield Table("The same videos, with their trainee seen and unseen", columns, rows, note)
    elif refits and refits.seen is not None:
        yield (
            f"Refitted for this comparison, {refits.model.title} has an MSE of "
            f"{refits.seen.mean():.2f} when it has seen other videos of the same trainee, and "
            f"{refits.errors[-1].mean():.2f} when it has not. {meaning}"
        )


def more_videos(results: SkillResults, refits: Refits | None) -> Iterator[Block]:
    if not refits:
        return
    # The curve's end says what the next trainees would bring. Its start is steep in any study.
    size = refits.sizes[-1]
    before = max((at for at, fewer in enumerate(refits.sizes) if fewer < size), default=None)
    if before is None:
        return
    last_step = gain(refits.errors[before], refits.errors[-1])
    yield (
        f"{_would_help(last_step)} With {size:.0f} training videos, the squared "
        f"error of {refits.model.title} on unseen trainees is "
        f"{in_words(last_step, f'its error with {refits.sizes[before]:.0f}')}."
    )
    caption = "The error on unseen trainees, as the model is refitted on more and more others."
    yield chart(partial(_draw_learning, refits, results.verdict.constant.mse), caption, height=2.6)


def curves(results: SkillResults) -> Iterator[Block]:
    """For the split with the most models: training goes much the same way on the others."""
    by_split: dict[str, list[Predictions]] = defaultdict(list)
    for predictions in results.predictions:
        if predictions.part == "val" and _has_curves(predictions):
            by_split[predictions.model.split].append(predictions)
    if not by_split:
        return
    split = max(by_split, key=lambda split: (split not in FOR_VERDICT, len(by_split[split])))
    yield (
        f"Averaged over the folds of the {split} split. Each fold keeps the epoch with its lowest "
        "validation error. If that error rises while the loss falls, the model is memorising."
    )
    for setting, words in _SETTINGS.items():
        if models := {p.model: p.runs for p in by_split[split] if p.model.setting == setting}:
            for curve, name in _CURVES.items():
                yield curve_chart(models, curve, name, f"{name}, {words}.")


def key_frames(results: SkillResults, cache: Cache, names: Names) -> Iterator[Block]:
    backbones = [p.model.backbone for p in results.predictions if p.model.sampler == "ca"]
    if not backbones:
        return
    positions, sampled_evenly = {}, 0
    for video, entry in cache.features(str(backbones[0]), "ca").entries.items():
        if video in results.ratings.targets:
            times = entry.read("times")  # the first frame is always chosen, and may start late
            positions[names.video(video)] = (times - times[0]) / (entry.attrs["duration"] or 1)
            sampled_evenly += entry.attrs["fallback"]
    text = "CA-Frame picks 16 frames, closer together where the picture changes more."
    if sampled_evenly:
        text += (
            f" {sampled_evenly} of {len(positions)} videos changed too little, and were sampled "
            "evenly instead."
        )
    yield text
    step = math.ceil(len(positions) / MOST_VIDEOS)
    drawn = {name: positions[name] for name in sorted(positions)[::step]}
    which = "each video" if step == 1 else f"{len(drawn)} of the videos"
    yield chart(
        partial(_draw_key_frames, drawn),
        f"The chosen frames of {which}.",
        height=0.7 + 0.15 * len(drawn),
    )


def _would_help(last_step: Estimate) -> str:
    if last_step.value < WORTHWHILE:
        return "Probably not much: the error has stopped falling."
    if last_step.interval and last_step.interval[0] > 0:
        return "Probably: the error is still falling."
    return "It is not clear: the last fall in the error could be chance."


def _has_curves(predictions: Predictions) -> bool:
    runs = predictions.runs
    return bool(runs) and all(curve in run.curves for run in runs for curve in _CURVES)


def _draw_learning(refits: Refits, guessing: float, axes: Axes) -> None:
    errors = np.mean(refits.errors, axis=1)
    axes.plot(refits.sizes, errors, "o-", color=BLUE)
    axes.axhline(guessing, color=GREY, linestyle="--", linewidth=1, label="Guessing the average")
    axes.figure.legend(loc="outside lower center")
    axes.set(xlabel="Training videos", ylabel="MSE", ylim=(0, 1.15 * max(guessing, *errors) or 1))
    axes.set_xlim(left=0)


def _draw_key_frames(positions: Mapping[str, np.ndarray], axes: Axes) -> None:
    shares = list(positions.values())
    lines = np.repeat(np.arange(len(shares)), [len(of_video) for of_video in shares])
    axes.plot(
        100 * np.concatenate(shares), lines, "|", color=BLUE, markersize=7, markeredgewidth=1.5
    )
    axes.set_yticks(range(len(shares)), [shortened(name, 18) for name in positions], fontsize=7)
    axes.set(xlabel="Position in the video (%)", xlim=(-1, 101), ylim=(len(shares) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
