"""Workflow splits and the guard against a surgery on both sides."""

from pathlib import Path

import numpy as np
import pytest

from surg.errors import SurgError
from surg.study.model import Fold, LabelledFrames, Labels, Study, Task
from surg.study.settings import Settings
from surg.study.workflow import official
from surg.study.workflow.splits import guard, workflow_folds

T50 = sorted(number for fold in official.CHOLECT50_FOLDS for number in fold)
TASKS = tuple(Task(name, "several-of", range(n, n + 1)) for n, name in enumerate("pct"))


def study_of(cholec80=(), endoscapes=(), cholect50=(), seed=0):
    def frames(dataset, task, surgery, part):
        row = np.arange(3)[None] == task
        return LabelledFrames(dataset, surgery, np.zeros(1), row, row, part)

    videos = {}
    for dataset, task, prefix, numbers in [
        ("Cholec80", 0, "video", cholec80), ("CholecT50", 2, "VID", cholect50),
    ]:  # fmt: skip
        for n in numbers:
            videos[f"{prefix}{n}"] = frames(
                dataset, task, f"cholec{n:02d}", official.paper_part(dataset, n)
            )
    for n in endoscapes:
        shared = official.ENDOSCAPES_AS_CHOLEC.get(n)
        part = "train" if n <= 120 else "val" if n <= 161 else "test"
        videos[f"e{n}"] = frames("Endoscapes", 1, f"cholec{shared}" if shared else f"e{n}", part)
    return Study(Path(), Settings(seed=seed), "workflow", {}, labels=Labels(TASKS, (), (), videos))


FULL = study_of(range(1, 81), range(1, 202), T50)


def sizes(fold, prefix):
    return [sum(v.startswith(prefix) for v in part) for part in (fold.train, fold.val, fold.test)]


def leaks(study, fold):
    seen, tested = (
        {study.labels.videos[v].surgery for v in p} for p in (fold.train + fold.val, fold.test)
    )
    return seen & tested


def test_the_papers_split_is_accepted_and_its_overlap_named():
    name, (fold,), problems = workflow_folds(FULL)
    assert name == "paper"
    assert [sizes(fold, p) for p in ("video", "e", "VID")] == [
        [36, 7, 15],
        [120, 41, 40],
        [35, 5, 10],
    ]
    assert all(problem.notice for problem in problems) and not leaks(FULL, fold)
    (overlap,) = [p.message for p in problems if "both trained and validated" in p.message]
    named = [n for n in range(1, 112) if f"cholec{n:02d} " in overlap]
    assert named == [8, 12, 29, 43, 47, 48, 66, 103]


def test_official_folds_stay_whole_and_the_other_datasets_give_way():
    _, folds, problems = workflow_folds(FULL, "cholect50")
    assert all(problem.notice for problem in problems)
    for fold, numbers in zip(folds, official.CHOLECT50_FOLDS, strict=True):
        assert {v for v in fold.test if v.startswith("VID")} == {f"VID{n}" for n in numbers}
        assert sizes(fold, "VID") == [35, 5, 10] and not leaks(FULL, fold)
    (dropped,) = [p.message for p in problems if p.message.startswith("Fold 2: dropped")]
    assert "e3" in dropped and "video5," in dropped  # they would train on a test surgery
    assert "video51" in dropped  # it would be tested after training on VID51


def test_a_subset_without_validation_takes_a_whole_surgery_and_says_so():
    study = study_of(cholec80=(1, 2, 51), cholect50=(1, 2, 73))
    _, (fold,), problems = workflow_folds(study)
    assert fold.test == ("VID73", "video51")
    assert fold.val in [("VID1", "video1"), ("VID2", "video2")]
    assert any("no validation part" in p.message and fold.val[0] in p.message for p in problems)


def test_each_surgery_is_left_out_once():
    study = study_of(endoscapes=(2, 5, 130, 170), cholect50=(68, 70, 73, 74))
    _, folds, _ = workflow_folds(study, "surgery")
    assert [fold.test for fold in folds] == [(f"VID{n}", "e170") for n in (68, 70, 73, 74)]
    assert "e2" not in folds[0].train + folds[0].val  # Endoscapes' 2 is CholecT50's 68
    assert "e2" in folds[1].train + folds[1].val


@pytest.mark.parametrize("seed", range(20))
def test_no_subset_and_no_split_leaks(seed):
    rng = np.random.default_rng(seed)
    pools = [(range(1, 81), 6), ([*official.ENDOSCAPES_AS_CHOLEC, 130, 170], 5), (T50, 8)]
    study = study_of(*(rng.choice(pool, size, replace=False) for pool, size in pools), seed=seed)
    for name in ("paper", "cholect50", "surgery"):
        _, folds, problems = workflow_folds(study, name)
        assert all(problem.notice for problem in problems)
        assert all(f.train and f.val and f.test and not leaks(study, f) for f in folds)


def test_the_guard_follows_a_surgery_across_datasets():
    surgeries = {video: rows.surgery for video, rows in FULL.labels.videos.items()}
    (problem,) = guard(Fold(1, ("e1",), ("video41",), ("video67",)), surgeries)
    assert not problem.notice
    assert "cholec67" in problem.message and "e1 in the training part" in problem.message


def test_copies_of_a_video_never_fall_on_both_sides():
    study = study_of(cholect50=(1, 2, 8, 6))
    assert all(problem.notice for problem in workflow_folds(study)[2])
    _, _, (*_, problem) = workflow_folds(study, None, {"VID1": "same", "VID6": "same"})
    assert not problem.notice and "VID6 in the test part" in problem.message


def test_too_few_surgeries_and_wrong_names_are_explained():
    assert "three surgeries" in workflow_folds(study_of(cholect50=(1, 6)))[2][0].message
    with pytest.raises(SurgError, match="needs CholecT50"):
        workflow_folds(study_of(cholec80=(1, 41, 51)), "cholect50")
    with pytest.raises(SurgError, match="Choose from: paper"):
        workflow_folds(FULL, "louo")
