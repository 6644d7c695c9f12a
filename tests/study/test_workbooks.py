"""Workbooks other than .xlsx."""

import pytest
from support.sheets import messages, ods_cell, touch_videos, write_ods, write_sheet, write_xls

from surg.errors import SurgError
from surg.study import open_study
from surg.study.sheets import read_sheet

ROWS = [["video", "trainee", "Flow"], ["007", "Zoë", 3.5], ["b", "", 2]]


def as_ods(path):
    first = [ods_cell("007"), ods_cell("Zoë", 'table:number-rows-spanned="2"'), ods_cell(3.5)]
    second = [ods_cell("b"), "<table:covered-table-cell/>", ods_cell(2)]
    return write_ods(path, map(ods_cell, ROWS[0]), first, second)


def as_xls(path):
    return write_xls(path, ROWS, merge=[(1, 2, 1, 1)])


@pytest.mark.parametrize(
    ("name", "write"), [("ratings.ods", as_ods), ("ratings.XLS", as_xls), ("ratings.xlsx", as_xls)]
)
def test_a_workbook_is_read_with_its_merged_cells_beside_a_blank_sheet(tmp_path, name, write):
    touch_videos(tmp_path, "007", "b")
    write_sheet(tmp_path / "ratings.csv", [["video", "Flow"], ["007", ""], ["b", ""]])
    write(tmp_path / name)
    ratings = open_study(tmp_path).ratings
    assert {video: list(scores) for video, scores in ratings.targets.items()} == {
        "007": [3.5],
        "b": [2],
    }
    assert ratings.trainees == {"007": "Zoë", "b": "Zoë"}


def test_a_converted_sheet_wins_over_its_original_and_says_so(tmp_path):
    touch_videos(tmp_path, "007", "b")
    as_xls(tmp_path / "ratings.xls")
    write_sheet(tmp_path / "ratings.xlsx", [["video", "Flow"], ["007", 1], ["b", 1]])
    study = open_study(tmp_path)
    assert study.ratings.targets["007"] == [1]
    assert any(
        "Not read" in notice and "ratings.xls." in notice for notice in messages(study, True)
    )


def test_a_cell_that_is_repeated_without_end_is_refused_before_it_is_read(tmp_path):
    row = [ods_cell("video", 'table:number-columns-repeated="16000"')]
    with pytest.raises(SurgError, match="too large"):
        read_sheet(write_ods(tmp_path / "a.ods", *[row] * 400), ["video"])


@pytest.mark.parametrize(
    ("record", "spoiled"),
    [
        (b"\xfc\x00", b"\xfc\x00\x0b\x00"),  # the table of strings ends within its first one
        (
            b"\xfd\x00\x0a\x00\x02\x00\x00\x00",
            b"\xfd\x00\x0a\x00\xff\xff\xff\x0f",
        ),  # a far-off cell
    ],
)
def test_an_xls_file_that_breaks_the_reader_gets_a_message(tmp_path, capfd, record, spoiled):
    whole = as_xls(path := tmp_path / "a.xls").read_bytes()
    at = whole.index(record)
    path.write_bytes(whole[:at] + spoiled + whole[at + len(spoiled) :])
    with pytest.raises(SurgError, match=r"a\.xls is (not a readable workbook|too large)"):
        read_sheet(path, ["video"])
    assert not capfd.readouterr().err
