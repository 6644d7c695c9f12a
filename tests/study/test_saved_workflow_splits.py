"""A workflow split is saved once, and then only extended."""

import random
from dataclasses import replace

import numpy as np
import pytest

from surg.study.model import PARTS, LabelledFrames, Labels, Study, Task
from surg.study.settings import Settings
from surg.study.workflow import official
from surg.study.workflow.splits import workflow_folds

TASKS = ("step", "phase", "triplet")


def video(surgery, part="train", dataset="own", task="step"):
    observed = np.array([[name == task for name in TASKS]])
    return LabelledFrames(dataset, surgery, np.zeros(1), observed, observed, part)


def cases(count):
    return {f"case{n:02d}": video(f"case{n:02d}") for n in range(count)}


def public(cholec80=(), cholect50=()):
    return {
        f"{prefix}{n:02d}": video(f"cholec{n:02d}", official.paper_part(dataset, n), dataset, task)
        for prefix, dataset, task, numbers in [
            ("video", "Cholec80", "phase", cholec80),
            ("VID", "CholecT50", "triplet", cholect50),
        ]
        for n in numbers
    }


def split(root, name, videos, contents=None, seed=0, save=True, **options):
    """The folds by number, the errors and the notices."""
    tasks = tuple(Task(task, "several-of", range(n, n + 1)) for n, task in enumerate(TASKS))
    labels = Labels(tasks, (), (), dict(sorted(videos.items())))
    study = Study(root, Settings(seed=seed), "workflow", {}, labels=labels)
    contents = {video: (contents or {}).get(video, video) for video in videos}
    _, folds, problems = workflow_folds(study, name, contents, save=save, **options)
    errors = " ".join(problem.message for problem in problems if not problem.notice)
    notices = " ".join(problem.message for problem in problems if problem.notice)
    return {fold.number: fold for fold in folds}, errors, notices


def parts(fold):
    return {video: part for part in PARTS for video in getattr(fold, part)}


def marked(videos, part, *names):
    return videos | {name: replace(videos[name], part=part) for name in names}


@pytest.mark.parametrize("name", ["paper", "surgery", "cholect50"])
@pytest.mark.parametrize("seed", range(8))
def test_no_surgery_moves_as_videos_come_go_and_are_renamed(tmp_path, name, seed):
    draw = random.Random(seed)
    footage = {f"clip{n}": video(f"P{draw.randrange(14)}") for n in range(20)}
    footage |= {f"single{n}": video(None) for n in range(8)}  # its surgery is its name
    if name == "cholect50" or seed % 2:
        footage |= public((1, 2, 6, 43, 51, 73), (1, 2, 4, 5, 6, 8, 18, 43, 51, 73, 80))
    names = {content: content for content in footage}
    surgeries = {content: rows.surgery or content for content, rows in footage.items()}
    renamable = sorted(content for content in footage if footage[content].dataset == "own")
    here = set(draw.sample(sorted(footage), len(footage) // 2))
    places, sides, accepted = {}, {}, 0
    for step in range(12):
        videos = {
            names[content]: replace(rows, surgery=rows.surgery or names[content])
            for content, rows in footage.items()
            if content in here
        }
        contents = {names[content]: content for content in here}
        folds, errors, _ = split(tmp_path, name, videos, contents)
        assert split(tmp_path, name, videos, contents, save=False)[:2] == (folds, errors)
        assert not errors or "No video is left" in errors
        accepted += not errors
        for number, fold in {} if errors else folds.items():
            now = {contents[video]: part for video, part in parts(fold).items()}
            # The one move: training surgeries replace a validation part that has left.
            if all(places.get((number, content)) != "val" for content in now):
                drawn = {surgeries[content] for content in now if now[content] == "val"}
                for content in footage:
                    if surgeries[content] in drawn and places.get((number, content)) == "train":
                        del places[number, content]
            for content, part in now.items():
                assert places.setdefault((number, content), part) == part
                tested = part == "test"
                assert sides.setdefault((number, surgeries[content]), tested) == tested
            assert all(content in now for n, content in places if n == number and content in here)
        if name == "surgery":
            tested = [contents[video] for fold in folds.values() for video in fold.test]
            assert all(tested.count(content) == 1 for content in here & set(renamable))
        first, second, third = draw.sample(sorted(here & set(renamable)), 3)
        names |= {first: names[second], second: names[first], third: f"renamed{step}"}
        here ^= set(draw.sample(sorted(footage), 5))
    assert accepted >= 6


def test_new_surgeries_fill_the_drawn_parts_to_their_shares(tmp_path):
    for count in range(5, 51):
        fold = split(tmp_path, "paper", cases(count))[0][1]
    assert (len(fold.train), len(fold.val), len(fold.test)) == (34, 6, 10)


def test_a_new_surgery_gets_the_next_fold_and_one_that_left_keeps_its_number(tmp_path):
    videos = cases(6)
    split(tmp_path, "surgery", videos)
    del videos["case01"]
    folds = split(tmp_path, "surgery", videos | {"a": video("a")})[0]
    assert {number: fold.test for number, fold in folds.items()} == {
        1: ("case00",), 3: ("case02",), 4: ("case03",), 5: ("case04",), 6: ("case05",), 7: ("a",),
    }  # fmt: skip
    assert split(tmp_path, "surgery", cases(6))[0][2].test == ("case01",)


def test_a_drawn_test_surgery_stays_when_the_official_ones_arrive(tmp_path):
    (drawn,) = split(tmp_path, "paper", public(cholect50=(1, 2, 4, 8)))[0][1].test
    folds, _, notices = split(tmp_path, "paper", public(cholect50=(1, 2, 4, 8, 6)))
    assert set(folds[1].test) == {drawn, "VID06"}
    assert f"paper.json, in another part than their usual one: {drawn}" in notices


def test_a_new_video_gives_way_where_its_surgery_is_on_the_other_side(tmp_path):
    split(tmp_path, "cholect50", public((1, 4, 51), (1, 2, 4, 5, 8, 80)))
    folds, errors, notices = split(
        tmp_path, "cholect50", public((1, 4, 51), (1, 2, 4, 5, 8, 80, 51))
    )
    assert not errors and "video51" in folds[2].test and "VID51" not in parts(folds[2])
    assert "VID51" in folds[1].test and "Fold 2: dropped" in notices


def test_the_sheet_moves_a_video_and_its_own_part_replaces_the_drawn_one(tmp_path):
    videos = cases(10)
    first = split(tmp_path, "paper", videos)[0][1]
    videos = marked(videos, "val", first.train[0])
    second = split(tmp_path, "paper", videos)[0][1]
    assert (second.val, second.test) == (first.train[:1], first.test)
    videos = marked(videos, "test", *first.train[1:3])
    assert split(tmp_path, "paper", videos)[0][1].test == first.train[1:3]
    videos = marked(videos, "train", first.train[1])
    assert split(tmp_path, "paper", videos)[0][1].test == first.train[2:3]


def test_the_split_column_has_no_say_when_each_surgery_is_left_out(tmp_path):
    before = split(tmp_path, "surgery", cases(8))[0]
    assert split(tmp_path, "surgery", marked(cases(8), "test", "case03"))[0] == before


@pytest.mark.parametrize("name", ["paper", "surgery"])
def test_an_edit_that_would_leak_is_refused_and_the_file_is_kept(tmp_path, name):
    videos = cases(8)
    fold = split(tmp_path, name, videos)[0][1]
    path = tmp_path / "runs" / "splits" / f"{name}.json"
    saved = path.read_bytes()
    errors = split(tmp_path, name, videos | {fold.train[0]: video(fold.test[0])})[1]
    assert "on both sides" in errors and f"delete {path}" in errors
    assert path.read_bytes() == saved


def test_a_lost_test_part_is_never_refilled_from_training(tmp_path):
    videos = cases(5)
    del videos[split(tmp_path, "paper", videos)[0][1].test[0]]
    assert "No video is left for the test part" in split(tmp_path, "paper", videos)[1]
    assert split(tmp_path, "paper", videos | {"new": video("new")})[0][1].test == ("new",)


def test_a_changed_seed_leaves_the_split_as_drawn_and_says_so_without_logging(tmp_path, caplog):
    folds, _, notices = split(tmp_path, "paper", cases(20))
    assert split(tmp_path / "other", "paper", cases(20), seed=1)[0] != folds
    again, _, later = split(tmp_path, "paper", cases(20), seed=1, save=False)
    assert again == folds and "stays as drawn" in later and notices in later
    assert not caplog.text


def test_nothing_is_written_unless_asked_or_when_the_split_has_an_error(tmp_path):
    split(tmp_path, "paper", cases(5), save=False)
    assert split(tmp_path, "paper", cases(2))[1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["paper", "surgery", "cholect50"])
def test_earlier_runs_stand_in_for_the_file(tmp_path, name):
    videos = cases(9) | public((1, 2, 51), (1, 2, 4, 5, 8, 80))
    drawn = split(tmp_path, name, videos, save=False)[0]
    trained = list(drawn.values())[-2:]
    assert split(tmp_path, name, videos, save=False, earlier=trained)[0] == drawn

    grown = videos | {f"a{n}": video(f"a{n}") for n in range(12)}
    folds, errors, _ = split(tmp_path, name, grown, seed=5, earlier=trained)
    assert not errors
    for fold in trained:
        assert parts(fold).items() <= parts(folds[fold.number]).items()
    # From now on the file decides.
    other = split(tmp_path / "other", name, grown, seed=6)[0]
    assert split(tmp_path, name, grown, earlier=list(other.values()))[0] == folds


def test_a_video_that_left_before_the_split_was_saved_returns_to_its_place(tmp_path):
    videos = cases(12)
    fold = split(tmp_path, "paper", videos, save=False)[0][1]
    rest = {name: rows for name, rows in videos.items() if name != fold.test[0]}
    split(tmp_path, "paper", rest, earlier=[fold])
    assert split(tmp_path, "paper", videos)[0][1] == fold


def test_the_sheet_overrules_earlier_runs(tmp_path):
    fold = split(tmp_path, "paper", marked(cases(9), "test", "case01"), save=False)[0][1]
    today = marked(cases(9), "test", fold.train[0])
    now = split(tmp_path, "paper", today, earlier=[fold])[0][1]
    assert (now.test, now.val) == (fold.train[:1], fold.val)


def test_earlier_runs_that_no_longer_fit_do_not_block_the_study(tmp_path):
    videos = cases(5)
    fold = split(tmp_path, "paper", videos, save=False)[0][1]
    del videos[fold.test[0]]
    folds, errors, notices = split(tmp_path, "paper", videos, earlier=[fold])
    assert folds[1].test and not errors and "drawn anew" in notices


def test_earlier_runs_of_different_ages_test_no_surgery_twice(tmp_path):
    videos = cases(5) | {"a": video("a")}
    older = split(tmp_path, "surgery", cases(5), save=False)[0][1]
    newer = split(tmp_path, "surgery", videos, save=False)[0][2]
    assert older.test == newer.test
    folds = split(tmp_path, "surgery", videos, earlier=[newer, older])[0]
    assert folds[2] == newer
    assert sorted(video for fold in folds.values() for video in fold.test) == sorted(videos)
