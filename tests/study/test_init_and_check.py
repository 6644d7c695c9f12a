import json
import shutil

import numpy as np
import pytest
from support.caches import fill_cache
from support.datasets import write_cholect50
from support.sheets import messages, touch_videos, write_sheet
from support.videos import write_video

from surg.commands.check import check_study
from surg.errors import SurgError
from surg.study import open_study
from surg.study.init import init_study
from surg.study.splits import skill_folds
from surg.workspace import load_study


@pytest.fixture(autouse=True)
def stand_ins_pass_for_videos(monkeypatch):
    monkeypatch.setattr("surg.commands.check.probe", lambda video: None)


def write_jigsaws(parent, task="Knot_Tying"):
    """Synthetic scores in the release's layout. D001 has only its second camera."""
    folder = parent / task
    (folder / "video").mkdir(parents=True)
    (folder / "readme.txt").write_text("synthetic")
    lines = []
    for trial in ("B001", "B002", "C001", "D001"):
        lines.append(f"{task}_{trial}\t\tN\t19\t\t1\t2\t3\t4\t5\t4\r\n")
        for camera in "2" if trial == "D001" else "12":
            (folder / "video" / f"{task}_{trial}_capture{camera}.avi").write_text(trial + camera)
    (folder / f"meta_file_{task}.txt").write_bytes("".join([*lines, "\r\n"]).encode())
    return folder


def test_jigsaws(tmp_path):
    data = write_jigsaws(tmp_path)
    assert "Recognised JIGSAWS" in str(init_study(tmp_path / "study", [data]))
    study = open_study(tmp_path / "study")
    assert study.problems == ()
    assert {name[-4:]: video.path.read_text() for name, video in study.videos.items()} == {
        "B001": "B0011", "B002": "B0021", "C001": "C0011", "D001": "D0012",
    }  # fmt: skip
    trial, ratings = "Knot_Tying_B002", study.ratings
    assert ratings.targets[trial].tolist() == [1, 2, 3, 4, 5, 4]
    assert (ratings.trainees[trial], ratings.attempts[trial]) == ("B", 2)
    assert ratings.dimensions[2] == "Time and Motion"
    assert open_study(data).ratings.fingerprint == ratings.fingerprint

    meta = data / "meta_file_Knot_Tying.txt"
    meta.write_text(meta.read_text().replace("\t5", "\t6", 1)[:-6])
    errors = messages(open_study(data))
    assert "row 4 should hold a trial" in errors[0]
    assert "row 1, column Overall Performance: 6 is off the scale" in errors[1]


def test_wrong_data_is_refused_and_nothing_is_written(tmp_path):
    for task in ("Knot_Tying", "Suturing"):
        write_jigsaws(tmp_path / "all", task)
    (tmp_path / "empty").mkdir()
    for data, cause in {"all": "one exercise", "no": "not exist", "empty": "no video"}.items():
        with pytest.raises(SurgError, match=cause):
            init_study(tmp_path / "study", [tmp_path / data])
    assert not list(tmp_path.glob("study/*"))


def test_the_blank_sheet_lists_the_videos_and_is_never_overwritten(tmp_path):
    touch_videos(tmp_path, "007", "=a", "b/x", "c/x")
    assert "Fill it in" in str(init_study(tmp_path))
    assert messages(check_study(tmp_path)) == []
    sheet = tmp_path / "ratings.csv"
    header, *lines = sheet.read_text("utf-8-sig").splitlines()
    assert [line.split(",")[0] for line in lines] == ["007.mp4", "'=a", "b/x", "c/x"]

    filled = "\n".join([header, *(line.replace("," * 6, ",,,,,,4", 1) for line in lines)])
    sheet.write_text(filled)
    init_study(tmp_path)
    assert sheet.read_text() == filled
    found = check_study(tmp_path).to_json()
    assert found["targets"] == {"007": [4], "=a": [4], "b/x": [4], "c/x": [4]}


def test_init_keeps_settings_and_comments_and_the_study_can_move(tmp_path):
    study = tmp_path / "study"
    touch_videos(study / "footage", "a")
    write_sheet(study / "Scores 2024.xlsx", [["video", "x"], ["a", 9]])
    (study / "surg.toml").write_text("# ours\n[ratings]\nscale = [0, 10]  # ten points\n")
    init_study(study, [study / "footage"])
    text = (study / "surg.toml").read_text()
    assert "# ours" in text and "# ten points" in text
    init_study(study, [study / "footage"])
    assert (study / "surg.toml").read_text() == text
    moved = study.rename(tmp_path / "moved")
    assert check_study(moved).to_json()["targets"] == {"a": [9]}
    assert messages(check_study(moved)) == []


def test_init_finds_loose_videos_and_a_sheet_that_comes_later(tmp_path):
    (tmp_path / "a.mov").write_text("a")
    init_study(tmp_path)
    write_sheet(tmp_path / "marks.csv", [["clip", "x"], ["a", 2]])
    init_study(tmp_path)
    assert check_study(tmp_path).to_json()["targets"] == {"a": [2]}


@pytest.fixture
def study(tmp_path):
    touch_videos(tmp_path, "a", "b", "c")
    rows = [["video", "trainee", "x", "y"], ["a", "A", 1, 2], ["b", "B", 3, ""], ["c", "C", 5, 4]]
    write_sheet(tmp_path / "ratings.csv", rows)
    return tmp_path


def test_check_says_what_it_understood(study):
    checked = check_study(study)
    found = json.loads(json.dumps(checked.to_json(), allow_nan=False))
    assert (found["videos"], found["dimensions"], found["problems"]) == (3, ["x", "y"], [])
    assert found["targets"] == {"a": [1, 2], "b": [3, None], "c": [5, 4]}
    assert "x; y (each from 1 to 5)" in str(checked)
    assert sorted(path.name for path in study.iterdir()) == ["ratings.csv", "videos"]


def test_unrated_videos_copies_and_strays_are_notices(study):
    touch_videos(study, "notes.pdf")
    shutil.copy(study / "videos" / "a.mp4", study / "videos" / "again.mp4")
    checked = check_study(study)
    assert messages(checked) == []
    endings = [message.rpartition(": ")[2] for message in messages(checked, notice=True)]
    assert endings == ["notes.pdf.", "again.", "a, again."]


def test_an_empty_study_is_an_error(tmp_path):
    assert "There are no videos" in messages(check_study(tmp_path))[0]


def test_unreadable_videos_are_named_unless_they_have_features(study, monkeypatch):
    monkeypatch.undo()
    write_video(study / "videos" / "a.mp4", count=3)
    (study / "videos" / "b.mp4").write_bytes(b"")
    empty, junk = messages(check_study(study))
    assert "b.mp4" in empty and "empty" in empty and "c.mp4" in junk
    fill_cache(study, {"c": np.ones((1, 2))}, videos=[open_study(study).videos["c"]])
    assert messages(check_study(study)) == [empty]


def test_cached_videos_need_not_be_on_disk(study):
    videos = [video for video in open_study(study).videos.values() if video.id != "c"]
    fill_cache(study, {video.id: np.ones((1, 2)) for video in videos}, videos=videos)
    shutil.rmtree(study / "videos")
    checked = check_study(study)
    [error] = messages(checked)
    assert "'c' is neither on disk nor cached" in error
    assert "taken from the cache: a, b" in messages(checked, notice=True)[0]


def test_check_finds_a_saved_split_that_now_leaks(study):
    touch_videos(study, "d")
    sheet = study / "ratings.csv"
    sheet.write_text(sheet.read_text() + "d,D,1,1\n")
    opened, cache = load_study(study)
    skill_folds(
        opened, None, {video: known["content"] for video, known in cache.identities.items()}
    )
    sheet.write_text(sheet.read_text().replace("d,D", "d,A"))
    assert "would now leak" in messages(check_study(study))[0]


def test_check_lists_a_damaged_workflow_split(tmp_path):
    write_cholect50(tmp_path, seconds=2)
    (tmp_path / "runs" / "splits").mkdir(parents=True)
    (tmp_path / "runs" / "splits" / "paper.json").write_text("null")
    [error] = messages(check_study(tmp_path))
    assert "paper.json is damaged" in error
