"""Users' own workflow tasks, from sheets of frames or time ranges."""

from datetime import time, timedelta

import numpy as np
import openpyxl
import pytest
from PIL import Image
from support.datasets import picture, write_film, write_study

from surg.errors import SurgError
from surg.extract.decode import read_frames
from surg.study import open_study
from surg.study.workflow.splits import workflow_folds
from surg.video import Decoding

TASKS = """
[workflow.tasks.step]
kind = "one-of"
labels = ["Incision", "Wound closure"]
prompt = "the step {label}."
[workflow.tasks.tool]
kind = "several-of"
labels = ["needle_holder", "forceps"]
"""
RANGES = """video,start,end,step,tool
a,0,2,Incision,forceps
a,2,3,Wound closure,needle_holder; forceps
a,3,4,Wound closure,none
"""
EXPECTED = [[1, 0, 0, 1], [1, 0, 0, 1], [0, 1, 1, 1], [0, 1, 0, 0]]


def study_of(folder, sheet, extra=TASKS, videos="a"):
    write_study(folder, extra=extra)
    (folder / "videos").mkdir(exist_ok=True)
    for name in videos:
        (folder / f"videos/{name}.mp4").write_bytes(name.encode())
    if sheet:
        (folder / "labels.csv").write_text(sheet, encoding="utf-8")
    return open_study(folder)


def errors(study):
    return "\n".join(problem.message for problem in study.problems if not problem.notice)


@pytest.mark.parametrize(
    "sheet",
    [
        RANGES,
        RANGES.replace("\na,2", "\n,2").replace("\na,3", "\n,3"),  # a merged cell, saved as CSV
        "My labels\n\nVideo;From;To;STEP;Tool;Note\nA.mp4;0,0;1,5;incision;Forceps;x\n"
        "a;1,5;2,5;wound-closure;Needle holder, forceps;\n\na;2,5;4;Wound closure;-;\n",
        "video,start time,end time,step,tool\na,0:00,0:02,Incision,\n"
        "a,0:00:02,0:00:04,Wound closure,\na,0,3,,forceps\na,2,3,,needle_holder\n",
        "video,frame,step,forceps,needle holder\na,3,Wound closure,0,0\na,0,Incision,1,0\n"
        "a,1.0,Incision,x,\na,2,Wound closure,1,1\n",
        "video,start frame,end frame,step,tool\na,0,2,Incision,forceps\na,2,3,Wound closure,\n"
        "a,2,2,,needle_holder\n",
    ],
)
def test_ways_to_write_the_same_labels(tmp_path, sheet):
    study = study_of(tmp_path, sheet)
    assert not errors(study)
    rows = study.labels.videos["a"]
    assert rows.numbers.tolist() == [0, 1, 2, 3] == list(study.videos["a"].numbers)
    assert rows.positives.tolist() == EXPECTED and rows.observed.all()
    assert study.labels.prompts[1:3] == ("the step Wound closure.", "a photo of needle holder.")


def test_excel_time_cells_are_times(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["video", "start", "end", "step", "tool"])
    book.active.append(["a", time(0, 1, 1), timedelta(seconds=63), "Incision", "forceps"])
    book.save(tmp_path / "labels.xlsx")
    assert study_of(tmp_path, None).labels.videos["a"].numbers.tolist() == [61, 62]


def test_a_blank_is_unlabelled_in_a_sheet_that_writes_none(tmp_path):
    sheet = RANGES + "a,4,5,Incision,\na,5,6,,\n"
    study = study_of(tmp_path, sheet)
    assert study.labels.videos["a"].observed[:, 1].tolist() == [True] * 4 + [False]
    assert any("were not labelled" in problem.message for problem in study.problems)
    told = study_of(tmp_path, sheet, TASKS + 'blank = "none"')
    assert told.labels.videos["a"].observed[:, 1].tolist() == [True] * 6


def test_time_ranges_pick_the_frame_on_show(tmp_path):
    write_film(tmp_path / "videos/a.mp4", [picture(0, n) for n in range(19)], fps=5)
    (tmp_path / "videos/b").mkdir()
    for n in range(19):
        Image.fromarray(picture(0, n)).save(tmp_path / f"videos/b/f{n + 1}.png")
    extra = "[video]\nfps = 5\n[workflow]\nrate = 2\n" + TASKS
    sheet = RANGES + "b,0,4,Incision,none\n"
    for video in study_of(tmp_path, sheet, extra, videos="").videos.values():
        pixels = np.concatenate([frames.pixels for frames in read_frames(video, Decoding())])
        assert (pixels[:, 9, 9, 1] / 8).round().tolist() == [0, 2, 5, 7, 10, 12, 15, 17]
    late = study_of(tmp_path, sheet.replace("b,0,4", "b,0,9"), extra, videos="")
    assert "row 5, column C (end): the labels go on to 0:09, but b ends at 0:04" in errors(late)


def test_every_fault_is_listed_with_its_place(tmp_path):
    rows = ["a,x,5,Incision,", "a,6,5,Incision,", "a,5,6,Incison,", "a,5,6,Incision|Wound closure,"]
    rows += ["ab,0,1,Incision,", "a,1,3,Incision,"]
    message = errors(study_of(tmp_path, RANGES + "\n".join(rows)))
    for part in [
        "row 5, column B (start): 'x' is not a time", "row 6 ends before it starts",
        "row 7, column D (step): Unknown step label 'Incison'", "row 8 has several labels",
        "row 9, column A (video): the video 'ab'", "row 3 overlaps row 10",
    ]:  # fmt: skip
        assert part in message


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (None, "needs one sheet of labels"),
        ("video,time,step,tool\na,0,Incision,", "needs a column `frame`"),
        ("video,frame,step\na,0,Incision", "has no column 'tool'"),
        ('video,frame,step,tool\na,"1,000",Incision,', "is not a frame number"),
        ("video,start,end,step,tool\na,0,900000000,Incision,", "more than 5,000,000 frames"),
        ("video,frame,step,tool,split\na,0,Incision,,test\na,1,Incision,,train", "'train' here"),
    ],
)
def test_an_unusable_sheet_is_explained(tmp_path, sheet, message):
    assert message in errors(study_of(tmp_path, sheet))


def test_unusable_settings_are_refused(tmp_path):
    with pytest.raises(SurgError, match="give `labels"):
        study_of(tmp_path, RANGES, "[workflow.tasks.step]")
    with pytest.raises(SurgError, match="`trim` is for skill studies"):
        study_of(tmp_path, RANGES, "[video]\ntrim = [0, 2]\n" + TASKS)


def test_own_videos_are_split_by_surgery(tmp_path):
    def folds(parts):
        rows = [
            f"{v},0,Incision,forceps,Case {n // 2},{parts.get(v, '')}" for n, v in enumerate(names)
        ]
        sheet = "\n".join(["video,frame,step,tool,surgery,split", *rows])
        return workflow_folds(study_of(tmp_path, sheet, videos=names))[1:]

    names = "abcdefghij"
    (fold,), _ = folds({})
    assert [len(part) for part in (fold.train, fold.val, fold.test)] == [6, 2, 2]
    assert "".join(fold.test) in ("ab", "cd", "ef", "gh", "ij")
    assert folds({"c": "Test", "d": "test"})[0][0].test == ("c", "d")
    assert any(
        "case 1 is on both sides" in p.message and not p.notice for p in folds({"c": "test"})[1]
    )
