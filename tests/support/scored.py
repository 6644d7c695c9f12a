"""Synthetic skill studies with a planted signal, for tests and benchmarks of evaluation."""

from dataclasses import replace

import numpy as np
from support.caches import fill_cache

from surg.evaluate.skill.predictions import FoldScores, Predictions
from surg.files import write_json
from surg.heads.catalogue import Catalogue
from surg.runs.run import Model, Run
from surg.runs.store import RunStore
from surg.study.model import NO_COMMENT, PARTS, Rating, Ratings
from surg.study.splits import UNSEEN
from surg.study.tables import write_csv


def planted_ratings(rng, trainees, attempts, dimensions=3):
    """Two raters' whole scores, and each video's skill: variance 1, 70% of it between trainees."""
    people = np.repeat(np.arange(trainees), attempts)
    skill = 0.7**0.5 * rng.normal(size=trainees)[people] + 0.3**0.5 * rng.normal(size=len(people))
    ids = [f"clip{video:04}" for video in range(len(people))]
    noise = 0.4 * rng.normal(size=(len(ids), 2, dimensions))
    scores = np.round(3 + 0.8 * skill[:, None, None] + noise).clip(1, 5).tolist()
    ratings = Ratings(
        tuple(f"Skill {at + 1}" for at in range(dimensions)),
        (1, 5),
        tuple(
            Rating(video, rater, tuple(given))
            for video, both in zip(ids, scores, strict=True)
            for rater, given in zip(("Dr Ash", "Dr Birch"), both, strict=True)
        ),
        {video: f"Person {person:03}" for video, person in zip(ids, people, strict=True)},
        {video: at % attempts + 1 for at, video in enumerate(ids)},
    )
    return ratings, skill


def shuffled(ratings, rng, block=1):
    """The scores dealt to other videos, `block` neighbours at a time."""
    ids = np.array(list(ratings.targets))
    moved = dict(zip(ids, rng.permutation(ids.reshape(-1, block)).ravel().tolist(), strict=True))
    return replace(ratings, rows=tuple(replace(r, video=moved[r.video]) for r in ratings.rows))


def planted_features(rng, ratings, skill, signal, width):
    """Mostly each trainee's own look. `signal` is skill's share of feature 0's variance."""
    people = np.unique(list(ratings.trainees.values()), return_inverse=True)[1]
    features = 0.6**0.5 * rng.normal(size=(people.max() + 1, width))[people]
    features += 0.4**0.5 * rng.normal(size=features.shape)
    features[:, 0] = signal**0.5 * skill + (1 - signal) ** 0.5 * features[:, 0]
    return features


def trainee_folds(ratings):
    people = np.unique(list(ratings.trainees.values()), return_inverse=True)[1]
    return [people % 10 == fold for fold in range(min(10, people.max() + 1))]


def held_out(ratings, head, backbone, scores):
    """`scores` has an array of all videos' scores for each of `trainee_folds`."""
    ids = np.array(list(ratings.targets))
    folds = [
        FoldScores(number, tuple(ids[test].tolist()), every[test], np.full(every.shape[1], 3))
        for number, (test, every) in enumerate(zip(trainee_folds(ratings), scores, strict=True), 1)
    ]
    return Predictions(Model("skill", head, UNSEEN, backbone, None, "video"), "test", tuple(folds))


def cross_fitted(ratings, head, backbone, features, penalty=0.05):
    """Ridge, refitted without each fold's trainees. With no features it predicts the mean."""
    truth, scores = np.array(list(ratings.targets.values())), []
    for test in trainee_folds(ratings):
        centred, mean = features - features[~test].mean(axis=0), truth[~test].mean(axis=0)
        train = centred[~test]
        gram = train.T @ train + penalty * len(train) * np.eye(train.shape[1])
        scores.append(mean + centred @ np.linalg.solve(gram, train.T @ (truth[~test] - mean)))
    return held_out(ratings, head, backbone, scores)


def write_study(folder, ratings, features):
    """A sheet and a cache without videos. `features` is by (backbone, sampler)."""
    header = ["video", "trainee", "attempt", "rater", "comment", *ratings.dimensions]
    rows = [
        [
            r.video,
            ratings.trainees.get(r.video),
            ratings.attempts.get(r.video),
            r.rater,
            r.comment,
            *r.scores,
        ]
        for r in ratings.rows
    ]
    write_csv(folder / "ratings.csv", header, rows)
    ids, rng = list(dict.fromkeys(row.video for row in ratings.rows)), np.random.default_rng(0)
    durations = dict(zip(ids, rng.uniform(40, 80, len(ids)).tolist(), strict=True))
    for (backbone, sampler), values in features.items():
        tokens = dict(zip(ids, np.repeat(values[:, None], 16, axis=1), strict=True))
        fill_cache(folder, tokens, backbone, sampler, durations)
    shapes = {"motion": (20, 8, 8, 2), "camera": (20, 2), "view": (20, 32)}
    still = {name: np.zeros(shape, "float32") for name, shape in shapes.items()}
    texts = sorted({NO_COMMENT, *(row.comment for row in ratings.rows if row.comment)})
    vectors = {text: rng.normal(size=8) for text in texts}
    fill_cache(folder, durations=durations, motion=dict.fromkeys(ids, still), texts=vectors)
    return folder


def write_video_split(folder, *folds):
    """Save the `video` split with these folds. Each is its training, validation and test videos."""
    store = RunStore(folder)
    trainees = store.study.ratings.trainees
    videos = {
        video: {"content": identity["content"], "trainee": trainees.get(video)}
        for video, identity in store.cache.identities.items()
    }
    settings = {"seed": 0, **store.study.settings.split.model_dump(exclude={"name"})}
    parts = [dict(zip(PARTS, map(list, fold), strict=True)) for fold in folds]
    split = {"format": 1, "settings": settings, "videos": videos, "folds": parts}
    write_json(folder / "runs/splits/video.json", split)


def save_run(folder, model, fold, scores, seed=0, **facts):
    """A run on that fold of the model's split, whose test predictions are given."""
    store = RunStore(folder)
    videos = store.split("skill", model.split, save=True).folds[fold - 1].parts()
    inputs = store.fingerprints.of(
        model, ["ratings", "features"] if model.backbone else ["ratings"]
    )
    method = Catalogue(store.study).method(model)
    facts.setdefault("recipe", method.recipe if method else {})
    run = Run(model, fold, seed, videos, inputs, **facts)
    test = np.array(scores, float)
    validation = np.full((len(videos["val"]), test.shape[1]), 3.0)
    return store.publish(run, {"test/scores": test, "val/scores": validation}, {})
