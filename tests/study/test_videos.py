import unicodedata

import pytest
from support.sheets import messages, touch_videos, write_sheet

from surg.errors import SurgError
from surg.study import open_study
from surg.study.names import VideoNames


def test_ids(tmp_path):
    decomposed = unicodedata.normalize("NFD", "café 1.MOV")
    touch_videos(tmp_path, decomposed, "a/x", "b/x", "deep/er/v1.2.mkv", "y.mp4", "y.avi")
    touch_videos(tmp_path, "._x.mp4", ".hidden/z", "__MACOSX/w", "Thumbs.db", "notes.docx")
    study = open_study(tmp_path)
    assert list(study.videos) == ["a/x", "b/x", "café 1", "v1.2", "y.avi", "y.mp4"]
    assert study.videos["café 1"].path.read_text("utf-8") == decomposed
    assert messages(study) == []
    assert messages(study, notice=True)[0].endswith(": notes.docx.")


def test_equal_names_in_two_locations_and_locations_that_overlap(tmp_path):
    for site in "ab":
        (tmp_path / site).mkdir()
        (tmp_path / site / "x.mp4").write_text(site)
    (tmp_path / "surg.toml").write_text('data = ["a", "b", "a/x.mp4", "./b", "gone"]')
    study = open_study(tmp_path)
    assert list(study.videos) == ["a/x", "b/x"]
    assert "gone is not there" in messages(study, notice=True)[0]


def test_links_are_followed_once(tmp_path):
    touch_videos(tmp_path, "a")
    (tmp_path / "videos" / "loop").symlink_to(tmp_path / "videos")
    (tmp_path / "videos" / "b.mp4").symlink_to(tmp_path / "moved.mp4")
    study = open_study(tmp_path)
    assert list(study.videos) == ["a"]
    assert "b.mp4 (a broken link)" in messages(study, notice=True)[0]


def test_frame_folders_are_ordered_by_number(tmp_path):
    touch_videos(tmp_path, *(f"case 1/cam2_{n}.JPG" for n in (10, 2, 1)), "case 1/cover.png")
    touch_videos(tmp_path, "a", "thumb1.jpg", "thumb2.jpg")
    (tmp_path / "surg.toml").write_text("[video]\nfps = 25")
    videos = open_study(tmp_path).videos
    assert list(videos) == ["a", "case 1"]
    frames = videos["case 1"]
    assert [file.name for file in frames.files] == ["cam2_1.JPG", "cam2_2.JPG", "cam2_10.JPG"]
    assert (frames.numbers, frames.fps) == ((1, 2, 10), 25)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["1.jpg", "2.jpg", "02.png"], "have the same number"),
        (["a1.jpg", "a2.jpg", "b1.jpg", "b2.jpg"], "several series"),
    ],
)
def test_a_frame_folder_without_one_order_is_refused(tmp_path, files, cause):
    touch_videos(tmp_path, *(f"case/{name}" for name in files))
    study = open_study(tmp_path)
    assert study.videos == {}
    assert cause in messages(study)[0]


@pytest.mark.parametrize("on_disk", [True, False])
def test_names_mean_the_same_with_the_videos_on_disk_or_only_cached(tmp_path, on_disk):
    touch_videos(tmp_path, "a/x", "b/x", "c/only", "y.mp4", "y.avi", "7", "007")
    videos = open_study(tmp_path).videos
    names = VideoNames(videos) if on_disk else VideoNames({}, videos)
    for name, video in {
        "A\\x.mp4": "a/x",
        "D:\\videos\\b\\x.mp4": "b/x",
        "c/only": "only",
        "Y.AVI": "y.avi",
        "007.mp4": "007",
        "7.mp4": "7",
    }.items():
        assert names.find(name) == video
    assert names.find("x", folder="B") == "b/x"
    for name, cause in {"x": "could be a/x, b/x", "y": "could be", "d/only": "neither"}.items():
        with pytest.raises(SurgError, match=cause):
            names.find(name)


def test_a_cached_id_does_not_hide_that_a_name_has_become_ambiguous(tmp_path):
    touch_videos(tmp_path, "a/x", "b/x")
    with pytest.raises(SurgError, match="could be a/x, b/x"):
        VideoNames(open_study(tmp_path).videos, cached=["x"]).find("x")


def test_a_folder_for_each_trainee(tmp_path):
    touch_videos(tmp_path, "Al/knot", "Bo/knot")
    rows = [["video", "trainee", "x"], ["knot", "Al", 1], ["knot", "Bo", 2]]
    write_sheet(tmp_path / "ratings.csv", rows)
    study = open_study(tmp_path)
    assert (study.problems, study.ratings.trainees) == ((), {"Al/knot": "Al", "Bo/knot": "Bo"})


def test_crop_and_trim(tmp_path):
    touch_videos(tmp_path, "first", "second")
    (tmp_path / "surg.toml").write_text(
        "[video]\ncrop = [0.1, 0, 0.9, 1]\ntrim = [1, 9]\n"
        '[video.clips]\n"second.mp4" = { trim = [5, 60] }\nfrist = { trim = [0, 2] }'
    )
    study = open_study(tmp_path)
    assert [video.trim for video in study.videos.values()] == [(1, 9), (5, 60)]
    assert {video.crop for video in study.videos.values()} == {(0.1, 0, 0.9, 1)}
    [error] = messages(study)
    assert "[video.clips]" in error and "'frist'" in error and "nearest name is 'first'" in error
