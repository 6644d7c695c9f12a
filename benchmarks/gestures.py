"""The temporal heads on JIGSAWS's gestures, with each surgeon left out and default settings.

    python benchmarks/gestures.py STUDY...

Each study is one JIGSAWS task, after `surg extract --backbone dinov2 --sampler uniform --sampler
timeline`. Delete its runs first, or the training is not timed. It prints:

- each head's accuracy and edit score;
- the same with half a minute of waiting put before, within and after each test video;
- whether the time in each predicted gesture helps to predict the ratings.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import cpu_model, measure
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import surg
from surg.heads.inputs import Inputs
from surg.heads.workflow.temporal_model import TemporalModel
from surg.heads.workflow.temporal_video import Series, series_of
from surg.metrics.workflow import video_metrics
from surg.runs.run import Run
from surg.runs.store import RunStore
from surg.train.alignment import steps_of

BACKBONE, SPLIT = "dinov2", "louo"
TEMPORAL = ("temporal-causal", "temporal-offline")
WAITING = 90  # steps
TREMOR = 0.1  # how much features change in a step of waiting, as a share of the usual change


def accuracy(folder: Path) -> None:
    command = [Path(sys.executable).with_name("surg"), "train-heads", "--study", folder]
    cost = measure(*command, "--split", SPLIT, "--task", "gesture", "--backbone", BACKBONE)
    print("Training every default head on every fold: {:.0f} s and {:,.0f} MB".format(*cost))
    for row in surg.evaluate_runs(folder).to_json():
        if (row["task"], row["split"]) == ("gesture", SPLIT):
            figures = [f"{name} {100 * value:.1f}" for name, value in row["metrics"].items()]
            print(f"  {row['head']:18}{row['part']:6}", *figures, sep="  ")


def runs_of(store: RunStore, head: str) -> list[Run]:
    wanted = (head, SPLIT, BACKBONE)
    return [r for r in store.runs if (r.model.head, r.model.split, r.model.backbone) == wanted]


def held_out(store: RunStore, head: str) -> Iterator[tuple[str, Series, TemporalModel]]:
    """Each labelled video, with the model that neither learned from its surgeon nor chose on it."""
    for run in runs_of(store, head):
        model = TemporalModel.saved(store.weights(run))
        reads = ("features", "motion")
        inputs = Inputs(store.cache, run.videos["test"], reads, BACKBONE, "timeline")
        for video, series in series_of(inputs).items():
            yield video, series, model


def with_waiting(series: Series, rng: np.random.Generator) -> tuple[Series, np.ndarray]:
    """The video with synthetic waiting, and where its own steps now are."""
    repeats = np.ones(len(series.times), int)
    repeats[[0, len(repeats) // 2, -1]] += WAITING
    shown, own = np.arange(len(repeats)).repeat(repeats), repeats.cumsum() - repeats
    waits = ~np.isin(np.arange(len(shown)), own)
    features, motion = series.features[shown], series.motion[shown]
    tremor = TREMOR * np.median(series.changes) / np.sqrt(2 * features.shape[1])
    features[waits] += rng.normal(0, tremor, features[waits].shape)
    motion[waits] = 0
    return Series(np.arange(len(shown)) * np.diff(series.times)[0], features, motion), own


def waiting(store: RunStore) -> None:
    timelines = store.cache.features(BACKBONE, "timeline").entries
    for head in TEMPORAL:
        rng, figures = np.random.default_rng(0), []
        for video, series, model in held_out(store, head):
            frames = store.study.labels.videos[video]
            longer, own = with_waiting(series, rng)
            logits = model.score(model.view(longer))[own[steps_of(video, frames, timelines[video])]]
            metrics = video_metrics(frames.positives.argmax(1), logits.argmax(1))
            figures.append([100 * metrics["accuracy"], 100 * metrics["edit"]])
        print("  {} with waiting: accuracy {:.1f}  edit {:.1f}".format(head, *np.mean(figures, 0)))


def skill(store: RunStore) -> None:
    """Ridge on the time taken, with and without each gesture's part of it, beside `auto`."""
    ratings, spent = store.study.ratings, {}
    for video, series, model in held_out(store, "temporal-offline"):
        view = model.view(series)
        logits = model.score(view)[view.active]
        spent[video] = np.bincount(logits.argmax(1), minlength=logits.shape[1])
    by_auto = {}
    for run in runs_of(store, "auto"):
        by_auto |= zip(run.videos["test"], store.predictions(run)["test"], strict=True)
    videos = sorted(spent.keys() & by_auto.keys())
    rated, auto, steps = (
        np.array([table[video] for video in videos]) for table in (ratings.targets, by_auto, spent)
    )
    surgeons = np.array([ratings.trainees[video] for video in videos])
    total = np.log(steps.sum(1, keepdims=True))
    columns = {"time": total, "time and gestures": np.hstack([total, np.log1p(steps)])}
    guesses = {"auto": auto}
    for name, known in columns.items():
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 4, 11)))
        guess = cross_val_predict(ridge, known, rated, groups=surgeons, cv=LeaveOneGroupOut())
        guesses |= {name: guess, f"mean of auto and {name}": (auto + guess) / 2}
    for name, guess in guesses.items():
        errors = np.square(guess - rated).mean(1)
        gains = np.square(auto - rated).mean(1) - errors
        helped = [gains[surgeons == surgeon].mean() > 0 for surgeon in np.unique(surgeons)]
        print(f"  {name:36}MSE {errors.mean():.2f}, beats auto for {sum(helped)} of {len(helped)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", type=Path)
    print(cpu_model())
    for folder in parser.parse_args().studies:
        print(folder)
        accuracy(folder)
        surg.train_heads(folder, heads=["auto"], backbones=[BACKBONE], split=SPLIT)
        store = RunStore(folder)
        waiting(store)
        skill(store)


if __name__ == "__main__":
    main()
