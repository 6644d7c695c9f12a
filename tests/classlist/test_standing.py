"""Who is ready, and what to rate next, on attempts that are written out here."""

import itertools

import pytest

from surg.classlist.records import Attempt, Rubric, Trainee
from surg.classlist.standing import standing
from surg.classlist.to_rate import to_rate

RUBRIC = Rubric(tuple("abcdef"), (1, 5), pass_mark=18, running=2)
KINDS = {
    "pass": {"source": "rated", "total": 18, "low": 18, "high": 18},
    "fail": {"source": "rated", "total": 17, "low": 17, "high": 17},
    "partly": {"source": "rated", "total": 24, "low": 9, "high": 29},
    "high": {"source": "predicted", "total": 28, "low": 25, "high": 30},
    "close": {"source": "predicted", "total": 16, "low": 13, "high": 19},
    "low": {"source": "predicted", "total": 10, "low": 7, "high": 13},
    "quit": {"source": "unfinished", "gave_up": True},
    "cut": {"source": "unfinished", "reason": "It stops early."},
    "unlike": {"source": "unlike", "reason": "It looks different."},
    "waiting": {"source": None},
}


def trainee(name, story, **more):
    attempts = [
        Attempt(f"{name}{number}", name, number, None, **KINDS[kind], **more)
        for number, kind in enumerate(story.split(), 1)
    ]
    return Trainee(name, attempts, standing(attempts, RUBRIC))


@pytest.mark.parametrize(
    ("story", "status", "to_be_rated"),
    [
        ("fail pass pass", "ready", []),
        ("pass pass high waiting", "ready", []),
        ("pass", "not yet", []),
        ("pass fail pass", "not yet", []),
        ("pass quit pass", "not yet", []),
        ("pass cut pass", "not yet", []),
        ("pass pass fail", "not yet", []),
        ("pass pass quit", "not yet", []),
        ("pass low", "not yet", []),
        ("high high high", "rate", [2, 3]),
        ("pass close", "rate", [2]),
        ("pass high pass", "rate", [2]),
        ("pass partly", "rate", [2]),
        ("unlike pass", "rate", [1]),
        ("pass waiting", "rate", [2]),
        ("pass pass close high cut", "rate", [3, 5]),
    ],
)
def test_standings(story, status, to_be_rated):
    found = trainee("Ann", story).standing
    assert (found.status, [attempt.number for attempt in found.to_rate]) == (status, to_be_rated)


def test_a_person_s_verdict_is_given_as_the_reason_before_a_prediction():
    assert trainee("Ann", "fail low").standing.reason == "Attempt 1 was rated below 18."
    assert trainee("Ann", "pass low").standing.reason == "Attempt 2 is predicted below 18."


def test_only_ratings_make_anyone_ready_and_the_ones_asked_for_settle_it():
    for story in itertools.product(KINDS, repeat=3):
        found = trainee("Ann", " ".join(story)).standing
        assert found.status != "ready" or "pass pass" in " ".join(story)
        asked = {attempt.number for attempt in found.to_rate}
        assert bool(asked) == (found.status == "rate")
        for rating, outcome in [("pass", "ready"), ("fail", "not yet")] if asked else []:
            rated = [rating if number in asked else kind for number, kind in enumerate(story, 1)]
            assert trainee("Ann", " ".join(rated)).standing.status == outcome


def test_each_kind_of_video_is_put_forward():
    trainees = [
        trainee("Ann", "close close"),
        trainee("Ben", "pass high"),
        trainee("Cy", "low"),
        trainee("Dev", "fail cut quit"),
        trainee("Eve", "fail high"),
        trainee("Flo", "fail", raters_totals=[15, 19]),
        trainee("Gus", "fail", raters_totals=[13, 17]),
        trainee("Hal", "fail", raters_totals=[12, 17, 22]),
    ]
    listed = [(entry.attempt.video, entry.why) for entry in to_rate(trainees, RUBRIC, 0)]
    assert listed == [
        *[(video, "borderline") for video in ("Ben2", "Ann1", "Ann2")],
        ("Cy1", "new trainee"),
        ("Dev2", "odd"),
        ("Eve2", "odd"),
        ("Flo1", "raters disagree"),
    ]


def test_the_list_stays_short_and_the_audit_follows_the_seed():
    trainees = [trainee(f"{n}-", "pass close" if n % 2 else "fail fail close") for n in range(200)]
    lists = [to_rate(trainees, RUBRIC, seed) for seed in (0, 0, 1)]
    assert [entry.why for entry in lists[0]] == ["borderline"] * 6 + ["audit"] * 2
    assert lists[0] == lists[1] != lists[2]
