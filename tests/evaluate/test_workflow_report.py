"""The workflow report's answer, its ties and its ribbons, on values worked by hand."""

import numpy as np
import pytest
from support.caches import fill_cache
from support.recognised import labels_of, results_of

from surg.evaluate.workflow.answer import answers
from surg.evaluate.workflow.clock import frame_seconds
from surg.report.names import Names
from surg.report.workflow.answer import summary
from surg.report.workflow.ribbons import confusion_table, ribbon_blocks

STEP = {"step": ("one-of", ["cut", "sew", "unused"])}
TRUTH = np.eye(3)[[0] * 6 + [1] * 4]


def with_mistakes(counts):
    """By video, scores that take that many of the first frames for the wrong step."""
    return {
        f"v{video}": np.vstack([np.eye(3)[[1] * wrong], TRUTH[wrong:]])
        for video, wrong in enumerate(counts)
    }


def test_the_answer_is_about_the_model_in_use_and_calls_a_tie_a_tie():
    scores = {
        "best": with_mistakes([0, 0, 0, 0, 0, 0]),
        "used": with_mistakes([1, 2, 1, 2, 1, 2]),
        "twin": with_mistakes([2, 1, 2, 1, 2, 1]),
        "near": with_mistakes([3, 0, 3, 0, 3, 1]),
        "poor": with_mistakes([2, 3, 2, 3, 2, 4]),  # its interval overlaps; each video is worse
    }
    results = results_of(labels_of(STEP, dict.fromkeys(scores["best"], TRUTH)), scores, "used")
    (text,) = summary(results)
    assert text.startswith("Step: right on 85% of the frames")
    assert "commonest label gets 60%. The model's lead is unlikely to be chance." in text
    assert text.endswith(
        "The model is used (net), which `surg predict` uses. It is behind best (net) at 100%. "
        "It ties with twin (net) at 85% and near (net) at 83%. It is ahead of poor (net) at 73%."
    )


@pytest.mark.parametrize(
    ("mistakes", "outcome"),
    [([4] * 5, "tied"), ([6] * 5, "behind"), ([0] * 4, "untested"), ([4] * 4, "tied")],
)
def test_a_model_against_a_constant_guess(mistakes, outcome):
    scores = with_mistakes(mistakes)
    (answer,) = answers(results_of(labels_of(STEP, dict.fromkeys(scores, TRUTH)), {"m": scores}))
    assert answer.guess.outcome == outcome


def test_random_scores_are_rarely_ahead_although_they_beat_a_constant_ones_precision():
    rng, outcomes = np.random.default_rng(1), []
    for _ in range(20):
        truth, scores = ({f"v{n}": rng.random((16, 3)) for n in range(12)} for _ in range(2))
        positives = {video: values < 0.2 for video, values in truth.items()}
        labels = labels_of({"tool": ("several-of", ["a", "b", "c"])}, positives)
        outcomes += [answer.guess.outcome for answer in answers(results_of(labels, {"m": scores}))]
    assert outcomes.count("ahead") <= 2


def test_ribbons_lie_on_the_videos_clock_and_leave_gaps_blank(tmp_path):
    numbers = [*range(20, 26), *range(36, 40)]  # at two a second: 10 to 13 s, and 18 to 20 s
    labels = labels_of(STEP, {"v0": TRUTH}, numbers, rate=2)
    (result,) = results_of(labels, {"m": with_mistakes([2])}).task_results
    seconds = frame_seconds(labels, fill_cache(tmp_path), ["v0"])
    _, drawn = ribbon_blocks(result, seconds, Names())
    (ribbon,) = drawn.ribbons
    assert drawn.labels == ["cut", "sew"] and ribbon.detail == "80% right, 0:10 to 0:20"
    assert ribbon.lanes["True"] == {0: [(0, 0.3)], 1: [(0.8, 1)]}
    assert ribbon.lanes["Predicted"] == {1: [(0, 0.1), (0.8, 1)], 0: [(0.1, 0.3)]}
    assert ribbon.ticks == {"0:10": 0, "0:12": 0.2, "0:14": 0.4, "0:16": 0.6, "0:18": 0.8}
    rows = confusion_table(result).rows
    assert rows == [["1. cut", pytest.approx(200 / 3), pytest.approx(100 / 3)], ["2. sew", 0, 100]]


def test_labels_that_count_frames_take_their_times_from_the_cache(tmp_path):
    labels = labels_of(STEP, {"v0": TRUTH, "v1": TRUTH}, rate=None)
    cache = fill_cache(tmp_path, {"v0": TRUTH}, sampler="labelled", durations={"v0": 5})
    seconds = frame_seconds(labels, cache, ["v0", "v1"])
    assert list(seconds) == ["v0"] and seconds["v0"].tolist() == [n / 2 for n in range(10)]
