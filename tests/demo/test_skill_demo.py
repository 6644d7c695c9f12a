"""The demo's synthetic study, and the care that it takes of its folder."""

import av
import numpy as np
import pytest

import surg
from surg.commands import demo
from surg.commands.demo import skill
from surg.commands.evaluate import Evaluation


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "my demo"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(skill, "OVERSAMPLE", 1)  # smooth lines double the time
        demo.draw_demo(folder)
    return folder


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(skill, "TRAINEES", 1)
    monkeypatch.setattr(skill, "ATTEMPTS", 1)


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_the_study_has_no_problem(drawn):
    check = surg.check_study(drawn)
    ratings = check.study.ratings
    assert (check.videos, len(ratings.unrated), len(ratings.unfinished)) == (41, 10, 1)
    assert ["Not rated" in str(problem) for problem in check.problems] == [True]
    assert ratings.dimensions == skill.DIMENSIONS
    assert len(set(ratings.trainees.values())) == 10
    assert [len(texts) for texts in ratings.comments.values()] == [2] * 30


def test_the_trail_shows_the_score(drawn):
    ink, scores = [], []
    for video, target in surg.open_study(drawn).ratings.targets.items():
        with av.open(drawn / "videos" / f"{video}.mp4") as container:
            *_, last = container.decode(video=0)
        _, green, blue = last.to_ndarray(format="rgb24").astype(int).transpose(2, 0, 1)
        ink.append((blue - green > 30).sum())
        scores.append(target.mean())
    assert np.corrcoef(ink, scores)[0, 1] < -0.8


def test_a_seed_draws_the_same_study_each_time(tmp_path, small):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        demo.draw_demo(tmp_path / name, seed=seed)
    a, b, c = (contents(tmp_path / name) for name in "abc")
    assert a == b
    assert a[skill.NEW_VIDEO] != c[skill.NEW_VIDEO]


def test_nothing_is_overwritten(tmp_path, drawn):
    (tmp_path / "ratings.csv").write_text("mine")
    before = contents(tmp_path), contents(drawn)
    for folder, options, message in [
        (tmp_path, {}, "other files"),
        (tmp_path / "ratings.csv", {}, "is a file"),
        (drawn, {"seed": 1}, "another demo"),
        (drawn, {"workflow": True}, "another demo"),
    ]:
        with pytest.raises(surg.SurgError, match=message):
            surg.run_demo(folder, **options)
    assert (contents(tmp_path), contents(drawn)) == before


def test_an_interrupted_drawing_is_finished_and_later_edits_are_kept(tmp_path, small, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(skill, "_ratings", interrupt)
        demo.draw_demo(tmp_path)
    demo.draw_demo(tmp_path)
    assert surg.check_study(tmp_path).to_json()["targets"]
    (tmp_path / "surg.toml").write_text("seed = 3")
    demo.draw_demo(tmp_path)
    assert (tmp_path / "surg.toml").read_text() == "seed = 3"


def test_it_ends_with_the_caveat_the_report_and_what_to_type(drawn, monkeypatch):
    evaluation = Evaluation([], [], ["The verdict."], [], [drawn / "report.html"], "something")
    monkeypatch.setattr(demo, "run_study", lambda folder, device: evaluation)
    monkeypatch.chdir(drawn.parent)
    verdict, trainees, *_, caveat, report, steps = surg.run_demo("my demo").text().split("\n\n")
    assert verdict == "The verdict."
    assert "synthetic" in caveat and "planted" in caveat
    assert str(drawn.resolve() / "report.html") in report
    assert trainees.startswith("10 trainees") and len(list(drawn.glob("feedback/*.html"))) == 10
    assert "surg predict 'my demo/new/new-trainee.mp4' --study 'my demo'" in steps.replace('"', "'")
    assert (drawn / skill.NEW_VIDEO).exists()


@pytest.mark.download
def test_the_whole_demo_beats_the_mean_on_unseen_trainees(tmp_path):
    result = surg.run_demo(tmp_path, device="cpu")
    assert all(problem.notice for problem in result.problems)
    tested = [row for row in result.to_json() if row["part"] == "test"]
    mse = {(row["head"], row["setting"]): row["metrics"]["mse"] for row in tested}
    assert max(mse["paper", "video"], mse["auto", "video"]) < mse["mean", "video"]
    assert ("paper", "comments") in mse
    assert "planted" in (tmp_path / "report.html").read_text(encoding="utf-8")
    latest = {one.name: one.attempts[-1].source for one in result.trainees.class_list.trainees}
    assert latest.pop(skill.GIVES_UP) == "unfinished" and "predicted" in latest.values()
    entries = surg.open_cache(tmp_path / "cache").features("dinov2", "ca").entries
    spaced_evenly = {video for video, entry in entries.items() if entry.attrs["fallback"]}
    assert spaced_evenly == {"T01-week4", "T02-week2-first"}  # the give-ups, of under 20 frames
