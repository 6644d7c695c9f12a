"""The synthetic workflow study."""

import numpy as np

from surg.commands.demo.workflow import draw_workflow_study
from surg.extract.decode import read_frames
from surg.study import open_study
from surg.study.workflow.splits import workflow_folds
from surg.video import Decoding


def test_the_drawn_study_is_clean_small_and_shows_its_labels(tmp_path):
    unseen = draw_workflow_study(tmp_path, seed=1)
    study = open_study(tmp_path)
    _, (fold,), problems = workflow_folds(study)
    assert not study.problems and not problems and len(fold.test) == 5
    assert unseen.exists() and unseen.stem not in study.videos
    assert sum(len(rows.numbers) for rows in study.labels.videos.values()) == 192
    assert "Synthetic" in (tmp_path / "README.txt").read_text()
    assert "Synthetic" in study.settings.note
    name = fold.test[0]
    pixels = np.concatenate([f.pixels for f in read_frames(study.videos[name], Decoding())])
    gold = (np.abs(pixels - np.array([255, 215, 0])).max(axis=3) < 40).sum(axis=(1, 2)) > 300
    swab = study.labels.videos[name].positives[:, study.labels.names.index("swab")]
    assert gold.tolist() == swab.tolist() and swab.any()
    # Grey smoke covers the wound while the step changes, so a model is bound to make mistakes.
    wound = pixels[:, 107:117, 107:117].astype(int)
    smoky = (np.ptp(wound, axis=3).max(axis=(1, 2)) < 20) & (wound.max(axis=(1, 2, 3)) < 210)
    steps = study.labels.videos[name].positives[:, :4].argmax(axis=1)
    assert smoky.sum() == 3 and len(set(steps[smoky])) == 2
