"""The solved linear probe, on synthetic features."""

import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from support.caches import fill_cache
from support.datasets import planted_features, write_study
from support.runs import tensors
from support.workflow_heads import labelled_study, runs_of

import surg
from surg.heads.workflow.probe import MANY_FRAMES, Regression
from surg.workspace import load_study


@pytest.mark.parametrize("one_of", [True, False])
@pytest.mark.parametrize(("frames", "width"), [(600, 10), (40, 90)])
def test_it_finds_scikit_learns_solution(one_of, frames, width):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(frames, width)) @ rng.normal(size=(width, width)) / width**0.5
    features = (features - features.mean(0)).astype(np.float32)
    drives = features[:, :3] + rng.normal(size=(frames, 3))
    positive = drives == drives.max(1, keepdims=True) if one_of else drives > 0.5
    regression = Regression(features, positive, one_of=one_of)
    for alpha in (100.0, 1.0):
        vectors, bias = regression.solve(alpha)
        logits, reference = features @ vectors.T + bias, LogisticRegression(alpha=alpha, tol=1e-7)
        if one_of:
            found = softmax(logits, 1)
            expected = reference.fit(features, positive.argmax(1)).predict_proba(features)
        else:
            found = expit(logits)
            each = [reference.fit(features, y).predict_proba(features)[:, 1] for y in positive.T]
            expected = np.column_stack(each)
        np.testing.assert_allclose(found, expected, atol=0.01)


def trained(folder, features, **options):
    videos = load_study(folder)[0].videos
    fill_cache(folder, {v: features[v] for v in videos}, "x", "labelled", videos=videos.values())
    surg.train_heads(folder, heads=["linear"], device="cpu", **options)
    return runs_of(folder, "linear")


def test_neither_other_tasks_nor_the_test_part_change_what_is_learned(tmp_path):
    both = labelled_study(tmp_path / "both")
    features, _ = planted_features(load_study(both)[0].labels, noise=4)
    (beside,) = trained(both, features)
    features |= {video: -features[video] for video in beside.videos["test"]}
    (alone,) = trained(write_study(labelled_study(tmp_path / "alone"), "endoscapes"), features)

    assert alone.details.alpha == {"cvs": beside.details.alpha["cvs"]}
    learned = tensors(both, beside, "weights")
    for name, weights in tensors(tmp_path / "alone", alone, "weights").items():
        np.testing.assert_array_equal(weights, learned[name][:3])
    assert learned["vectors"][:3].all()


def test_another_checkpoint_or_a_setting_asks_for_gradient_descent(tmp_path):
    features, _ = planted_features(load_study(labelled_study(tmp_path))[0].labels)
    runs = trained(tmp_path, features, set="linear.epochs=2")
    assert [run.epochs for run in runs] == [2]
    runs = trained(tmp_path, features, checkpoints=["map", "partial-loss"])
    by_checkpoint = {run.model.checkpoint: run for run in runs if not run.model.variant}
    assert by_checkpoint["map"].details.alpha and by_checkpoint["partial-loss"].details.best_epoch


def test_the_looser_tolerance_of_many_frames_still_ends_near_the_least_objective():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(MANY_FRAMES + 1, 12)) @ rng.normal(size=(12, 12))
    features = ((features - features.mean(0)) / features.std(0)).astype(np.float32)
    labels = (4 * features[:, :3] + rng.normal(size=(len(features), 3))).argmax(1)
    positive = np.eye(3, dtype=bool)[labels]
    regression = Regression(features, positive, one_of=True)

    def objective(vectors, bias):
        likelihood = log_softmax(features @ vectors.T + bias, 1)[positive].sum()
        return alpha / 2 * (vectors**2).sum() - likelihood

    for alpha in (1e4, 100.0, 1.0):
        reference = LogisticRegression(alpha=alpha, tol=1e-6).fit(features, labels)
        least = objective(reference.coef_, reference.intercept_)
        assert objective(*regression.solve(alpha)) == pytest.approx(least, rel=0.01)
