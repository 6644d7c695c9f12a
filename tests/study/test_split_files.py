"""A split file that fails its check is called damaged, whichever kind of study it belongs to."""

import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from surg.errors import SurgError
from surg.study.model import PARTS, Fold, LabelledFrames, Labels, Rating, Ratings, Study, Task
from surg.study.settings import Settings
from surg.study.splits import skill_folds
from surg.study.workflow.splits import workflow_folds
from surg.workspace import load_study

CONTENTS = {video: video.upper() for video in "abcd"}


def folds_of(root, name):
    if name in ("trainee", "louo"):
        rows = tuple(Rating(video, None, (3,)) for video in CONTENTS)
        ratings = Ratings(("x",), (1, 5), rows, CONTENTS)
        return skill_folds(Study(root, Settings(), "skill", {}, ratings), name, CONTENTS)[1]
    one = np.ones((1, 1), bool)
    videos = {v: LabelledFrames("own", v, np.zeros(1), one, one, "train") for v in CONTENTS}
    labels = Labels((Task("step", "one-of", range(1)),), (), (), videos)
    study = Study(root, Settings(), "workflow", {}, labels=labels)
    return workflow_folds(study, name, CONTENTS, save=True)[1]


def spoilt(value):
    """Copies of a JSON value, each with one key missing or one value null or of another type."""
    yield None
    yield 7 if isinstance(value, str) else "7"
    if isinstance(value, dict | list):
        yield type(value)()
        for key in value if isinstance(value, dict) else range(len(value)):
            for other in spoilt(value[key]):
                changed = copy.copy(value)
                changed[key] = other
                yield changed
            if isinstance(value, dict):
                yield {name: inner for name, inner in value.items() if name != key}


@pytest.mark.parametrize("name", ["trainee", "louo", "paper", "surgery"])
def test_every_fault_is_called_damage_and_the_file_is_kept(tmp_path, name):
    folds = folds_of(tmp_path, name)
    path = tmp_path / "runs" / "splits" / f"{name}.json"
    whole = path.read_bytes()
    faulty = [json.dumps(value).encode() for value in spoilt(json.loads(whole))]
    faulty += [whole[:end] for end in range(0, len(whole), 97)]
    faulty += [whole[:at] + b"\0" + whole[at + 1 :] for at in range(0, len(whole), 41)]
    faulty += [bytes(len(whole)), whole[:-96] + bytes(96), b"\xff" + whole, b"[" * 10**5]
    for content in faulty:
        path.write_bytes(content)
        with pytest.raises(SurgError, match=rf"{name}.json is damaged \(.+\). Restore it, or del"):
            folds_of(tmp_path, name)
        assert path.read_bytes() == content
    path.write_bytes(whole)
    assert folds_of(tmp_path, name) == folds


def released(tmp_path, kind):
    shutil.unpack_archive(Path(__file__).parents[1] / "formats" / "format-1.zip", tmp_path)
    study, cache = load_study(tmp_path / kind)
    return study, {video: known["content"] for video, known in cache.identities.items()}


def test_released_split_files_open_unchanged(tmp_path):
    study, contents = released(tmp_path, "skill")
    paths = list(study.runs_dir.glob("splits/*.json"))
    assert paths
    for path in paths:
        before = path.read_bytes()
        folds = skill_folds(study, path.stem, contents)[1]
        listed = [{part: list(getattr(fold, part)) for part in PARTS} for fold in folds]
        assert listed == json.loads(before)["folds"] and path.read_bytes() == before


def test_the_first_workflow_draw_is_the_one_that_released_runs_were_trained_on(tmp_path):
    study, contents = released(tmp_path, "workflow")
    run = json.loads(next(study.runs_dir.glob("*/fold-1-*/run.json")).read_text())
    trained = Fold(1, *(tuple(run["videos"][part]) for part in PARTS))
    assert workflow_folds(study, None, contents)[1] == [trained]
