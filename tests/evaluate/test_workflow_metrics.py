"""The official workflow metrics against scikit-learn, ivtmetrics and values worked by hand."""

import ivtmetrics.recognition
import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

from surg.errors import SurgError
from surg.metrics.workflow import cvs_ap, phase_f1, pooled_ap, triplet_ap


def test_phase_f1_by_hand():
    # Video a: F1 is 2/3 for phase 0 and 1 for phase 1; phase 2 is only predicted. Video b: 1.
    truth, predicted, videos = [0, 0, 1, 1], [0, 2, 1, 1], list("aaba")
    assert phase_f1(truth, predicted, videos) == pytest.approx((5 / 6 + 1) / 2)
    assert phase_f1(list("xxyy"), list("xzyy"), [7, 7, 8, 7]) == pytest.approx(11 / 12)


@pytest.mark.parametrize("seed", range(3))
def test_phase_f1_equals_scikit_learn(seed):
    truth, predicted, videos = np.random.default_rng(seed).integers(0, 7, (3, 70))
    rows = [videos == video for video in set(videos)]
    each = [
        f1_score(truth[r], predicted[r], labels=np.unique(truth[r]), average="macro") for r in rows
    ]
    assert phase_f1(truth, predicted, videos) == pytest.approx(np.mean(each))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("digits", [1, 8])  # one digit makes many ties
def test_triplet_ap_equals_ivtmetrics(monkeypatch, digits):
    def nan_without_positives(truth, scores, average):
        """Release 0.1.5 counts a class without positives as 0, which its authors later mended."""
        result, present = np.full(truth.shape[1], np.nan), truth.any(axis=0)
        result[present] = average_precision_score(
            truth[:, present], scores[:, present], average=None
        )
        return result

    monkeypatch.setattr(ivtmetrics.recognition, "average_precision_score", nan_without_positives)
    rng = np.random.default_rng(digits)
    labels = rng.random((90, 100)) < 0.2 * rng.random(100) ** 5
    labels[:9, 97] = True
    scores = (0.3 * labels + 0.7 * rng.random(labels.shape)).round(digits)
    videos = rng.integers(0, 3, 90)
    oracle = ivtmetrics.Recognition(num_class=100)
    for video in range(3):
        oracle.update(labels[videos == video].astype(int), scores[videos == video])
        oracle.video_end()
    ours = triplet_ap(labels, scores, videos)
    assert list(ours) == ["ap_i", "ap_v", "ap_t", "ap_iv", "ap_it", "ap_ivt"]
    for name, value in ours.items():
        assert value == pytest.approx(oracle.compute_video_AP(name[3:])["mAP"], abs=1e-9)
    challenge = oracle.compute_video_AP("ivt", ignore_null=True)["mAP"]
    assert triplet_ap(labels, scores, videos, ignore_null=True)["ap_ivt"] == pytest.approx(
        challenge
    )


def test_cvs_ap_pools_frames_and_takes_the_majority():
    votes = np.array([[2, 3, 1], [1, 0, 0], [3, 0, 0]]) / 3
    result = cvs_ap(votes, [[0.9, 0.1, 0], [0.8, 0.2, 0], [0.7, 0.3, 0]])
    expected = [(5 / 6 + 1 / 3) / 2, 5 / 6, 1 / 3, np.nan]
    assert list(result.values()) == pytest.approx(expected, nan_ok=True)


def test_resampled_pooled_ap_equals_ap_of_the_repeated_frames():
    rng = np.random.default_rng(0)
    truth, scores, videos = (
        rng.random((9000, 2)) < 0.4,
        rng.random((9000, 2)),
        rng.integers(0, 4, 9000),
    )
    scores[:, 1] = scores[:, 1].round(1)
    counts = np.array([[1, 1, 1, 1], [0, 3, 0, 1], [2, 0, 2, 0]])
    for ours, drawn in zip(pooled_ap(truth, scores, videos, counts), counts, strict=True):
        rows = np.repeat(np.arange(9000), drawn[videos])
        assert ours == pytest.approx(
            average_precision_score(truth[rows], scores[rows], average=None)
        )


@pytest.mark.parametrize(
    "call",
    [
        lambda: phase_f1([0, 1], [0], [0, 0]),
        lambda: phase_f1([0, 1], [0, 1], [0]),
        lambda: phase_f1(["a"], [0], [0]),
        lambda: triplet_ap(np.ones((2, 110)), np.ones((2, 110)), [0, 0]),
        lambda: triplet_ap(np.ones((1, 100)), np.full((1, 100), np.nan), [0]),
    ],
)
def test_arrays_that_do_not_fit_are_refused(call):
    with pytest.raises(SurgError):
        call()
