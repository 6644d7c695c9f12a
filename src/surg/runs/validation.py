"""How a model did on its validation videos, by which its variants are ranked and chosen."""

from collections.abc import Sequence

import numpy as np

from surg.runs.run import Run
from surg.runs.store import RunStore


def validation_error(store: RunStore, runs: Sequence[Run]) -> float:
    """A skill model's mean squared error, over the validation videos of all its `runs`."""
    targets = store.study.require_ratings().targets
    misses = [
        store.predictions(run)["val"] - [targets[video] for video in run.videos["val"]]
        for run in runs
    ]
    return float(np.nanmean(np.concatenate(misses) ** 2))


def validation_map(runs: Sequence[Run]) -> float:
    """A workflow model's mAP, averaged over its `runs` and the tasks that it learned."""
    figures = [
        figure
        for run in runs
        for task, figure in (run.details.validation_map or {}).items()
        if run.details.tasks is None or task in run.details.tasks
    ]
    return float(np.mean(figures or 0))
