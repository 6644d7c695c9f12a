"""The people in a label sheet, and what `check` says it has passed over."""

import pytest
from support.sheets import messages, touch_videos, write_sheet

import surg
from surg.study.folds import study_folds

STEP = '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["cut", "sew"]\n'
VIDEOS = [f"{person}{attempt}" for person in ("Ann", "Ben", "Cy", "Di") for attempt in (1, 2)]


def write_labels(folder, heading="trainee", settings=""):
    touch_videos(folder, *VIDEOS)
    (folder / "surg.toml").write_text(settings + STEP)
    rows = [[v, 0, 5, "cut", v[:-1].upper() if "2" in v else v[:-1], "x"] for v in VIDEOS]
    write_sheet(folder / "labels.csv", [["video", "start", "end", "step", heading, "Note"], *rows])
    return folder


def folds_of(study, kind="workflow", split=None):
    _, folds, problems = study_folds(study, kind, split, {video: video for video in study.videos})
    assert all(problem.notice for problem in problems)
    for fold in folds:
        sides = [{study.people[v] for v in part if v in VIDEOS} for part in fold.parts().values()]
        assert sum(map(len, sides)) == 4
    return folds


def notices(folder):
    return "\n".join(messages(surg.open_study(folder), notice=True))


@pytest.mark.parametrize("heading", ["trainee", "Surgeon ID"])
def test_a_person_stays_on_one_side(tmp_path, heading):
    study = surg.open_study(write_labels(tmp_path, heading))
    for split in (None, "paper", "surgery", "trainee"):
        assert folds_of(study, split=split)
    assert [len(fold.test) for fold in folds_of(study, split="louo")] == [2] * 4


def test_so_they_do_beside_ratings_that_name_nobody(tmp_path):
    touch_videos(write_labels(tmp_path), "other")
    write_sheet(
        tmp_path / "ratings.csv", [["video", "Flow"], *([v, 3] for v in [*VIDEOS, "other"])]
    )
    study = surg.open_study(tmp_path)
    [skill], [workflow] = folds_of(study, "skill"), folds_of(study)
    assert set(skill.test) - {"other"} == set(workflow.test)


def test_columns_that_are_not_used_are_named_in_either_sheet(tmp_path):
    write_labels(tmp_path, "Operateur", '[ratings]\nscores = ["Flow"]\n')
    write_sheet(tmp_path / "ratings.csv", [["video", "Flow", "Wer"], ["Ann1", 3, "Ann"]])
    assert "labels.csv: not used: E (Operateur), F (Note)." in notices(tmp_path)
    assert "ratings.csv: not used: C (Wer)." in notices(tmp_path)


def test_a_column_can_be_ignored(tmp_path):
    write_labels(tmp_path, settings='[workflow]\nignore = ["trainee", "note"]\n')
    assert surg.open_study(tmp_path).people == {} and "not used" not in notices(tmp_path)


def test_a_sheet_that_is_not_read_is_named(tmp_path):
    write_sheet(write_labels(tmp_path) / "scores.csv", [["video", "Flow"], ["Ann1", 3]])
    assert "Not read: scores.csv" in notices(tmp_path)
    (tmp_path / "surg.toml").unlink()
    assert "labels.csv is not read, as surg.toml names no task" in notices(tmp_path)


@pytest.mark.parametrize("named", [True, False])
def test_init_does_not_take_labels_for_ratings(tmp_path, named):
    touch_videos(tmp_path, "a")
    rows = [["video", "start", "end", "step"], ["a", 0, 2, "cut"], ["a", 2, 4, "sew"]]
    sheet = write_sheet(tmp_path / "steps.csv", rows)
    surg.init_study(tmp_path, [sheet] if named else [])
    assert "steps.csv is not read, as surg.toml names no task" in notices(tmp_path)
    with (tmp_path / "surg.toml").open("a") as settings:
        settings.write(STEP)
    study = surg.open_study(tmp_path)
    assert study.problems == () and study.labels.videos["a"].positives.sum(0).tolist() == [2, 2]
