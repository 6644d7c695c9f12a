"""Report sections on what the models were trained on, and how that went."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from surg.evaluate.skill.findings import Findings
from surg.evaluate.skill.predictions import Predictions, true_scores
from surg.evaluate.skill.verdict import in_words
from surg.metrics.comparison import gain
from surg.metrics.intervals import mean_defined
from surg.report.charts import BLUE, COLOURS, GREY, chart, label
from surg.report.parts import Block
from surg.report.tables import Cell, Table
from surg.study.splits import UNSEEN
from surg.train.refits import SHARES, Refits

MOST_VIDEOS = 40  # drawn line by line
WORTHWHILE = 0.1  # the least share of the error that is worth rating twice as many videos for
_CURVES = {"train_loss": "Training loss", "val_mae": "Validation MAE"}


def seen_gap(findings: Findings) -> Iterator[Block]:
    meaning = (
        "A wide gap suggests that a model recognises people rather than skill. Only the error on "
        "unseen trainees holds for a new one."
    )
    unseen = {own.predictions.model: own.predictions for own in findings.verdict.standings}
    rows: list[list[Cell]] = []
    for own in findings.predictions:
        twin = unseen.get(replace(own.model, split=UNSEEN))
        if twin and own.part == "test" and own.model.split in ("loso", "video"):
            videos = [video for fold in own.folds for video in fold.videos]
            truth = true_scores(findings.ratings, videos)
            known, new = (
                float(mean_defined((np.vstack(scores) - truth) ** 2))
                for scores in ([f.scores for f in own.folds], [twin.by_video[v] for v in videos])
            )
            rows.append(
                [own.model.title, own.model.split, len(own.by_video), known, new, new - known]
            )
    if rows:
        yield meaning
        columns = ["Model", "Split", "Videos", "MSE, seen", "MSE, unseen", "Gap"]
        note = "Each of that split's test videos, scored with and without its trainee in training."
        yield Table("The same videos, with their trainee seen and unseen", columns, rows, note)
    elif (refits := findings.refits) and refits.seen is not None:
        yield (
            f"Refitted for this comparison, {refits.model.title} has an MSE of "
            f"{refits.seen.mean():.2f} when it has seen other videos of the same trainee, and "
            f"{refits.errors[-1].mean():.2f} when it has not. {meaning}"
        )


def more_videos(findings: Findings) -> Iterator[Block]:
    if not (refits := findings.refits):
        return
    half = SHARES.index(0.5)
    share = gain(refits.errors[half], refits.errors[-1])
    low, high = share.interval or (-np.inf, np.inf)
    answer = "Hardly" if high < WORTHWHILE else "Probably" if low > 0 else "It is not clear"
    yield (
        f"{answer}. With {refits.sizes[-1]:.0f} training videos, the squared error of "
        f"{refits.model.title} on unseen trainees is "
        f"{in_words(share, f'its error with {refits.sizes[half]:.0f}')}."
    )
    caption = "The error on unseen trainees, as the model is refitted on more and more others."
    yield chart(
        partial(_draw_learning, refits, findings.verdict.baseline("mean").mse), caption, height=2.6
    )


def curves(findings: Findings) -> Iterator[Block]:
    """For the split with the most models: training goes much the same way on the others."""
    by_split: dict[str, list[Predictions]] = defaultdict(list)
    for own in findings.predictions:
        if own.part == "val" and all(fold.run and fold.run.curves for fold in own.folds):
            by_split[own.model.split].append(own)
    if not by_split:
        return
    split = max(by_split, key=lambda split: (split != UNSEEN, len(by_split[split])))
    yield (
        f"Averaged over the folds of the {split} split. Each fold keeps the epoch with its lowest "
        "validation error. If that error rises while the loss falls, the model is memorising."
    )
    for setting, words in {"video": "video only", "comments": "with comments"}.items():
        if models := [own for own in by_split[split] if own.model.setting == setting]:
            for curve, name in _CURVES.items():
                draw = partial(_draw_curves, models, curve, name)
                yield chart(draw, f"{name}, {words}.", height=2.4 + 0.09 * len(models))


def key_frames(findings: Findings) -> Iterator[Block]:
    models = (own.model for own in findings.predictions)
    if not (backbone := next((m.backbone for m in models if m.sampler == "ca"), None)):
        return
    places, even = {}, 0
    for video, entry in findings.store.cache.features(backbone, "ca").entries.items():
        if video in findings.ratings.targets:
            times = entry.read("times")  # the first frame is always chosen, and may start late
            places[findings.names("video", video)] = (times - times[0]) / (
                entry.attrs["duration"] or 1
            )
            even += entry.attrs["fallback"]
    still = f" {even} of {len(places)} videos changed too little, and were sampled evenly instead."
    yield "CA-Frame picks 16 frames, closer together where the picture changes more." + (
        still if even else ""
    )
    shown = sorted(places)[:: -(-len(places) // MOST_VIDEOS)]
    caption = "The chosen frames of " + (
        "each video." if len(shown) == len(places) else f"{len(shown)} of the videos."
    )
    draw = partial(_draw_key_frames, {name: places[name] for name in shown})
    yield chart(draw, caption, wide=True, height=0.7 + 0.15 * len(shown))


def _draw_learning(refits: Refits, guessing: float, axes: Axes) -> None:
    errors = np.mean(refits.errors, axis=1)
    axes.plot(refits.sizes, errors, "o-", color=BLUE)
    axes.axhline(guessing, color=GREY, linestyle="--", linewidth=1, label="Guessing the average")
    axes.figure.legend(loc="outside lower center")
    axes.set(xlabel="Training videos", ylabel="MSE", ylim=(0, 1.15 * max(guessing, *errors) or 1))
    axes.set_xlim(left=0)


def _draw_curves(models: Sequence[Predictions], curve: str, name: str, axes: Axes) -> None:
    backbones = list(dict.fromkeys(own.model.backbone for own in models))
    for own in models:
        folds = [fold.run.curves[curve] for fold in own.folds if fold.run]
        mean = np.mean(list(zip(*folds, strict=False)), axis=1)
        axes.plot(
            np.arange(1, len(mean) + 1),
            mean,
            linestyle="-" if own.model.sampler == "ca" else "--",
            marker="o" if len(mean) == 1 else "",
            linewidth=1.2,
            color=COLOURS[backbones.index(own.model.backbone) % len(COLOURS)],
            label=f"{label(str(own.model.backbone), 14)}, {own.model.sampler}",
        )
    axes.set(xlabel="Epoch", ylabel=name)
    axes.locator_params(axis="x", integer=True)
    axes.figure.legend(loc="outside lower center", ncols=2, fontsize=8, handletextpad=0.2)


def _draw_key_frames(places: dict[str, np.ndarray], axes: Axes) -> None:
    lines = np.repeat(np.arange(len(places)), [len(own) for own in places.values()])
    axes.plot(
        100 * np.concatenate([*places.values()]),
        lines,
        "|",
        color=BLUE,
        markersize=7,
        markeredgewidth=1.5,
    )
    axes.set_yticks(range(len(places)), [name[-28:] for name in places], fontsize=7)
    axes.set(xlabel="Position in the video (%)", xlim=(-1, 101), ylim=(len(places) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
