"""Report sections on what the models were trained on, and how that went."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from surg.evaluate.comparison import gain
from surg.evaluate.report.charts import BLUE, COLOURS, chart
from surg.evaluate.report.parts import Block
from surg.evaluate.skill.findings import Findings
from surg.evaluate.skill.predictions import UNSEEN, Predictions, model_name
from surg.evaluate.tables import Cell, Table
from surg.train.skill.auto_model import SavedModel

MOST_VIDEOS = 40  # drawn line by line
WORTHWHILE = 0.1  # the least share of the error that is worth rating twice as many videos for
_CURVES = {"train_loss": "Training loss", "val_mae": "Validation MAE"}


def seen_gap(findings: Findings) -> Iterator[Block]:
    rows: list[list[Cell]] = []
    saved = findings.auto_model
    if saved and saved.by_trainee and "seen" in saved.checks:
        seen, unseen = (saved.checks[key]["mae"] for key in ("seen", "unseen"))
        yield (
            f"{_name(saved)} is off by {seen:.2f} points when it has seen other videos of the same "
            f"trainee, and by {unseen:.2f} when it has not. A wide gap means that it recognises "
            "people rather than skill, and only the second figure holds for a new trainee."
        )
    standings = {own.predictions.model: own for own in findings.verdict.standings}
    tested = {
        r.model: r for b in findings.main_boards for r in b.rows if b.split in ("loso", "video")
    }
    for model, row in tested.items():
        if standing := standings.get(replace(model, split=UNSEEN)):
            mae = row.metrics["mae"].value
            rows.append([model_name(model), model.split, mae, standing.mae, standing.mae - mae])
    if rows:
        columns = ["Model", "Split that mixes trainees", "MAE there", "MAE, unseen", "Gap"]
        yield Table("The same models on seen and unseen trainees", columns, rows)


def more_videos(findings: Findings) -> Iterator[Block]:
    saved = findings.auto_model
    if not saved or not (curve := saved.checks["curve"]):
        return
    most = curve[-1]
    half = min(curve, key=lambda point: abs(point["videos"] - most["videos"] / 2))
    share = gain(np.array(half["errors"]), np.array(most["errors"]))
    low, high = share.interval or (-np.inf, np.inf)
    answer = "Probably" if low > 0 else "Probably not" if high < WORTHWHILE else "It is not clear"
    sure = f" (95% interval for the fall: {low:z.0%} to {high:z.0%})" if share.interval else ""
    yield (
        f"{answer}. Going from {half['videos']:.0f} training videos to {most['videos']:.0f} "
        f"{'lowered' if share.value > 0 else 'raised'} the squared error of {_name(saved)} by "
        f"{abs(share.value):.0%}{sure}."
    )
    whom = "trainees" if saved.by_trainee else "videos"
    caption = f"The error on held-out {whom}, as more {whom} are used for training."
    yield chart(partial(_draw_learning, curve), caption, height=2.4)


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
    entries = findings.cache.features(backbone, "ca").entries
    places = {
        findings.names("video", video): entry.read("index") / max(entry.attrs["frames"] - 1, 1)
        for video, entry in entries.items()
        if video in findings.ratings.targets
    }
    even = sum(
        entries[video].attrs["fallback"] for video in entries.keys() & findings.ratings.targets
    )
    yield (
        "CA-Frame picks 16 frames where the picture changes most. "
        f"{even} of {len(places)} videos changed too little, and were sampled evenly instead."
    )
    shown = sorted(places)[:: -(-len(places) // MOST_VIDEOS)]
    caption = "The chosen frames of " + (
        "each video." if len(shown) == len(places) else f"{len(shown)} of the videos."
    )
    draw = partial(_draw_key_frames, {name: places[name] for name in shown})
    yield chart(draw, caption, wide=True, height=0.7 + 0.15 * len(shown))


def _name(saved: SavedModel) -> str:
    return f"auto ({saved.backbone}, {saved.sampler})"


def _draw_learning(curve: Sequence[dict[str, Any]], axes: Axes) -> None:
    videos, errors = zip(*((point["videos"], point["mse"]) for point in curve), strict=True)
    axes.plot(videos, errors, "o-", color=BLUE)
    axes.set(xlabel="Training videos", ylabel="MSE", ylim=(0, 1.15 * max(errors) or 1))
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
            label=f" {str(own.model.backbone)[:14]}, {own.model.sampler}",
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
