"""Workflow results with chosen labels and predictions, made without a study on disk."""

import numpy as np

from surg.evaluate.workflow.results import WorkflowResults
from surg.evaluate.workflow.scorers import scorer_for
from surg.evaluate.workflow.task_result import RunScores, TaskResult
from surg.runs.run import Model
from surg.study.model import LabelledFrames, Labels, Task


def labels_of(tasks, positives, numbers=None, rate=1.0):
    """`tasks` maps a name to its kind and labels, and `positives` a video to (frames, labels)."""
    names, laid_out = [], []
    for name, (kind, of_task) in tasks.items():
        laid_out.append(Task(name, kind, range(len(names), len(names) + len(of_task))))
        names += of_task
    videos = {}
    for video, rows in positives.items():
        counted = np.arange(len(rows)) if numbers is None else np.array(numbers)
        observed = np.ones((len(rows), len(tasks)), bool)
        videos[video] = LabelledFrames("own", video, counted, rows > 0, observed, rate=rate)
    return Labels(tuple(laid_out), tuple(names), tuple(names), videos)


def results_of(labels, scores, used=None):
    """`scores` has each head's scores by video. All videos are test videos."""
    models = {head: Model("workflow", head, "paper", "net") for head in scores}
    results = []
    for task in labels.tasks:
        scorer = scorer_for(labels, task)
        for head, by_video in scores.items():
            reduced = [(v, scorer.reduce(v, by_video[v][:, scorer.columns])) for v in by_video]
            surgeries = {video: video for video in by_video}
            results.append(
                TaskResult(models[head], scorer, "test", [RunScores(reduced)], surgeries)
            )
    return WorkflowResults(labels, results, [], used=models.get(used))
