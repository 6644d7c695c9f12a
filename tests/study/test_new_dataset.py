"""A dataset needs nothing but its record and a place in the registry."""

from dataclasses import replace

import numpy as np
import pytest
from support.sheets import messages, touch_videos

from surg.study import datasets, open_study
from surg.study.datasets.dataset import Dataset
from surg.study.init import init_study
from surg.study.sheets import Sheet, SheetRow
from surg.study.workflow.reading import Recording, TaskLabels
from surg.study.workflow.splits import workflow_folds
from surg.study.workflow.vocabulary import Vocabulary
from surg.video import Video

MOVES = Vocabulary("move", "one-of", ("reach", "pull"), ("reaching.", "pulling."))


def lines(path):
    return [line.split() for line in path.read_text().splitlines()]


def read_ratings(path):
    rows = [SheetRow(number, cells[:2]) for number, cells in enumerate(lines(path), 1)]
    return Sheet(path, ["video", "Flow"], rows, [])


def read_labels(folder, collector):
    for name, _, *moves in lines(folder / "trials.dat"):
        labels = TaskLabels.one_of(np.array([MOVES.column(move) for move in moves]), 2)
        video = Video(name, (folder / "videos" / f"{name}.mp4",), numbers=(0, 1))
        numbers = np.arange(2)
        collector.add(Recording(name, "Toy", name, "train", numbers, {"move": labels}, video=video))


TOY = Dataset(
    "Toy",
    lambda folder: (folder / "trials.dat").exists(),
    rating_file=r"trials\.dat",
    read_ratings=read_ratings,
    read_labels=read_labels,
    tasks=(MOVES,),
)


@pytest.fixture
def study_with(tmp_path, monkeypatch):
    touch_videos(tmp_path / "toy", "a", "b", "c")
    (tmp_path / "toy" / "trials.dat").write_text("a 1 reach pull\nb 4 pull pull\nc 5 pull reach")

    def study_with(dataset):
        monkeypatch.setattr(datasets, "DATASETS", [*datasets.DATASETS, dataset])
        assert "Recognised Toy" in str(init_study(tmp_path / "study", [tmp_path / "toy"]))
        study = open_study(tmp_path / "study")
        assert messages(study) == []
        return study

    return study_with


def test_one_with_ratings(study_with):
    targets = study_with(replace(TOY, read_labels=None)).ratings.targets
    assert {video: list(scores) for video, scores in targets.items()} == {
        "a": [1], "b": [4], "c": [5],
    }  # fmt: skip


def test_one_with_labels_of_a_new_task(study_with):
    study = study_with(TOY)
    assert [task.name for task in study.labels.tasks] == ["move"]
    assert study.labels.prompts == ("reaching.", "pulling.")
    assert study.labels.videos["c"].positives.tolist() == [[False, True], [True, False]]
    assert [fold.test for fold in workflow_folds(study, "surgery")[1]] == [("a",), ("b",), ("c",)]
