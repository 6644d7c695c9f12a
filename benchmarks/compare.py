"""How often `evaluate --compare` gives p under 0.05: wrongly, and on a planted difference.

python benchmarks/compare.py [--studies 1000] [--groups 5 40]

The studies are synthetic. Each model errs in its own way on each person or surgery, so neither
frames nor one person's videos are independent. Where a metric is a mean over groups, SciPy's
paired t test on errors that are worked out here stands beside ours.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.stats import ttest_rel

from surg.evaluate.compare import comparisons_of
from surg.evaluate.skill import scoring
from surg.evaluate.workflow import task_result

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import scored
from support.recognised import labels_of, results_of

ATTEMPTS = 4
LABELS = ["first", "second", "third"]


def skill(rng, groups, lead):
    ratings, _ = scored.planted_ratings(rng, groups, ATTEMPTS, dimensions=1)
    truth, results, errors = np.array(list(ratings.targets.values())), [], []
    for head, noise in {"a": 0.5, "b": 0.5 + lead}.items():
        bias = rng.normal(size=groups).repeat(ATTEMPTS)[:, None]
        scores = truth + noise * (bias + rng.normal(size=truth.shape))
        folds = [scores] * len(scored.trainee_folds(ratings))
        results.append(scoring.SkillResult(ratings, scored.held_out(ratings, head, None, folds)))
        errors.append(np.abs(scores - truth).reshape(groups, -1).mean(axis=1))
    return results, {"mae": errors}


def recognised(rng, task, kind, truth, lead):
    def scores(signal):
        return {
            video: (signal + 0.4 * rng.normal()) * rows
            + 0.5 * rng.normal(size=len(LABELS))
            + rng.normal(size=rows.shape)
            for video, rows in truth.items()
        }

    by_head = {"a": scores(1.5 + lead), "b": scores(1.5)}
    return results_of(labels_of({task: (kind, LABELS)}, truth), by_head).task_results, by_head


def phases(rng, groups, lead):
    truth = {f"v{n}": np.eye(3).repeat(rng.integers(4, 16, 3), axis=0) for n in range(groups)}
    results, by_head = recognised(rng, "phase", "one-of", truth, lead)
    accuracy = [
        [np.mean(scores[video].argmax(1) == truth[video].argmax(1)) for video in truth]
        for scores in by_head.values()
    ]
    return results, {"accuracy": accuracy}


def uneven_people(rng, groups, lead):
    """From one to five videos a person, on all of which a model is better or worse."""
    people = np.repeat(np.arange(groups), rng.integers(1, 6, groups))
    person_of = {f"v{n}": f"p{person}" for n, person in enumerate(people)}
    rows, by_head = np.eye(3).repeat(8, axis=0), {}
    for head, signal in {"a": 1.5 + lead, "b": 1.5}.items():
        signals = signal + 0.4 * rng.normal(size=groups)[people]
        scores = signals[:, None, None] * rows + rng.normal(size=(len(people), *rows.shape))
        by_head[head] = dict(zip(person_of, scores, strict=True))
    labels = labels_of({"gesture": ("one-of", LABELS)}, dict.fromkeys(person_of, rows))
    return [replace(r, surgery_of=person_of) for r in results_of(labels, by_head).task_results], {}


def sparse_truth(rng, groups):
    """Surgeries differ in length, and in how common each label is."""
    shapes = [(rng.integers(6, 30), len(LABELS)) for _ in range(groups)]
    return {f"v{n}": rng.random(shape) < rng.beta(1, 3, shape[1]) for n, shape in enumerate(shapes)}


def cvs(rng, groups, lead):
    return recognised(rng, "cvs", "several-of", sparse_truth(rng, groups), lead)[0], {}


def tools(rng, groups, lead):
    return recognised(rng, "tool", "several-of", sparse_truth(rng, groups), lead)[0], {}


def shares_found(make, groups, lead, studies):
    """By metric, the share of studies with p under 0.05: ours, and the t test's."""
    rng, ours, plain = np.random.default_rng(1), defaultdict(int), defaultdict(int)
    for _ in range(studies):
        results, by_group = make(rng, groups, lead)
        (comparison,), _ = comparisons_of(results, "a", "b")
        for metric, difference in comparison.differences.items():
            ours[metric] += difference.is_significant
        for metric, (of_a, of_b) in by_group.items():
            plain[metric] += ttest_rel(of_a, of_b).pvalue < 0.05
    return [{metric: n / studies for metric, n in found.items()} for found in (ours, plain)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--groups", type=int, nargs="+", default=[5, 40])
    options = parser.parse_args()
    for groups in options.groups:
        planted = 2 / groups**0.5  # so that power is far from both 0 and 1
        cases = [(make, 0, options.studies) for make in (skill, phases, uneven_people, cvs, tools)]
        cases += [(skill, planted / 2, options.studies // 4)]
        cases += [(make, planted, options.studies // 4) for make in (phases, cvs)]
        for make, lead, studies in cases:
            ours, plain = shares_found(make, groups, lead, studies)
            figures = [f"{metric} {share:.1%}" for metric, share in ours.items()]
            figures += [f"t test of {metric} {share:.1%}" for metric, share in plain.items()]
            case = "planted difference" if lead else "no difference"
            print(f"{groups} groups, {case}, {make.__name__}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    # Each model's own interval takes most of the time, and has no part in the test.
    with (
        patch.object(scoring, "bootstrap", lambda *_: {}),
        patch.object(task_result, "bootstrap", lambda *_: {}),
    ):
        main()
