"""Two questions that take refitting a quick head: would more videos help, and how much
easier is a trainee whom the model has already seen?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from surg.heads.contract import Job
from surg.heads.registry import HEADS
from surg.metrics.comparison import trainee_errors
from surg.runs.run import Model, Run
from surg.runs.store import RunStore
from surg.study.model import Fold
from surg.train.skill import skill_material

SHARES = (0.25, 0.5, 0.75, 1.0)  # of the trainees outside a fold


@dataclass(frozen=True)
class Refits:
    """Errors are each trainee's mean squared error."""

    model: Model
    sizes: Sequence[float]  # the mean number of training videos at each of SHARES
    errors: Sequence[np.ndarray]  # on unseen trainees, at each of SHARES
    seen: np.ndarray | None  # None where no trainee has two videos


def can_refit(model: Model) -> bool:
    """The head that scores new videos is quick, and needs no validation part."""
    head = HEADS.get(model.head)
    return head is not None and head.predicts_by_default and model.setting == "video"


def refit(store: RunStore, unseen: Sequence[Run]) -> Refits:
    """`unseen` are one model's runs on the split that holds out every trainee."""
    run, head = unseen[0], HEADS[unseen[0].model.head]
    material = skill_material(store, run.model.backbone, run.model.sampler)
    ratings, ids = store.study.require_ratings(), np.array(material.inputs.videos)
    targets = np.stack([ratings.targets[video] for video in ids])
    trainees, rows = ratings.trainee_numbers(ids), np.arange(len(ids))
    rng = np.random.default_rng(run.seed)
    tested = sorted({(saved.fold, saved.videos["test"]) for saved in unseen})
    tests = [rows[np.isin(ids, videos)] for _, videos in tested]
    # Each smaller training set is part of the larger ones, and holds whole trainees.
    orders = [rng.permutation(np.setdiff1d(trainees, trainees[test])) for test in tests]
    by_share = [
        [rows[np.isin(trainees, order[: max(1, round(share * len(order)))])] for order in orders]
        for share in SHARES
    ]
    sizes = [float(np.mean([len(train) for train in trains])) for trains in by_share]
    # As many folds again, but dealt so that each trainee's videos are spread over them.
    tested_rows = rng.permutation(np.concatenate(tests))
    tested_rows = tested_rows[np.argsort(trainees[tested_rows], kind="stable")]
    mixed = [tested_rows[at :: len(tests)] for at in range(len(tests))]
    groups = np.unique(trainees[tested_rows], return_inverse=True)[1]

    inputs = material.inputs.declaring(head.reads_in("video"))
    recipe = head.recipe(store.study.settings) if head.recipe else None

    def errors(trains: Sequence[np.ndarray], tests: Sequence[np.ndarray]) -> np.ndarray:
        folds = [
            Fold(1, tuple(ids[train].tolist()), (), tuple(ids[test].tolist()))
            for train, test in zip(trains, tests, strict=True)
        ]
        jobs = [Job(run.model, fold, run.seed, recipe, inputs, material.truth) for fold in folds]
        scores = np.empty_like(targets)
        for test, fitted in zip(tests, head.fit(jobs), strict=True):
            scores[test] = fitted.scores["test"]
        return trainee_errors(targets[tested_rows], scores[tested_rows], groups)

    curve = [errors(trains, tests) for trains in by_share]
    if np.bincount(groups).max() == 1:
        return Refits(run.model, sizes, curve, None)
    seen = errors([np.setdiff1d(rows, test) for test in mixed], mixed)
    return Refits(run.model, sizes, curve, seen)
