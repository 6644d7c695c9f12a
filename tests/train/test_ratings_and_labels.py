"""A study with ratings and labels: a synthetic task in JIGSAWS's layout."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.runs import saved_runs
from support.studies import errors, quarters
from support.videos import write_video

import surg
from surg.classlist import steps
from surg.errors import SurgError
from surg.extract import sampling
from surg.extract.decode import read_frames
from surg.heads.contract import Fitted, Head
from surg.heads.skill.activity import Activity
from surg.heads.workflow import LINEAR, temporal
from surg.runs.store import RunStore

PEOPLE = "BCDE"
FRAMES = 120
GESTURES = {"G2": (20, 59), "G9": (60, 99)}  # waiting lies before and after
COLOURS = {"G2": (200, 40, 40), "G9": (40, 40, 200)}
QUICK = "[paper]\nepochs = 1\n[linear]\nepochs = 20\n[temporal]\nepochs = 1\n"


def write_task(root):
    (root / "transcriptions").mkdir(parents=True)
    scores = []
    for number, person in enumerate(PEOPLE):
        for attempt in (1, 2):
            trial = f"Suturing_{person}00{attempt}"
            frames = np.full((FRAMES, 32, 32, 3), 60 + 10 * number + 3 * attempt, np.uint8)
            for gesture, (first, last) in GESTURES.items():
                frames[first : last + 1, :16] = COLOURS[gesture]
            write_video(root / f"video/{trial}_capture1.avi", frames, fps=30, codec="mpeg4")
            lines = [f"{first} {last} {name} \r\n" for name, (first, last) in GESTURES.items()]
            (root / f"transcriptions/{trial}.txt").write_text("".join(lines))
            scores.append(f"{trial}\t\tN\t{6 * number + 6}\t" + f"\t{number + 1}" * 6)
    (root / "meta_file_Suturing.txt").write_text("\r\n".join(scores))


def start(folder, data, samplers):
    surg.init_study(folder, [data])
    with (folder / "surg.toml").open("a") as settings:
        settings.write(QUICK)
    assert errors(surg.extract_features(folder, quarters(), samplers, device="cpu")) == []
    return folder


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    root = tmp_path_factory.mktemp("jigsaws") / "Suturing"
    write_task(root)
    return root


@pytest.fixture(scope="module")
def extracted(task):
    return start(task.parent / "extracted", task, ["uniform", "timeline"])


@pytest.fixture(scope="module")
def trained(extracted):
    folder = shutil.copytree(extracted, extracted.parent / "trained")
    result = surg.train_heads(folder, heads=["auto", "linear"], split="louo")
    assert errors(result) == []
    return folder


@pytest.fixture
def study(extracted, tmp_path):
    return shutil.copytree(extracted, tmp_path / "study")


def test_a_trainees_page_gives_the_time_in_each_step(trained, tmp_path, monkeypatch):
    store, video = RunStore(trained), "Suturing_B002"
    labels = store.study.labels
    labelled = steps.step_times(store, [video])[video]
    assert [time for time in labelled.seconds.values() if time] == pytest.approx([4 / 3, 4 / 3])
    monkeypatch.setattr(steps, "activities", lambda *_: {video: Activity(0.6, 3.3, (), 0)})
    predicted = steps._predicted(store, labels, labels.tasks[0], [video])[video]
    seconds = dict(zip(predicted.names, predicted.shown.sum(axis=0) / predicted.rate, strict=True))
    assert predicted.predicted and seconds == pytest.approx(labelled.seconds)
    surg.list_trainees(trained, pages=tmp_path)
    assert "<td>G2 positioning needle</td><td>0:01" in (tmp_path / "feedback-B.html").read_text()


def test_gestures_are_read_beside_the_ratings(extracted):
    check = surg.check_study(extracted)
    assert check.problems == [] and check.to_json()["tasks"] == ["skill", "gesture"]
    assert "skill and workflow" in str(check) and "Task gesture" in str(check)
    labels = check.study.labels
    trial = labels.videos["Suturing_C002"]
    assert (trial.person, trial.numbers.tolist()) == ("C", list(range(20, 100, 10)))
    names = [labels.names[column] for column in trial.positives.argmax(1)]
    assert names == ["G2 positioning needle"] * 4 + [labels.names[8]] * 4
    assert labels.names[8].startswith("G9 using right hand")


def test_one_evaluation_and_one_report_cover_both(trained, tmp_path):
    result = surg.evaluate_runs(trained, report=True, per_video=tmp_path / "videos.csv")
    rows = {(r["task"], r["head"]): r for r in result.to_json() if r["part"] == "test"}
    assert rows["skill", "auto"]["n"] == 8
    linear = rows["gesture", "linear"]
    assert (linear["n"], linear["folds"], linear["sampler"]) == (64, 4, "timeline")
    assert linear["metrics"]["f1"] == 1
    page = (trained / "report.html").read_text()
    assert "Surgical skill and workflow" in page and "Time and Motion" in page
    assert "gesture" in (tmp_path / "videos-workflow.csv").read_text()


def test_one_prediction_gives_both_from_one_decoding_at_the_caches_rate(
    trained, task, tmp_path, monkeypatch
):
    folder = shutil.copytree(trained, tmp_path / "study")
    with (folder / "surg.toml").open("a") as settings:
        settings.write("[workflow]\nrate = 1\n")
    decodings = []
    monkeypatch.setattr(
        sampling, "read_frames", lambda *how: decodings.append(how) or read_frames(*how)
    )
    video = task / "video/Suturing_B001_capture1.avi"
    result = surg.predict(video, folder, weights=quarters(), device="cpu")
    [entry] = json.loads(json.dumps(result.to_json()))
    assert len(decodings) == 1 and len(entry["scores"]) == 6
    np.testing.assert_allclose(entry["times"], np.arange(12) / 3, atol=1e-3)
    segments = entry["tasks"]["gesture"]["segments"]
    assert any(s["label"].startswith("G9") and s["start"] == 2 for s in segments)
    assert "Time and Motion" in str(result) and "G2 positioning needle" in str(result)
    with pytest.raises(SurgError, match="Unknown trained head 'linaer'"):
        surg.predict(video, folder, head="linaer")


def test_a_head_gets_every_step_and_the_motion_in_training_and_prediction(study, task):
    seen = []

    def look(inputs):
        steps = inputs.steps[inputs.videos[0]]
        motion = inputs.output("motion")[0].read("motion")
        seen.append((len(steps.features), steps.scored.tolist(), len(motion)))
        assert inputs.has_output("motion")
        np.testing.assert_allclose(steps.times, np.arange(12) / 3)
        np.testing.assert_array_equal(inputs.frames(np.arange(2)), steps.features[steps.scored[:2]])
        return np.zeros((sum(inputs.frame_counts), 15), np.float32)

    def fit(jobs):
        return [Fitted(job.held_out(look(job.inputs)), {"none": np.zeros(1)}) for job in jobs]

    head = Head("looks", "workflow", ("features", "motion"), fit, lambda _, inputs: look(inputs))
    assert surg.train_heads(study, heads=[head], folds=[1]).problems == []
    video = task / "video/Suturing_B001_capture1.avi"
    surg.predict(video, study, head=head, weights=quarters(), device="cpu")
    assert seen == [(12, list(range(2, 10)), 39), (12, list(range(12)), 39)]


def test_a_users_sequence_head_sees_the_unlabelled_steps(study):
    lengths = set()

    class Noting(torch.nn.Linear):
        def forward(self, steps):
            lengths.add(steps.shape[1])
            return super().forward(steps)

    head = surg.head_from_module("noting", Noting, input="sequence", epochs=1)
    assert surg.train_heads(study, heads=[replace(head, source=None)], folds=[1]).problems == []
    assert lengths == {12}


@pytest.mark.parametrize("split", [None, "trainee", "video", "louo", "loso", "paper", "surgery"])
def test_the_splits_agree(extracted, split):
    store = RunStore(extracted)
    skill, workflow = (store.split(kind, split) for kind in ("skill", "workflow"))
    assert (skill.name, skill.folds) == (workflow.name, workflow.folds)
    assert len(workflow.notices) <= 2
    is_said = any("also learns from" in notice.message for notice in workflow.notices)
    assert is_said == (split in ("video", "loso"))
    for fold in skill.folds if split not in ("video", "loso") else ():
        people = [{video[9] for video in part} for part in fold.parts().values()]
        assert sum(map(len, people)) == len(PEOPLE)


def test_a_temporal_head_learns_from_validation_last_and_never_from_the_test(study, monkeypatch):
    met, trainer = [], temporal._VideoTrainer
    example, logits = trainer._example, trainer.logits
    monkeypatch.setattr(trainer, "_example", lambda *a: met.append(a[2]) or example(*a))
    monkeypatch.setattr(trainer, "logits", lambda *a: met.append(a[1]) or logits(*a))
    surg.train_heads(study, heads=["temporal-offline"], split="louo", folds=[1])
    (run,) = saved_runs(study, head="temporal-offline")
    validated = len(met) - met[::-1].index("val")
    assert set(met[:validated]) == {*run.videos["train"], "val"}
    assert set(met[validated:-1]) == {*run.videos["train"], *run.videos["val"]}


def test_either_side_trains_alone(study):
    surg.train_heads(study, tasks=["gesture"], heads=["auto", LINEAR.name], folds=[1], epochs=1)
    assert {run.model.head for run in saved_runs(study)} == {"prevalence", "linear"}
    shutil.rmtree(study / "runs")
    surg.train_heads(study, tasks="skill", folds=[1])
    assert {run.model.kind for run in saved_runs(study)} == {"skill"}
    with pytest.raises(SurgError, match="Did you mean 'gesture'"):
        surg.train_heads(study, tasks=["gestures"])
    with pytest.raises(SurgError, match="No head suits"):
        surg.train_heads(study, tasks=["skill"], heads=["linear"])


def test_a_study_of_the_ratings_alone_goes_on_as_it_was(task, tmp_path):
    """It was extracted and trained before surg read the transcriptions."""
    data = shutil.copytree(task, tmp_path / "Suturing", ignore=shutil.ignore_patterns("transcr*"))
    with pytest.raises(SurgError, match="Unknown task"):
        surg.train_heads(start(tmp_path / "study", data, ["uniform"]), tasks=["gesture"])
    folder = tmp_path / "study"
    surg.train_heads(folder)
    rows = surg.evaluate_runs(folder).to_json()
    files = {path: path.read_bytes() for path in folder.rglob("*.json")}
    shutil.copytree(task / "transcriptions", data / "transcriptions")
    for _ in ("with the videos", "without"):
        assert errors(surg.check_study(folder)) == []
        assert errors(surg.extract_features(folder, quarters(), ["uniform"])) == []
        assert errors(surg.train_heads(folder)) == []
        assert surg.evaluate_runs(folder).to_json() == rows
        assert {path: path.read_bytes() for path in folder.rglob("*.json")} == files
        shutil.rmtree(data / "video", ignore_errors=True)


def test_labels_outside_a_trim_are_not_used(task, tmp_path):
    surg.init_study(tmp_path, [task])
    with (tmp_path / "surg.toml").open("a") as settings:
        settings.write("[video]\ntrim = [1, 3]\n")
    study = surg.open_study(tmp_path)
    assert study.labels.videos["Suturing_B001"].numbers.tolist() == list(range(30, 90, 10))


@pytest.mark.parametrize("line", ["1 5 G16", "9 5 G1", "1 5", "1 99999999999 G1", ""])
def test_a_faulty_transcription_is_named(task, tmp_path, line):
    data = shutil.copytree(task, tmp_path / "Suturing")
    (data / "transcriptions/Suturing_B002.txt").write_text(line)
    [problem] = errors(surg.init_study(tmp_path / "study", [data]).study)
    assert "Suturing_B002.txt" in problem and ("line 1" in problem or not line)
