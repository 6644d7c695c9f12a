"""Two questions that take refitting `auto`, which is quick: would more videos help, and how much
easier is a trainee whom the model has already seen?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from surg.cache import Cache
from surg.evaluate.skill.predictions import Predictions
from surg.metrics.comparison import trainee_errors
from surg.study.model import Study
from surg.train.runs import Model
from surg.train.skill.examples import load_examples
from surg.train.skill.head import Job, Lesson
from surg.train.skill.registry import HEADS

SHARES = (0.25, 0.5, 0.75, 1.0)  # of the trainees outside a fold


@dataclass(frozen=True)
class Refits:
    """Errors are each trainee's mean squared error."""

    model: Model
    sizes: Sequence[float]  # the mean number of training videos at each of SHARES
    errors: Sequence[np.ndarray]  # on unseen trainees, at each of SHARES
    seen: np.ndarray | None  # None where no trainee has two videos


def refit(study: Study, cache: Cache, unseen: Predictions) -> Refits:
    model, run = unseen.model, unseen.folds[0].run
    assert run
    examples = load_examples(study, cache, model.backbone, model.sampler)
    trainees, rows = examples.trainees, np.arange(len(examples.ids))
    rng = np.random.default_rng(run.seed)
    tests = [rows[np.isin(examples.ids, videos)] for _, videos in unseen.layout]
    # Each smaller training set is part of the larger ones, and holds whole trainees.
    queues = [rng.permutation(np.setdiff1d(trainees, trainees[test])) for test in tests]
    rounds = [
        [rows[np.isin(trainees, queue[: max(1, round(share * len(queue)))])] for queue in queues]
        for share in SHARES
    ]
    sizes = [float(np.mean([len(train) for train in trains])) for trains in rounds]
    # As many folds again, but dealt so that each trainee's videos are spread over them.
    deck = rng.permutation(np.concatenate(tests))
    deck = deck[np.argsort(trainees[deck], kind="stable")]
    mixed = [deck[at :: len(tests)] for at in range(len(tests))]
    rounds.append([np.setdiff1d(rows, test) for test in mixed])

    jobs = [Job(1, run.seed, train, rows[:0]) for trains in rounds for train in trains]
    fits = iter(HEADS[model.head].fit(Lesson(examples, "video", run.recipe), jobs))
    groups = np.unique(trainees[deck], return_inverse=True)[1]

    def errors(parts: Sequence[np.ndarray]) -> np.ndarray:
        scores = np.empty_like(examples.targets)
        for test, fitted in zip(parts, islice(fits, len(parts)), strict=True):
            scores[test] = fitted.scores[test]
        return trainee_errors(examples.targets[deck], scores[deck], groups)

    curve = [errors(tests) for _ in SHARES]
    return Refits(model, sizes, curve, errors(mixed) if np.bincount(groups).max() > 1 else None)
