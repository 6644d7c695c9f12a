from dataclasses import replace

import numpy as np
import pytest
from support.scored import cross_fitted, held_out, planted_features, planted_ratings, shuffled

from surg.evaluate.skill.verdict import judge
from surg.heads.registry import HEADS
from surg.metrics.comparison import beats_mean, gain, p_value
from surg.metrics.intervals import Estimate
from surg.report.skill.verdict import advice, evidence, headline, in_words
from surg.runs.run import Run


def simulate(rng, trainees=20, models=1, signal=0.8, shuffle=None, width=4, penalty=0.05):
    """Ratings, and the baselines' and models' predictions. Only the first model has a signal."""
    ratings, skill = planted_ratings(rng, trainees, 4)
    features = [
        planted_features(rng, ratings, skill, signal * (at == 0), width) for at in range(models)
    ]
    ratings = shuffled(ratings, rng, shuffle) if shuffle else ratings
    return ratings, [
        cross_fitted(ratings, "mean", None, np.zeros((len(skill), 0))),
        cross_fitted(ratings, "duration", None, rng.normal(size=(len(skill), 1))),
        *(cross_fitted(ratings, "ridge", str(at), f, penalty) for at, f in enumerate(features)),
    ]


def explained(verdict):
    return " ".join([advice(verdict), *evidence(verdict)])


@pytest.mark.parametrize(("trainees", "models", "shuffle"), [(20, 1, 1), (20, 8, 4), (6, 3, 4)])
def test_shuffled_labels_rarely_get_a_yes(trainees, models, shuffle):
    rng = np.random.default_rng(0)
    studies = (simulate(rng, trainees, models, 0.8, shuffle, 16, 3) for _ in range(60))
    assert np.mean([judge(*study).answer != "no" for study in studies]) <= 0.05


def test_a_planted_signal_is_found_among_other_models():
    rng = np.random.default_rng(0)
    assert np.mean([judge(*simulate(rng, models=4)).answer == "yes" for _ in range(50)]) >= 0.8


def test_a_fixed_guess_does_not_pass_although_it_beats_the_mean_of_the_others():
    truth = np.tile([[2.0], [4.0]], (10, 1))
    others_mean = (truth.sum() - truth) / 19
    fixed = np.full_like(truth, 3)
    assert p_value((others_mean - truth)[:, 0] ** 2, (fixed - truth)[:, 0] ** 2) < 0.05
    assert beats_mean(truth, fixed, range(20)) is False
    assert beats_mean(truth, truth, range(20)) is True
    assert beats_mean(truth, truth, list("abcd") * 5) is None


@pytest.mark.parametrize("score", [3, 10 / 3])
def test_nothing_beats_the_mean_where_all_scores_are_equal(score):
    truth = np.full((30, 2), score)
    assert beats_mean(truth, truth, np.arange(30) // 3) is False


def test_gain_by_hand_and_the_price_of_more_models():
    baseline, model = np.array([1.0, 2, 3, 4, 5, 5]), np.array([1.0, 1, 1, 2, 2, 3])
    assert gain(baseline, model).value == pytest.approx(0.5)
    assert p_value(baseline, model, 3) == pytest.approx(3 * p_value(baseline, model))


@pytest.mark.parametrize(
    ("share", "interval", "words"),
    [
        (0.3, (0.1, 0.5), "30% below it (95% interval: 10% to 50% below)"),
        (-0.3, (-0.5, -0.1), "30% above it (95% interval: 10% to 50% above)"),
        (0.001, (-0.6, 0.4), "level with it (95% interval: 60% above to 40% below)"),
        (0.3, (-0.001, 0.5), "30% below it (95% interval: 0% to 50% below)"),
    ],
)
def test_a_gain_in_words(share, interval, words):
    assert in_words(Estimate(share, interval=interval), "it") == words


def test_beating_the_mean_but_not_the_duration_is_half_an_answer():
    ratings, (mean, _, model) = simulate(np.random.default_rng(0), signal=0.95)
    duration = replace(model, model=replace(mean.model, head="duration"))
    verdict = judge(ratings, [mean, duration, model])
    assert verdict.answer == "partly"
    assert "the video's length" in headline(verdict)


def test_a_model_that_reads_the_comments_does_not_answer_for_new_videos():
    ratings, every = simulate(np.random.default_rng(0), signal=0)
    perfect = held_out(ratings, "auto", "x", [np.array([*ratings.targets.values()])] * 10)
    reader = replace(perfect, model=replace(perfect.model, setting="comments"))
    assert judge(ratings, [*every, perfect]).answer == "yes"
    assert judge(ratings, [*every, reader]).answer == "no"
    assert judge(ratings, [*every[:2], reader]).answer == "cannot tell"


def test_the_answer_is_about_the_model_in_use_however_good_another_is():
    ratings, every = simulate(np.random.default_rng(1), models=2, signal=0.95)
    good, noise = every[2:]
    verdict = judge(ratings, every, replace(noise.model, split="all"))
    assert (verdict.answer, verdict.best.predictions) == ("no", noise)
    assert verdict.rival.predictions is good and good.model.title in explained(verdict)
    verdict = judge(ratings, every, good.model)
    assert (verdict.answer, verdict.rival) == ("yes", None)
    assert judge(ratings, every[:3], noise.model).answer == "cannot tell"


def test_it_cannot_tell_without_enough_trainees_folds_or_separation():
    rng = np.random.default_rng(0)
    ratings, (*baselines, model) = simulate(rng)
    first, *rest = model.folds
    leaky = Run(model.model, 1, 0, {"train": [], "val": [first.videos[0]]}, {}, {})
    cases = [
        ("this study has 4", *simulate(rng, trainees=4)),
        ("names no trainees", replace(ratings, trainees={}), []),
        ("every trainee", ratings, [*baselines, replace(model, folds=rest)]),
        (
            "every trainee",
            ratings,
            [*baselines, replace(model, folds=(replace(first, run=leaky), *rest))],
        ),
    ]
    for reason, *study in cases:
        verdict = judge(*study)
        assert verdict.answer == "cannot tell"
        assert reason in explained(verdict)


def test_an_encoder_that_saw_the_videos_earns_no_yes():
    ratings, (*baselines, good, noise) = simulate(np.random.default_rng(1), models=2, signal=0.95)
    assert judge(ratings, [*baselines, good]).answer == "yes"
    exposed = replace(good, pretrained_on=frozenset(["clip0000", "clip0001", "elsewhere"]))
    alone, beside = (judge(ratings, [*baselines, exposed, *more]) for more in ([], [noise]))
    assert alone.answer == "cannot tell" and "pretrained" in headline(alone)
    assert beside.best.predictions is noise
    assert all("saw 2 of these 80 videos" in explained(verdict) for verdict in (alone, beside))


def test_baselines_are_known_by_what_they_declare(monkeypatch):
    """Under other names, the answer is the same."""
    ratings, (mean, _, model) = simulate(np.random.default_rng(0), signal=0.95)
    as_good = replace(model, model=replace(mean.model, head="duration"))
    before = judge(ratings, [mean, as_good, model])
    renamed = {"mean": "constant", "duration": "history"}
    for name, other in renamed.items():
        monkeypatch.setitem(HEADS, other, replace(HEADS[name], name=other))
        monkeypatch.delitem(HEADS, name)
    monkeypatch.setitem(HEADS, "history", replace(HEADS["history"], guess="their last OSATS"))
    baselines = [
        replace(baseline, model=replace(baseline.model, head=renamed[baseline.model.head]))
        for baseline in (mean, as_good)
    ]
    after = judge(ratings, [*baselines, model])
    assert [margin.p for margin in after.best.margins] == [m.p for m in before.best.margins]
    assert headline(after).endswith("is not shown to beat their last OSATS.")
    assert "Their last OSATS is off by" in explained(after)
