"""Which files are one recording."""

import pytest
from support.sheets import messages, touch_videos, write_sheet

import surg
from surg.errors import SurgError
from surg.prediction.videos import find_videos
from surg.study import open_study
from surg.study.parts import likely_parts

LABELS = '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["cut", "sew"]\n'


def study_of(folder, files, rated=(), toml="", cached=None):
    touch_videos(folder, *files)
    write_sheet(folder / "ratings.csv", [["video", "Flow"], *([name, 3] for name in rated)])
    (folder / "surg.toml").write_text(toml)
    return open_study(folder, cached)


def parts(videos):
    return {video.id: [part.stem for part in video.parts] for video in videos}


def test_both_of_gopros_schemes_are_joined_within_a_folder(tmp_path):
    old, new = ["GOPR0042", "GP010042", "GP020042"], ["GH010042", "GH020042"]
    others = ["GH010043", "GX010042", "b/GH010050", "c/GH020050", "GHAA0001", "GHAA0002"]
    study = study_of(tmp_path, [*old, *new, *others], ["GOPR0042", "gh010042.mp4"])
    alone = {name[-8:]: [name[-8:]] for name in others}
    assert parts(study.videos.values()) == {"GOPR0042": old, "GH010042": new, **alone}
    assert not messages(study)


def test_chapters_that_are_rated_apart_stay_apart_but_a_blank_row_rates_nothing(tmp_path):
    files = ["GX010001", "GX020001"]
    assert list(study_of(tmp_path, files, files).videos) == files
    write_sheet(tmp_path / "ratings.csv", [["video", "Flow"], [files[0], 3], [files[1], ""]])
    study = open_study(tmp_path)
    assert parts(study.videos.values()) == {files[0]: files}
    assert study.ratings.listed == (files[0],) and not messages(study)


def test_labels_join_chapters_or_keep_them_apart(tmp_path):
    touch_videos(tmp_path, "GX010001", "GX020001", "GX010002", "GX020002", "a", "b")
    (tmp_path / "surg.toml").write_text(LABELS)
    names = ["GX010001", "GX010002", "GX020002", "a + b"]
    rows = [["video", "start", "end", "step"], *([name, 0, 2, "cut"] for name in names)]
    write_sheet(tmp_path / "labels.csv", rows)
    study = open_study(tmp_path)
    assert [len(video.parts) for video in study.videos.values()] == [2, 1, 1, 2]
    assert not study.problems[1:]


def test_a_missing_chapter_is_an_error_until_the_rest_are_listed(tmp_path):
    files = ["GX010001", "GX030001"]
    [error] = messages(study_of(tmp_path, files, files[:1]))
    assert "lacks the chapter GX020001" in error
    study = study_of(tmp_path, files, files[:1], f"[video]\nparts = [{files}]")
    assert parts(study.videos.values()) == {files[0]: files} and not messages(study)


@pytest.mark.parametrize(
    "cell", ["b + a", "b.mp4; a.mp4", "b,a", "b\na", "B|A", "C:/videos/b.mp4 + C:/videos/a.mp4"]
)
def test_a_cell_lists_parts_in_order(tmp_path, cell):
    study = study_of(tmp_path, ["a", "b", "a+b"], [cell, "a+b.mp4"])
    assert parts(study.videos.values()) == {"a+b": ["a+b"], "b": ["b", "a"]}
    assert study.ratings.targets.keys() == {"a+b", "b"} and not study.problems


def test_later_parts_are_looked_for_beside_the_first(tmp_path):
    study = study_of(tmp_path, ["ann/0", "ann/1", "ben/0", "ben/1"], ["ann/0 + 1", "ben/0 + 1"])
    assert [{part.parent.name for part in v.parts} for v in study.videos.values()] == [
        {"ann"},
        {"ben"},
    ]
    assert not study.problems


@pytest.mark.parametrize(
    ("rated", "toml", "cause"),
    [
        (["a + x"], "", "row 2, column A (video): the video 'x' is neither"),
        (["a + a"], "", "listed twice"),
        (["a + b", "c + b"], "", "another list says a + b"),
        (["a + b", "b"], "", "row 3, column A (video): 'b' is a later part of the video a"),
        (["a"], '[video]\nparts = [["a", "x"]]', "surg.toml: the video 'x' is neither"),
    ],
)
def test_a_list_that_cannot_be_followed_is_an_error(tmp_path, rated, toml, cause):
    [error] = messages(study_of(tmp_path, "abc", rated, toml))
    assert cause in error


def test_a_cached_recording_needs_none_of_its_files_and_is_never_shortened(tmp_path):
    cached = {"a": {"parts": ["a.mp4", "b.mp4"]}, "c": {}}
    for on_disk in ("", "a"):
        study = study_of(tmp_path, on_disk, ["a + b"], cached=cached)
        assert not study.videos and not messages(study)
        assert list(study.ratings.targets) == ["a"]
    [error] = messages(study_of(tmp_path, "", ["c + d"], cached=cached))
    assert "was not extracted as c + d" in error


def test_prediction_takes_any_part_for_its_whole_recording(tmp_path):
    apart, toml = ["GX010001", "GX020001"], '[video]\nparts = [["x", "y"]]'
    study = study_of(tmp_path, [*apart, "a", "b"], [*apart, "a + b"], toml)
    touch_videos(tmp_path / "new", *apart, "a", "b", "x", "y")
    own, new = tmp_path / "videos", tmp_path / "new" / "videos"

    def found(*paths):
        videos, problems = find_videos(paths, study, 1.0)
        assert not problems
        return parts(videos)

    assert found(own / "b.mp4", own / "GX020001.mp4") == {"a": ["a", "b"], apart[1]: apart[1:]}
    whole = {apart[0]: apart, "a": ["a"], "b": ["b"], "x": ["x", "y"]}
    assert found(new) == found(*sorted(new.iterdir(), reverse=True)) == whole
    assert found(new / "GX020001.mp4", new / "y.mp4") == {apart[0]: apart, "x": ["x", "y"]}


def test_files_that_look_like_parts_are_pointed_out(tmp_path):
    files = ["op_part1", "op_part2", "op_part3", "x 1of2", "x 2of2", "00000", "00001", "00002"]
    study = study_of(tmp_path, [*files, "attempt1", "attempt2"])
    with study.videos["00000"].path.open("r+b") as file:
        file.truncate(2_100_000_000)  # sparse
    [notice] = likely_parts(study.videos.values(), {"op_part1"}, [])
    study.videos["00000"].path.unlink()
    assert ": 00000 + 00001, op_part1 + op_part2 + op_part3, x 1of2 + x 2of2. " in notice.message
    rest = [video for name, video in study.videos.items() if name != "00000"]
    assert not likely_parts(rest, set(files), [])


@pytest.mark.parametrize("name", ["surg.TOML", "Surg.toml.txt"])
def test_misnamed_settings_are_not_passed_over(tmp_path, name):
    (tmp_path / name).write_text("seed = 1")
    if (tmp_path / "surg.toml").exists():  # the file system ignores case
        assert open_study(tmp_path).settings.seed == 1
    else:
        with pytest.raises(SurgError, match=r"Rename it surg\.toml"):
            open_study(tmp_path)


def test_check_counts_the_videos_when_only_the_sheet_is_faulty(tmp_path):
    touch_videos(tmp_path, "a", "b")
    (tmp_path / "surg.toml").write_text(LABELS)
    (tmp_path / "labels.csv").write_text("no,header\n")
    result = surg.check_study(tmp_path)
    assert result.videos == 2 and "2 on disk" in str(result)
