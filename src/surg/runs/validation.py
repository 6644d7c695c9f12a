"""How a model did on its validation videos."""

from collections.abc import Sequence

import numpy as np

from surg.metrics.intervals import mean_defined
from surg.runs.run import Run
from surg.runs.store import RunStore


def validation_error(store: RunStore, runs: Sequence[Run]) -> float:
    """A skill model's mean squared error, averaged over dimensions and `runs` as in the tables."""
    targets = store.study.require_ratings().targets
    misses = [
        store.predictions(run)["val"] - [targets[video] for video in run.videos["val"]]
        for run in runs
    ]
    by_dimension = np.array([mean_defined(own**2, axis=0) for own in misses])
    return float(mean_defined(mean_defined(by_dimension, axis=1)))


def validation_map(runs: Sequence[Run]) -> float:
    """A workflow model's mAP, averaged over its `runs` and the tasks that it learned."""
    figures = [
        figure
        for run in runs
        for task, figure in (run.details.validation_map or {}).items()
        if run.details.tasks is None or task in run.details.tasks
    ]
    return float(np.mean(figures or 0))
