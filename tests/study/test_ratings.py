import datetime
import math

import pytest
from support.sheets import messages, touch_videos, write_sheet

from surg.study import open_study

HEADER = ["video", "trainee", "rater", "Tissue", "Time and Motion", "comment"]
ROWS = [
    ["007", "José", "NA", 3, 2.5, "Good, but slow"],
    ["007", "José", "Bo", 4, 3, ""],
    ["clip b", "Ann", "NA", 1, "", "très bien"],
    ["clip b", "Ann", "Bo", 2, 5, "=1+1"],
]
TARGETS = {"007": [3.5, 2.75], "clip b": [1.5, 5.0]}


@pytest.fixture
def read(tmp_path):
    touch_videos(tmp_path, "007", "clip b")

    def read(rows, name="ratings.csv", settings="", **how):
        write_sheet(tmp_path / name, rows, **how)
        (tmp_path / "surg.toml").write_text(f"[ratings]\n{settings}", encoding="utf-8")
        return open_study(tmp_path)

    return read


def targets(study):
    return {video: scores.tolist() for video, scores in study.ratings.targets.items()}


def assert_clean(study):
    assert messages(study) == []
    assert targets(study) == TARGETS
    assert {row.rater for row in study.ratings.rows} == {"NA", "Bo"}
    assert study.ratings.trainees == {"007": "José", "clip b": "Ann"}
    assert study.ratings.comments == {"007": ["Good, but slow"], "clip b": ["=1+1", "très bien"]}


def with_cells(**cells):
    """The clean sheet with other values in the named cells, as B2="x"."""
    rows = [list(row) for row in [HEADER, *ROWS]]
    for cell, value in cells.items():
        rows[int(cell[1]) - 1][ord(cell[0]) - ord("A")] = value
    return rows


def with_column(heading, values):
    return [[*row, cell] for row, cell in zip([HEADER, *ROWS], [heading, *values], strict=True)]


def test_a_clean_sheet_needs_no_settings_and_has_no_notice(read):
    study = read([HEADER, *ROWS])
    assert_clean(study)
    assert study.ratings.dimensions == ("Tissue", "Time and Motion")
    assert study.problems == ()


@pytest.mark.parametrize(
    ("name", "delimiter", "encoding"),
    [
        ("ratings.csv", ";", "cp1252"),
        ("ratings.csv", ";", "utf-8-sig"),
        ("Ratings.TSV", "\t", "utf-16"),
        ("ratings.txt", "\t", "utf-16"),
    ],
)
def test_excels_dialects(read, name, delimiter, encoding):
    assert_clean(read(with_cells(E2="2,5"), name, delimiter=delimiter, encoding=encoding))


TYPED = {
    "title": [["Video ratings, spring"], [], HEADER, *ROWS],
    "empty rows": [HEADER, ROWS[0], [""] * 6, [" ", "\xa0"], *ROWS[1:], [""] * 6],
    "empty columns": [["", *row[:3], "", *row[3:], ""] for row in [HEADER, *ROWS]],
    "spaces and case": with_cells(A1=" Video ID", B3="JOSÉ ", A5="Clip  B", C4="na", D2=" 3\xa0"),
    "extensions": with_cells(A2="007.mp4", A4="clip b.MP4", A5="videos\\clip b.mp4"),
    "blank as text": with_cells(E4="n/a"),
    "merged ids saved as CSV": with_cells(A3="", B3="", A5="", B5=""),
    "repeated header": [HEADER, *ROWS[:2], HEADER, *ROWS[2:]],
    "footer": [HEADER, *ROWS, ["Mean", "", "", 2.5, 3.5], [], ["Typed up by the office"]],
    "footer without id": [HEADER, *ROWS, ["", "", "Total:", 10, 10.5]],
    "date": with_column("When", [datetime.date(2024, 3, 4)] * 4),
    "group": with_column("Group", [1, 1, 2, 2]),
    "year": with_column("PGY", [3, 3, 4, 4]),
    "total": with_column("Total score", [5.5, 7, 1, 7]),
    "total by another name": with_column("GRS", [5.5, 7, 1, 7]),
    "mean": with_column("Average", [2.75, 3.5, 1, 3.5]),
    "seconds": with_column("Time", [61, 61, 95, 95]),
    "yes or no": with_column("Knot held", [1, 1, 0, 1]),
    "row numbers": with_column("", [0, 1, 2, 3]),
    "text": with_column("Hand", ["left", "left", "right", "right"]),
}


@pytest.mark.parametrize("name", ["ratings.csv", "ratings.xlsx"])
@pytest.mark.parametrize("kind", TYPED)
def test_sheets_as_people_type_them(read, kind, name):
    rows = TYPED[kind]
    if name.endswith("xlsx"):  # or the writer would store a formula
        rows = [["'=1+1" if cell == "=1+1" else cell for cell in row] for row in rows]
    assert_clean(read(rows, name))


def test_merged_cells_and_a_header_of_two_rows(read):
    rows = [["video", "trainee", "rater", "OSATS"], ["", "", "", "Tissue", "Flow"]]
    rows += [row[:5] for row in ROWS]
    merged = ["A1:A2", "B1:B2", "C1:C2", "D1:E1", "A3:A4", "A5:A6", "B3:B6"]
    study = read(rows, "ratings.xlsx", merge=merged)
    assert (study.problems, targets(study)) == ((), TARGETS)
    assert study.ratings.dimensions == ("Tissue", "Flow")
    assert study.ratings.trainees == {"007": "José", "clip b": "José"}


def test_a_forgotten_id_is_not_taken_for_a_merged_one(read):
    [error] = messages(read(with_cells(A4="")))
    assert "row 4, column A (video): the video is blank" in error


@pytest.mark.parametrize("typed", [7, "7.0"])
def test_lost_zeros_match_if_one_video_fits_and_that_is_said(read, tmp_path, typed):
    study = read(with_cells(A2=typed, A3=typed))
    assert_clean(study)
    assert f"'{typed}' as 007" in messages(study, notice=True)[0]
    touch_videos(tmp_path, "07")
    assert "could be 007, 07" in messages(open_study(tmp_path))[0]


def test_a_blank_score_is_masked(read):
    tissue, motion = targets(read(with_cells(E5="-")))["clip b"]
    assert tissue == 1.5 and math.isnan(motion)


def test_every_fault_is_listed_at_once_with_its_place(read):
    rows = with_cells(D2="3-4", E3=6, D4=datetime.date(2024, 3, 4), B5="Cy", F5="x" * 10_001)
    rows += [["007", "José", "bo", 1, 1], ["clip c", "Ann", "Bo", 2, 2], ["", "", "Bo", 1, 1]]
    errors = messages(read(rows, "ratings.xlsx"))
    expected = [
        "row 2, column D (Tissue): '3-4' is not a score",
        "row 3, column E (Time and Motion): 6 is off the scale, 1 to 5",
        "row 4, column D (Tissue): '2024-03-04' is a date",
        "row 5, column B (trainee): clip b has the trainee 'Cy' here and 'Ann'",
        "row 5, column F (comment): the comment has more than 10,000 characters",
        "row 6, column A (video): 007 is rated twice by Bo",
        "row 7, column A (video): the video 'clip c' is neither on disk nor cached. "
        "The nearest name is 'clip b'",
        "row 8, column A (video): the video is blank",
    ]
    assert len(errors) == len(expected)
    for error, text in zip(errors, expected, strict=True):
        assert f"ratings.xlsx, sheet 'Sheet', {text}" in error


def test_two_rows_for_a_video_need_raters(read):
    [error] = messages(read([["video", "x"], ["007", 1], ["007", 2]]))
    assert "rated twice" in error and "rater column" in error


def test_a_blank_trainee_is_an_error_unless_the_column_is_ignored(read):
    rows = with_cells(B4="", B5="")
    assert "the trainee of clip b is blank" in messages(read(rows))[0]
    study = read(rows, settings='ignore = ["trainee"]')
    assert (messages(study), study.ratings.trainees) == ([], {})


@pytest.mark.parametrize(
    ("one", "other", "people"),
    [
        ("José", "jose", 1),
        ("T01", "t-1", 1),
        ("Al", "\uff21\uff4c", 1),
        ("007", "7", 1),
        ("T1", "T10", 2),
        ("1-11", "11-1", 2),
    ],
)
def test_one_trainee_typed_in_two_ways(read, one, other, people):
    study = read([["video", "Student", "x"], ["007", one, 1], ["clip b", other, 2]])
    assert len(set(study.ratings.trainees.values())) == people


def test_an_ambiguous_column_names_the_settings_that_settle_it(read):
    rows = with_column("Errors", [0, 7, 9, 2])
    [error] = messages(read(rows))
    assert "column G (Errors) may hold scores" in error and "`scores` or in `ignore`" in error
    assert_clean(read(rows, settings='ignore = ["errors"]'))
    assert_clean(read(rows, settings='scores = ["tissue", "time_and_motion"]'))
    assert targets(read(rows, settings="scale = [0, 10]"))["007"] == [3.5, 2.75, 3.5]
    assert "column named 'Flow'" in messages(read(rows, settings='scores = ["Flow"]'))[0]


def test_columns_that_are_left_out_are_named_and_can_be_taken(read):
    rows = with_column("Group", [1, 1, 2, 2])
    assert "G (Group)" in messages(read(rows), notice=True)[0]
    assert targets(read(rows, settings='scores = ["Group"]')) == {"007": [1], "clip b": [2]}


def test_another_scale_is_never_read_in_silence(read):
    assert "`scale`" in messages(read([["video", "x"], ["007", 70], ["clip b", 85]]))[0]


def test_a_sheet_of_means(read):
    study = read([["video", "flow (mean)", "knot (mean)", "sum"], ["007", 3.5, 4, 7.5]])
    assert targets(study) == {"007": [3.5, 4]}


def test_two_score_columns_with_one_heading(read):
    assert "mean the same" in messages(read(with_column("tissue", [1, 2, 2, 4])))[0]


def test_headings_in_another_language(read):
    rows = with_cells(A1="Aufnahme", B1="Person", C1="Prüfer", F1="Kommentar")
    assert "`video` under [ratings]" in messages(read(rows))[0]
    named = 'video = "Aufnahme"\ntrainee = "Person"\nrater = "Prüfer"\ncomment = "Kommentar"'
    assert_clean(read(rows, settings=named))


def test_attempts_and_parts(read):
    rows = [["video", "attempt", "split", "x"], ["007", "1st", "Training", 1]]
    ratings = read([*rows, ["clip b", "2.0", "VAL", 2]]).ratings
    assert ratings.attempts == {"007": 1, "clip b": 2}
    assert ratings.parts == {"007": "train", "clip b": "val"}
    errors = messages(read([*rows, ["clip b", "1.5", "tset", 2]]))
    assert "not a whole number" in errors[0] and "not train, val or test" in errors[1]


def test_a_worksheet_for_each_rater(read):
    sheets = {
        "Al": [["video", "x", "y"], ["007", 1, 2]],
        "Bo": [["video", "y", "x"], ["007", 5, 3]],
    }
    notes = [["video", "camera"], ["007", "left"]]
    assert targets(read(notes, "ratings.xlsx", Al=sheets["Al"])) == {"007": [1, 2]}
    assert 'worksheets = ["Al", "Bo"]' in messages(read(notes, "ratings.xlsx", **sheets))[0]
    study = read(notes, "ratings.xlsx", 'worksheets = ["Al", "Bo"]', **sheets)
    assert targets(study) == {"007": [2, 3.5]}
    assert [row.rater for row in study.ratings.rows] == ["Al", "Bo"]


def test_two_filled_sheets_are_ambiguous_but_a_blank_one_is_no_rival(read):
    read([["video", "x"], ["007", ""]])
    assert targets(read([["video", "x"], ["007", 2]], "ratings.xlsx")) == {"007": [2]}
    assert "several rating sheets" in messages(read([HEADER, *ROWS]))[0]
    assert_clean(read([HEADER, *ROWS], settings='file = "ratings.csv"'))


@pytest.mark.parametrize("name", ["OSATS.xlsx", "OSATS.csv"])
def test_aixsuture(read, name):
    items = ["RESPECT", "MOTION", "INSTRUMENT", "SUTURE", "FLOW", "KNOWLEDGE", "PERFORMANCE"]
    scores = [f"OSATS_{item}" for item in [*items, "FINAL_QUALITY"]]
    facts = ["STUDENT", "GROUP", "TIME", "SUTURES", "INVESTIGATOR", "VIDEO"]
    rows = [
        ["XYZ123", "TUTOR-LED", time, "4,5", rater, video, *[score] * 8, 8 * score]
        for video, time in [("007", "PRE"), ("clip b", "POST")]
        for rater, score in zip("ABC", (1, 2, 3) if time == "PRE" else (4, 4, 4), strict=True)
    ]
    study = read([[*facts, *scores, "GLOBA_RATING_SCORE"], *rows], name, delimiter=";")
    assert (messages(study), study.ratings.dimensions) == ([], tuple(scores))
    assert targets(study) == {"007": [2] * 8, "clip b": [4] * 8}
    assert study.ratings.trainees == {"007": "XYZ123", "clip b": "XYZ123"}
    assert study.ratings.attempts == {"007": 1, "clip b": 2}


def test_a_row_that_is_yet_to_be_rated_leaves_models_current(read, tmp_path):
    before = read([HEADER, *ROWS]).ratings.fingerprint
    touch_videos(tmp_path, "next")
    assert read([HEADER, *ROWS, ["next", "Cy", "", "", "", ""]]).ratings.fingerprint == before
