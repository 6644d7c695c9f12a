"""The linear probe against scikit-learn's logistic regression, each tuned on validation.

    python benchmarks/probe.py STUDY --split louo  # test figures, on a study that is extracted
    python benchmarks/probe.py --timing            # 160,000 synthetic frames of width 768

scikit-learn gets the same folds and penalties, standardised features and warm starts. It keeps the
penalty with the best validation mAP, or macro F1 for a one-of task. The probe's runs are left in
the study.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
from common import cpu_model
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler

import surg
from surg.cache import Cache
from surg.evaluate.workflow.scorers import scorer_for
from surg.evaluate.workflow.task_result import RunScores, TaskResult
from surg.heads.contract import Job
from surg.heads.inputs import Inputs
from surg.heads.workflow import probe
from surg.heads.workflow.frames import NEVER, FrameTable
from surg.metrics.precision import average_precision
from surg.runs.run import Model
from surg.study.model import PARTS, Fold
from surg.study.settings import Settings
from surg.study.workflow.surgeries import surgeries_of

TIMED_LABELS = 4  # of a several-of task: scikit-learn fits each alone, so its time is scaled up


def tuned(train, val, test, one_of, alphas=probe.ALPHAS):
    """The test logits. Each part is (features, positives)."""
    scaler = StandardScaler().fit(train[0])
    x, x_val, x_test = (scaler.transform(part[0]) for part in (train, val, test))
    y, y_val = train[1], val[1]
    seen = np.flatnonzero(y.any(0) & ~y.all(0))
    targets = [y.argmax(1)] if one_of else [y[:, label] for label in seen]
    models = [LogisticRegression(warm_start=True, max_iter=300) for _ in targets]

    def logits(features):
        found = np.full((len(features), y.shape[1]), NEVER)
        if one_of:
            found[:, seen] = np.log(models[0].predict_proba(features).clip(1e-12))
        else:
            found[:, seen] = np.column_stack([m.decision_function(features) for m in models])
        return found

    tried = []
    for alpha in alphas:
        for model, target in zip(models, targets, strict=True):
            model.set_params(alpha=alpha).fit(x, target)
        if one_of:
            merit = f1_score(y_val.argmax(1), logits(x_val).argmax(1), average="macro")
        else:
            merit = np.nanmean(average_precision(y_val, logits(x_val)))
        tried.append((merit, logits(x_test)))
    return max(tried, key=lambda pair: pair[0])[1]


def figures(labels, task, ours, scores):
    """As `surg evaluate` would give them, in percent."""
    scorer, runs, videos, folds = scorer_for(labels, task), [], ours.videos, ours.folds
    for fold in np.unique(folds):
        tested = {v: scores[(videos == v) & (folds == fold)] for v in set(videos[folds == fold])}
        runs.append(RunScores([(v, scorer.reduce(v, tested[v])) for v in sorted(tested)], fold))
    result = TaskResult(ours.model, scorer, "test", runs, surgeries_of(labels, {}))
    return {name: 100 * metric.value for name, metric in result.row().metrics.items()}


def accuracy(folder, backbone, split):
    surg.train_heads(folder, heads=["linear"], backbones=[backbone], split=split)
    study = surg.open_study(folder)
    for task in study.labels.tasks:
        ours = study.predictions("linear", backbone, split, task=task.name)
        theirs = []
        for fold in np.unique(ours.folds):
            asked = {"split": split, "fold": fold, "task": task.name}
            datasets = [study.dataset(backbone, part, **asked) for part in PARTS]
            parts = [(dataset.features, dataset.targets > 0) for dataset in datasets]
            theirs.append(tuned(*parts, one_of=task.kind == "one-of"))
        for name, scores in {"surg": ours.scores, "scikit-learn": np.concatenate(theirs)}.items():
            found = figures(study.labels, task, ours, scores)
            print(f"{task.name}, {name}:", ", ".join(f"{k} {v:.1f}" for k, v in found.items()))


def timing(root, frames):
    """Both start from features in memory. scikit-learn stops at the penalty where the probe did."""
    from gcn import fill, synthetic_labels
    from jobs import fit_workflow

    labels = synthetic_labels(frames)
    fill(Cache(root / "cache"), labels)
    videos = list(labels.videos)
    inputs = Inputs(Cache(root / "cache"), videos, ["features"], "clip", labels=labels)
    features, totals = inputs.frames, np.zeros(2)
    fold = Fold(1, *(tuple(v for v in videos if labels.videos[v].part == part) for part in PARTS))
    job = Job(Model("workflow", "linear", "paper"), fold, 0, None, inputs, FrameTable(labels))
    for task in labels.tasks:
        alone = replace(job, truth=job.truth.of_task(task))
        rows, one_of = alone.rows, task.kind == "one-of"
        start = time.perf_counter()
        (fitted,) = probe.fit([alone])
        ours = time.perf_counter() - start

        count = len(task.columns)
        columns = np.linspace(
            0, count - 1, count if one_of else min(count, TIMED_LABELS), dtype=int
        )
        parts = [(features(rows[p]), alone.truth.positive[rows[p]][:, columns]) for p in PARTS]
        best = probe.ALPHAS.index(fitted.details.alpha[task.name])
        last = max(best + probe.PATIENCE, probe.ALPHAS.index(probe.USUAL_ALPHA) + 1)
        start = time.perf_counter()
        StandardScaler().fit_transform(parts[0][0])
        scaling, start = time.perf_counter() - start, time.perf_counter()
        logits = tuned(*parts, one_of, probe.ALPHAS[: last + 1])
        theirs = scaling + (time.perf_counter() - start - scaling) * count / len(columns)
        totals += ours, theirs
        found = fitted.scores["test"][:, columns]
        both = (log_softmax(found, 1) if one_of else found, logits)
        maps = [np.nanmean(average_precision(parts[2][1], scores)) for scores in both]
        print(
            f"{task.name}, {len(rows['train'])} frames: surg {ours:.1f} s, scikit-learn "
            f"{theirs:.1f} s, {theirs / ours:.1f}x; test mAP {maps[0]:.1%} and {maps[1]:.1%}"
        )
    print(f"In all: {totals[0]:.1f} s and {totals[1]:.1f} s, {totals[1] / totals[0]:.1f}x")
    del inputs, features, job, alone, parts
    by_adam = Settings(linear={"averaging": False})  # its default: any key asks for Adam
    import_module("surg.heads.workflow.frozen")  # torch's import is not timed
    start = time.perf_counter()
    fit_workflow(root, labels, "clip", "linear", by_adam)
    print(f"One layer trained by Adam, reading included: {time.perf_counter() - start:.1f} s")
    print(cpu_model())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", default=".")
    parser.add_argument("--backbone", default="dinov2")
    parser.add_argument("--split", default="surgery")
    parser.add_argument("--timing", action="store_true")
    parser.add_argument("--frames", type=int, default=160_000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    if options.timing:
        with tempfile.TemporaryDirectory() as scratch:
            timing(Path(scratch), options.frames)
    else:
        accuracy(options.study, options.backbone, options.split)
