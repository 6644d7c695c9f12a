"""How often the verdict says yes: wrongly, on shuffled labels, and rightly, on a planted signal.

python benchmarks/verdict.py [--studies 200]

Every model is refitted without each fold's trainees, on synthetic features. "Partly" counts as a
false yes, but not as a true one. Beside ours stands a plain t test of the best model's errors.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import cpu_model
from scipy.stats import ttest_rel

from surg.evaluate.skill.predictions import true_scores
from surg.evaluate.skill.verdict import judge
from surg.heads.registry import HEADS
from surg.heads.skill.rated import RatedVideos
from surg.metrics.comparison import trainee_errors

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import scored
from support.runs import material_of, skill_job

ATTEMPTS = 4


def ridges(rng, trainees, models, signal=0.0, block=None, width=4, penalty=0.05):
    """Only the first model's features carry the signal."""
    ratings, skill = scored.planted_ratings(rng, trainees, ATTEMPTS)
    features = [
        scored.planted_features(rng, ratings, skill, signal if at == 0 else 0, width)
        for at in range(models)
    ]
    ratings = scored.shuffled(ratings, rng, block) if block else ratings
    fits = [
        scored.cross_fitted(ratings, "ridge", str(at), f, penalty) for at, f in enumerate(features)
    ]
    return ratings, fits


def auto(rng, ratings, material):
    ratings, head = scored.shuffled(ratings, rng, ATTEMPTS), HEADS["auto"]
    material = replace(material, truth=RatedVideos.of(ratings, material.inputs.videos))
    jobs = [
        skill_job(head, material, np.flatnonzero(~tested))
        for tested in scored.trainee_folds(ratings)
    ]
    scores = [fitted.scores["test"] for fitted in head.fit(jobs)]
    return ratings, [scored.held_out(ratings, "auto", "synthetic", scores)]


def says_yes(rng, make, answers):
    ratings, models = make(rng)
    videos = list(ratings.targets)
    mean = scored.cross_fitted(ratings, "mean", None, np.zeros((len(videos), 0)))
    duration = scored.cross_fitted(ratings, "duration", None, rng.normal(size=(len(videos), 1)))
    truth, groups = true_scores(ratings, videos), ratings.trainee_numbers(videos)

    def errors(predictions):
        return trainee_errors(truth, np.array(list(predictions.by_video.values())), groups)

    best = min(map(errors, models), key=np.mean)
    plain = ttest_rel(errors(mean), best, alternative="greater").pvalue <= 0.05
    return judge(ratings, [mean, duration, *models]).answer in answers, plain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=200)
    studies, rng = parser.parse_args().studies, np.random.default_rng(1)

    def report(case, make, answers=("yes", "partly")):
        ours, plain = np.mean([says_yes(rng, make, answers) for _ in range(studies)], axis=0)
        print(f"{case:66}{ours:7.1%}{plain:8.1%}", flush=True)

    print(f"{cpu_model()}\n{f'Yes, in {studies} studies':66}   ours   plain")
    for trainees, models in [(5, 1), (8, 12), (20, 1), (20, 12), (20, 48)]:
        # Wide features under strong shrinkage fool a test most: such a model risks nothing.
        make = partial(ridges, trainees=trainees, models=models, width=16, penalty=3)
        for block, unit in {ATTEMPTS: "trainee", 1: "video"}.items():
            case = f"Shuffled by {unit}, {trainees} trainees, {models} ridge models"
            report(case, partial(make, block=block))
    with tempfile.TemporaryDirectory() as scratch:
        ratings, skill = scored.planted_ratings(rng, 20, ATTEMPTS)
        features = {("dinov2", "uniform"): scored.planted_features(rng, ratings, skill, 0.8, 16)}
        material = material_of(scored.write_study(Path(scratch), ratings, features))
        report(
            "Shuffled by trainee, 20 trainees, auto",
            partial(auto, ratings=ratings, material=material),
        )
    for signal, models in [(0.5, 1), (0.7, 1), (0.7, 12), (0.8, 1), (0.8, 12)]:
        case = f"A feature is {signal:.0%} skill, 20 trainees, {models} ridge models"
        report(case, partial(ridges, trainees=20, models=models, signal=signal), ("yes",))


if __name__ == "__main__":
    main()
