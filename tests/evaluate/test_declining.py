"""What gets no score, and what must not move one. The study is a synthetic cache without videos."""

import numpy as np
import pytest
from support.auto import circuit
from support.caches import fill_cache
from support.runs import material_of, skill_job

import surg
from surg.heads.catalogue import Catalogue
from surg.heads.skill import auto, baselines
from surg.heads.skill.activity import Attempt
from surg.heads.skill.course import Passage
from surg.heads.skill.screen import ANOTHER_EXERCISE, UNLIKE, Screen
from surg.prediction.cached import score_cached
from surg.prediction.skill_model import Choice
from surg.runs.store import RunStore
from surg.train.final import fit_final

SECONDS = dict(zip((f"v{n:02}" for n in range(12)), [14, 18, 22, 26] * 3, strict=True))
NEW = {  # seconds for the whole way, and how it differs
    "whole": (20, {}),
    "quick": (12, {}),
    "slow": (40, {}),
    "waits": (20, {"waiting": 20}),
    "mirrored": (20, {"clockwise": False}),
    "quarter": (20, {"share": 0.25}),
    "slow half": (40, {"share": 0.5}),  # as long as a whole one, and it ends where they do
    "frozen": (20, {"share": 0, "waiting": 10}),
    "elsewhere": (20, {"share": 0.5}),
    "other light": (20, {}),
}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("declining"), np.random.default_rng(0)
    motion = {video: circuit(seconds, rng) for video, seconds in SECONDS.items()}
    for video, (seconds, how) in NEW.items():
        motion[video] = circuit(seconds, np.random.default_rng(1), **how)
    tokens = {video: rng.normal(size=(4, 8)) for video in SECONDS}
    tokens |= {video: np.full((4, 8), 9 * (video in ("elsewhere", "other light"))) for video in NEW}
    durations = {video: len(own["motion"]) / 10 for video, own in motion.items()}
    return fill_cache(folder, tokens, durations=durations, motion=motion).path


def study_with(folder, cache, *rows):
    """Four trainees, of whom the quicker attempts are rated higher, and any further rows."""
    surg.export_cache(cache, folder / "export.h5")
    surg.import_cache(folder / "cache", folder / "export.h5")
    rated = [f"{v},T{n // 3},{7 - s / 4.5:.2f},,," for n, (v, s) in enumerate(SECONDS.items())]
    lines = ["video,trainee,flow,finished,start,end", *rated, *rows]
    (folder / "ratings.csv").write_text("\n".join(lines))
    return folder


def scores_of(folder, videos):
    store = RunStore(folder)
    catalogue = Catalogue(store.study)
    model = fit_final(store, catalogue, auto.HEAD, material_of(folder))
    return score_cached(store, catalogue, Choice(model), videos, history=False)


@pytest.fixture(scope="module")
def scored(cache, tmp_path_factory):
    return scores_of(study_with(tmp_path_factory.mktemp("plain"), cache), [*SECONDS, *NEW])


def flow(video):
    return video.scores["flow"].value


@pytest.mark.parametrize(
    ("video", "status", "reason"),
    [
        ("quarter", "unfinished", "4 s of work"),
        ("slow half", "unfinished", "about 50% of the way"),
        ("frozen", "unfinished", "Nothing moves"),
        ("elsewhere", "unlike", "another exercise"),
    ],
)
def test_what_cannot_be_scored_gets_a_reason_and_no_number(scored, video, status, reason):
    found = scored[video]
    assert (found.status, found.scores, found.total) == (status, {}, None)
    assert reason in found.reason


def test_finished_attempts_are_scored_at_any_pace_and_in_any_light(scored):
    assert {scored[video].status for video in (*SECONDS, "other light")} == {"scored"}
    assert flow(scored["quick"]) - 1 > flow(scored["whole"]) > flow(scored["slow"]) + 1


@pytest.mark.parametrize("video", ["waits", "mirrored"])
def test_waiting_and_a_mirror_move_no_score(scored, video):
    assert flow(scored[video]) == pytest.approx(flow(scored["whole"]), abs=0.05)
    assert scored[video].activity.time == pytest.approx(20, abs=0.3)


def test_a_little_oddness_declines_only_what_keeps_no_order(cache):
    screen = Screen(True, 5, UNLIKE, least_progress=0.8, usual_fit=0.4)
    attempt = Attempt.whole(surg.open_cache(cache).output("motion").entries["whole"])
    cases = [(-0.1, 1.2), (0.1, 1.2), (-0.1, 0.9)]
    found = [screen.judge(attempt, Passage(1, fit), distance) for fit, distance in cases]
    assert found == [ANOTHER_EXERCISE, None, None]


def test_a_bump_while_waiting_is_no_work_and_a_long_stillness_is_a_pause():
    motion = np.zeros((300, 8, 8, 2))
    motion[[20, *range(100, 150), *range(190, 250)]] = 0.2
    video = Attempt(motion, np.zeros((300, 2)), np.zeros((300, 32)), 0, 30)
    found = video.without_waiting().activity()
    assert [found.start, *found.pauses[0], found.end] == pytest.approx([10, 15, 19, 25], abs=0.11)
    assert video.without_waiting((5, None)).start == 5


def test_the_sheet_overrules_what_is_found(cache, tmp_path):
    rows = ["waits,A,,,0:10,0:50", "slow half,A,,yes,,", "whole,A,,no,,", "slow,A,,,,0:20"]
    found = scores_of(study_with(tmp_path, cache, *rows), ["waits", "slow half", "whole", "slow"])
    assert (found["waits"].activity.start, found["waits"].activity.end) == (10, 50)
    assert found["slow half"].status == "scored"
    assert "sheet marks it" in found["whole"].reason
    assert found["slow"].status == "unfinished"


@pytest.mark.parametrize(("mark", "tolerance"), [("no", 1e-9), ("", 0.02)])
def test_a_give_up_leaves_the_model_alone_and_is_named_unless_marked(
    cache, scored, tmp_path, mark, tolerance
):
    folder = study_with(tmp_path, cache, f"quarter,T0,1,{mark},,")
    said = " ".join(map(str, surg.train_heads(folder, heads=["auto"], folds=[1]).problems))
    assert ("may be unfinished: quarter." in said) == (not mark)
    for video, found in scores_of(folder, ["quick", "whole", "slow"]).items():
        assert flow(found) == pytest.approx(flow(scored[video]), abs=tolerance)


@pytest.mark.parametrize("head", [baselines.DURATION, baselines.HISTORY], ids=lambda h: h.name)
def test_an_unmarked_give_up_does_not_handicap_a_baseline(cache, tmp_path, head):
    material = material_of(study_with(tmp_path, cache, "quarter,T0,1,,,"))
    assert material.inputs.videos[0] == "quarter"
    jobs = [skill_job(head, material, range(first, 12)) for first in (0, 1)]
    given, spared = (fitted.scores["test"] for fitted in head.fit(jobs))
    np.testing.assert_array_equal(given, spared)
