import json
import random

import pytest

from surg.errors import SurgError
from surg.study.model import Rating, Ratings, Study
from surg.study.settings import Settings
from surg.study.splits import skill_folds

PARTS = ("train", "val", "test")


def people(trainees, attempts=3):
    """Video id -> (trainee, attempt)."""
    return {f"t{t}-{a}": (f"T{t}", a) for t in range(trainees) for a in range(1, attempts + 1)}


def split(
    root, name, videos, copies=None, parts=None, score=3.0, named=True, save=True, **settings
):
    ratings = Ratings(
        ("x",),
        (1, 5),
        tuple(Rating(video, None, (score,)) for video in videos),
        {video: trainee for video, (trainee, _) in videos.items() if named},
        {video: attempt for video, (_, attempt) in videos.items()},
        parts or {},
    )
    study = Study(root, Settings(**settings), "skill", {}, ratings)
    contents = {video: (copies or {}).get(video, video) for video in videos}
    return skill_folds(study, name, contents, save=save)


def places(folds):
    return {(f.number, v): part for f in folds for part in PARTS for v in getattr(f, part)}


def test_the_papers_split(tmp_path):
    name, folds = split(tmp_path, None, people(200, 1), named=False)
    assert (name, [fold.number for fold in folds]) == ("video", [1, 2, 3, 4, 5])
    assert {(len(f.train), len(f.val), len(f.test)) for f in folds} == {(144, 36, 20)}
    assert len({fold.test for fold in folds}) == 1
    assert len({video for fold in folds for video in fold.val}) == 180


@pytest.mark.parametrize(("trainees", "count"), [(3, 2), (4, 3), (8, 5)])
def test_small_studies_get_as_many_folds_as_they_can_fill(tmp_path, trainees, count):
    name, folds = split(tmp_path, None, people(trainees))
    assert (name, len(folds), len(folds[0].test)) == ("trainee", count, 3)


def test_leaving_out_a_trainee_or_an_attempt(tmp_path):
    videos = people(12, 2)
    louo, loso = (split(tmp_path, name, videos)[1] for name in ("louo", "loso"))
    assert [{videos[v][0] for v in fold.test} for fold in louo] == [{f"T{t}"} for t in range(12)]
    assert [{videos[v][1] for v in fold.test} for fold in loso] == [{1}, {2}]
    assert [(len(fold.train), len(fold.val)) for fold in loso] == [(10, 2), (10, 2)]


def test_unseen_is_louo_up_to_ten_trainees(tmp_path):
    assert split(tmp_path, "unseen", people(10))[1] == split(tmp_path, "louo", people(10))[1]
    assert [len(f.test) for f in split(tmp_path / "more", "unseen", people(30))[1]] == [9] * 10


@pytest.mark.parametrize("name", ["trainee", "video", "louo", "loso", "unseen"])
@pytest.mark.parametrize("seed", range(6))
def test_a_study_that_grows_and_shrinks_never_leaks_or_moves_anyone(tmp_path, name, seed):
    draw = random.Random(seed)
    everyone = people(16, 4)
    order = draw.sample(sorted(everyone), len(everyone))
    copies = dict([order[:2], order[2:4]])
    before = {}
    for size in (24, 30, 45, 64):
        absent = draw.sample(order[4:24], 2) if size in (30, 45) else []
        videos = {video: everyone[video] for video in order[:size] if video not in absent}
        folds = split(tmp_path, name, videos, copies)[1]
        now = places(folds)
        for (number, video), part in now.items():
            if before.get((number, video), part) != part:  # only to replace a lost validation part
                assert (before[number, video], part) == ("train", "val")
                assert all(v in absent for (n, v), p in before.items() if (n, p) == (number, "val"))
        before |= now
        for fold in folds:
            assert sorted(fold.train + fold.val + fold.test) == sorted(videos)
            assert fold.train and fold.val and fold.test
            assert all(now[fold.number, a] == now[fold.number, b] for a, b in copies.items())
            sides = {(videos[video][0], now[fold.number, video]) for video in videos}
            assert name in ("video", "loso") or len(sides) == len(dict(sides))
        if name not in ("trainee", "video"):
            assert sorted(video for fold in folds for video in fold.test) == sorted(videos)


def test_a_split_depends_on_the_seed_and_not_on_scores_and_then_stays(tmp_path, caplog):
    first = split(tmp_path / "a", None, people(20))
    assert split(tmp_path / "b", None, people(20), score=1.0) == first
    assert split(tmp_path / "c", None, people(20), seed=1) != first
    assert split(tmp_path / "a", None, people(20), seed=1) == first
    assert "stays as drawn" in caplog.text


def test_reading_a_split_logs_nothing(tmp_path, caplog):
    first = split(tmp_path, None, people(20))
    assert split(tmp_path, None, people(20), save=False, seed=1) == first
    assert not caplog.text


def test_the_order_of_the_trainees_folds_is_fixed(tmp_path):
    names = ["bo", "Zed", "T2", "T10", "Ann1"]
    folds = split(tmp_path, "louo", {name: (name, 1) for name in names})[1]
    assert [fold.test[0] for fold in folds] == names


def test_videos_that_swap_names_keep_their_places(tmp_path):
    videos = people(20, 1)
    before = split(tmp_path, "video", videos)[1][0]
    tested, trained = before.test[0], before.train[0]
    after = split(tmp_path, "video", videos, {tested: trained, trained: tested})[1][0]
    assert trained in after.test and tested in after.train


def test_a_renamed_video_keeps_its_place(tmp_path):
    videos = people(20, 1)
    before = places(split(tmp_path, "video", videos)[1])
    renamed = {f"new {video}": facts for video, facts in videos.items()}
    after = places(split(tmp_path, "video", renamed, {f"new {v}": v for v in videos})[1])
    assert {(number, video[4:]): part for (number, video), part in after.items()} == before


@pytest.mark.parametrize("name", ["trainee", "louo"])
def test_an_edit_that_makes_the_saved_split_leak_is_refused(tmp_path, name):
    videos = people(8)
    fold = split(tmp_path, name, videos)[1][0]
    edited = videos | {fold.test[0]: (videos[fold.train[0]][0], 9)}
    with pytest.raises(SurgError, match=f"would now leak.*{fold.test[0]}.*delete .*{name}.json"):
        split(tmp_path, name, edited)
    with pytest.raises(SurgError, match="would now leak"):
        split(tmp_path, name, videos, copies={fold.test[0]: fold.train[0]})
    (tmp_path / "runs" / "splits" / f"{name}.json").unlink()
    assert split(tmp_path, name, edited)[1]


def test_a_trainee_can_leave_and_return_with_other_videos(tmp_path):
    videos = people(8)
    for name, tested in {"trainee": 5, "louo": 7}.items():
        first = split(tmp_path, name, videos)[1][0]
        leaver = videos[first.val[0]][0]
        rest = {video: facts for video, facts in videos.items() if facts[0] != leaver}
        folds = split(tmp_path, name, rest)[1]
        assert all(fold.val for fold in folds) and tested - 1 <= len(folds) <= tested
        assert "new" in split(tmp_path, name, rest | {"new": (leaver, 4)})[1][0].val


def test_an_edited_attempt_is_refused(tmp_path):
    split(tmp_path, "loso", people(4))
    with pytest.raises(SurgError, match="no longer leaves attempt 2 out"):
        split(tmp_path, "loso", people(4) | {"t0-1": ("T0", 2)})


def test_a_damaged_or_newer_file_is_refused(tmp_path):
    split(tmp_path, "video", people(4))
    path = tmp_path / "runs" / "splits" / "video.json"
    saved = json.loads(path.read_text())
    twice = [fold | {"train": fold["train"] + fold["test"]} for fold in saved["folds"]]
    for text, cause in [
        (path.read_text()[:40], "is damaged"),
        (json.dumps(saved | {"folds": twice}), "each video once"),
        (json.dumps(saved | {"format": 2}), "split format 2"),
    ]:
        path.write_text(text)
        with pytest.raises(SurgError, match=cause):
            split(tmp_path, "video", people(4))


@pytest.mark.parametrize(
    ("name", "videos", "named", "cause"),
    [
        (None, people(2), True, "at least 3 trainees.*--split video"),
        (None, people(2, 1), False, "at least 3 different videos"),
        ("louo", people(5), False, "needs the sheet's `trainee` column"),
        ("loso", people(5, 1), True, "at least 2 attempt numbers"),
        ("loso", people(1, 2), True, "no train video"),
        ("own", people(5), True, "needs the sheet's `split` column"),
        ("luoo", people(5), True, "Did you mean 'louo'"),
    ],
)
def test_what_cannot_be_split_says_why_and_saves_nothing(tmp_path, name, videos, named, cause):
    with pytest.raises(SurgError, match=cause):
        split(tmp_path, name, videos, named=named)
    assert not (tmp_path / "runs").exists()


def test_the_sheets_own_split(tmp_path):
    videos = people(6)
    parts = {video: "test" if video.startswith("t0") else "train" for video in videos}
    name, [fold] = split(tmp_path, None, videos, parts=parts)
    assert (name, fold.test) == ("own", ("t0-1", "t0-2", "t0-3"))
    assert len(fold.val) == 3 and len({videos[video][0] for video in fold.val}) == 1

    parts = {v: {"t1": "test", "t2": "val"}.get(v[:2], "train") for v in videos}
    [fold] = split(tmp_path, None, videos, parts=parts)[1]
    assert {video: part for (_, video), part in places([fold]).items()} == parts

    with pytest.raises(SurgError, match="identical copies in different parts"):
        split(tmp_path, "own", videos, {"t1-1": "t0-1"}, parts)
    parts["t0-1"] = "test"
    with pytest.raises(SurgError, match=r"also learns from: T0.*--split own"):
        split(tmp_path, None, videos, parts=parts)
    assert "t0-1" in split(tmp_path, "own", videos, parts=parts)[1][0].test
