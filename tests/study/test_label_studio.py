"""Synthetic exports in the layout of Label Studio's docs, with results worked by hand."""

import json
import tomllib

import pytest
from support.sheets import messages, touch_videos
from support.videos import write_video

import surg
from surg.errors import SurgError


def region(label, start, end, tag="step"):
    value = {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}
    return {"from_name": tag, "to_name": "video", "type": "timelinelabels", "value": value}


def task(*annotations, video="/data/upload/3/1a2b3c4d-case_1.mp4", **data):
    annotations = [a if isinstance(a, dict) else {"result": a} for a in annotations]
    return {"id": 7, "data": {"video": video, **data}, "annotations": annotations}


STEPS = [region("cut", 1, 48), region("sew", 49, 120)]


def study_of(folder, tasks, fps=24, rate=1):
    touch_videos(folder, "case 1")
    export = folder / "project-3.json"
    export.write_text(tasks if isinstance(tasks, str) else json.dumps(tasks))
    settings = f"label_studio_fps = {fps!r}\n" if fps else ""
    (folder / "surg.toml").write_text(f"[workflow]\nrate = {rate}\n{settings}")
    return surg.init_study(folder, [export]).study


def steps(study):
    assert messages(study) == []
    frames = study.labels.videos["case 1"]
    return "".join(study.labels.names[column][0] for column in frames.positives.argmax(1))


def test_init_writes_the_tasks_and_asks_for_the_rate(tmp_path):
    tools = [region("hook", 1, 30, "tool"), region("swab", 10, 80, "tool")]
    study = study_of(tmp_path, [task(STEPS + tools, fps=30)], fps=None)
    assert "does not say how fast. Set `label_studio_fps`" in messages(study)[0]
    workflow = tomllib.loads((tmp_path / "surg.toml").read_text())["workflow"]
    assert workflow["sheet"] == "project-3.json" and workflow["tasks"] == {
        "step": {"kind": "one-of", "labels": ["cut", "sew"]},
        "tool": {"kind": "several-of", "labels": ["hook", "swab"]},
    }
    assert not (tmp_path / "ratings.csv").exists()
    frames = study_of(tmp_path, [task(STEPS + tools)]).labels.videos["case 1"]
    assert frames.positives[:, 2:].tolist() == [[1, 0], [1, 1], [0, 1], [0, 1], [0, 0]]
    assert frames.observed.all()


def test_frames_count_from_one_at_the_projects_rate(tmp_path):
    assert steps(study_of(tmp_path, [task(STEPS)])) == "ccsss"
    assert steps(study_of(tmp_path, [task(STEPS, fps="12")], fps="$fps")) == "ccccssssss"
    assert steps(study_of(tmp_path, [task(STEPS)], fps=30, rate=30)) == "c" * 48 + "s" * 72


@pytest.mark.parametrize(
    ("fps", "message"), [(12, "go on to 0:10, but case 1 ends at 0:05"), (24, None), (30, "At 24,")]
)
def test_check_holds_the_rate_against_the_videos_length(tmp_path, fps, message):
    study_of(tmp_path, [task(STEPS)], fps)
    write_video(tmp_path / "videos/case 1.mp4", count=10, fps=2)
    found = [p.message for p in surg.check_study(tmp_path).problems if "frameRate" in p.message]
    assert len(found) == bool(message) and all(message in text for text in found)


@pytest.mark.parametrize(
    "video",
    ["/data/local-files/?d=films/case%201.mp4", "s3://films/case 1.MP4", "/x/case%201.mp4?key=1"],
)
def test_ways_to_name_the_video(tmp_path, video):
    assert steps(study_of(tmp_path, [task(STEPS, video=video)])) == "ccsss"


def test_json_min_gives_the_same_and_the_data_may_name_the_surgeon(tmp_path):
    values = [result["value"] for result in STEPS]
    item = {"video": "case 1.mp4", "id": 7, "step": values, "annotator": 1, "surgeon": "Ann"}
    study = study_of(tmp_path, [item | {"frame": 3}])
    assert any("are not used: frame." in notice for notice in messages(study, notice=True))
    assert steps(study) == "ccsss" and study.people == {"case 1": "Ann"}


def test_only_the_submitted_ranges_count(tmp_path):
    box = {"sequence": [], "framesCount": 120, "duration": 5.0}
    phantom = {**region("cut", 1, 1), "value": {**box, "timelinelabels": ["cut"]}}
    drawn = [region("sew", 49, 120), region("cut", 1, 53), phantom, region("cut", 3, None)]
    wrong = [region("sew", 1, 120)]
    annotated = task(
        {"result": drawn, "updated_at": "2026-02-01T00:00:00Z"},
        {"result": wrong, "updated_at": "2026-01-01T00:00:00Z"},
        {"result": wrong, "updated_at": "2026-03-01T00:00:00Z", "was_cancelled": True},
    ) | {"predictions": [{"result": wrong}]}
    study = study_of(tmp_path, [annotated])
    assert study.labels.names == ("cut", "sew") and steps(study) == "ccsss"
    notices = "\n".join(messages(study, notice=True))
    assert "without a range" in notices and "the newest was taken in: task 7" in notices
    [error] = messages(study_of(tmp_path, [annotated], fps=30))
    assert "task 7 counts 120 frames in 5 s, which is 24 a second and not 30" in error


def test_a_newer_export_adds_its_labels_and_faults_have_their_place(tmp_path):
    study_of(tmp_path, [task(STEPS)])
    newer = tmp_path / "newer.json"
    newer.write_text(json.dumps([task([*STEPS, region("tie", 60, 100)])]))
    [error] = messages(surg.init_study(tmp_path, [newer]).study)
    assert "newer.json, task 7, frames 60 to 100 overlaps task 7, frames 49 to 120" in error


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([task(STEPS)])[:-9], "is cut short"),
        ([task([])], "holds no submitted range"),
        ([task([region("cut", "x", 3)])], "task 7 is not as Label Studio writes it"),
        ([task([region("", 1, 3)])], "is no name for a tag or label"),
        ([3], "is not as Label Studio writes it"),
    ],
)
def test_a_faulty_export_is_refused(tmp_path, content, message):
    with pytest.raises(SurgError, match=message):
        study_of(tmp_path, content)
