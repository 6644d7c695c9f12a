import csv
import random
import subprocess
import sys
import zipfile

import openpyxl
import pytest
from support.sheets import write_sheet

from surg.errors import SurgError
from surg.study import sheets, workbooks
from surg.study.sheets import read_sheet, to_number
from surg.study.tables import write_csv

COMMENTS = ["", "good, but slow", "it's ok; fine", 'said "no"', "two\nlines", "'ok', a, b"]
WESTERN = ["Müller", "Muñoz", "très bien", "Søren", "São João", "à côté", "± 2°", "“fine”"]


def test_any_dialect_and_encoding_gives_the_cells_that_were_written(tmp_path):
    draw = random.Random(0)
    for _ in range(150):
        delimiter = draw.choice(",;\t")
        encoding = draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
        texts = COMMENTS + WESTERN + (["好", "хорошо", "👍"] if encoding != "cp1252" else [])
        scores = draw.choices(["flow", "Time, motion", "Tissue (1-5)"], k=draw.choice([1, 2, 6]))
        header = ["video", *scores, "comment"]
        rows = [
            [f"v{n}", *draw.choices(["3", "", "2,5", "4.5"], k=len(scores)), draw.choice(texts)]
            for n in range(draw.choice([2, 5, 20]))
        ]
        title = draw.choice([[], [["Ratings, spring"], []], [["Video", "knots"]]])
        path = write_sheet(
            tmp_path / "a.csv", [*title, header, *rows], delimiter=delimiter, encoding=encoding
        )
        sheet = read_sheet(path, ["video"])
        assert (sheet.header, [row.cells for row in sheet.rows]) == (header, rows)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_places_are_those_that_a_spreadsheet_shows(tmp_path, name):
    rows = [[], ["", "Title"], ["", "video", "note"], ["", "a", "two\nlines"], [" "], ["", "b", 7]]
    sheet = read_sheet(write_sheet(tmp_path / name, rows), ["video"])
    assert sheet.rows == [(4, ["", "a", "two\nlines"]), (6, ["", "b", "7"])]
    assert sheet.place(sheet.rows[1], 2).endswith("row 6, column C (note)")


def test_an_encoding_can_be_named(tmp_path):
    path = write_sheet(tmp_path / "a.csv", [["video", "x"], ["Łukasz", "1"]], encoding="cp1250")
    assert read_sheet(path, ["video"], encoding="cp1250").rows[0].cells[0] == "Łukasz"


def test_an_unquoted_separator_is_named_and_shifts_no_score(tmp_path):
    (path := tmp_path / "a.csv").write_text("video,x,y\na,3,4\nb,3,5,4\nc,1,2,\n")
    sheet = read_sheet(path, ["video"])
    assert [row.number for row in sheet.rows] == [2, 4]
    assert "row 3 has more cells than the header" in sheet.problems[0].message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b'video,x\na,"open\nb,2\n', "quotation mark"),
        ("a.csv", b"video,x\na,\0\0\0", "damaged"),
        ("a.csv", b"", "no header row"),
        ("a.xlsx", b"video,x\n", "not a readable workbook"),
        ("a.ods", b"PK", "not a readable workbook"),
        ("a.numbers", b"PK", "Save it as .xlsx"),
    ],
)
def test_unreadable_files_are_named_with_their_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SurgError, match=f"{name}.*{cause}"):
        read_sheet(tmp_path / name, ["video"])


def test_a_damaged_workbook_never_raises_anything_else(tmp_path):
    path = write_sheet(tmp_path / "a.xlsx", [["video", "x"], ["a", 1]])
    whole, draw = path.read_bytes(), random.Random(0)
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[draw.randrange(len(whole))] ^= 1 << draw.randrange(8)
        path.write_bytes(damaged)
        try:
            assert read_sheet(path, ["video"]).rows == [(2, ["a", "1"])]
        except SurgError as error:
            assert "a.xlsx" in str(error)


@pytest.mark.parametrize(
    ("cell", "number"),
    [("3", 3), ("3,5", 3.5), (".5", 0.5), ("\u22121", -1), ("\uff12\uff0e\uff15", 2.5)]
    + [(cell, None) for cell in ("", "3-4", "nan", "inf", "1_0", "1,2,3", "3 4")],
)
def test_numbers(cell, number):
    assert to_number(cell) == number


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    texts = ["=1+1", "+a", "-a", "@a", 'é, "b"', "'tis"]
    write_csv(path := tmp_path / "a.csv", ["video", "=x"], [[text, -1.5] for text in texts])
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    assert header[1] == "'=x"
    assert all(text[0] not in "=+-@" and number == "-1.5" for text, number in rows)
    assert [row.cells[0] for row in read_sheet(path, ["video"]).rows] == texts


def test_undefined_values_are_written_blank(tmp_path):
    write_csv(tmp_path / "a.csv", ["a", "b", "c"], [[None, float("nan"), 0]])
    assert (tmp_path / "a.csv").read_text("utf-8-sig") == "a,b,c\n,,0\n"


def test_too_many_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_CELLS", 20)
    path = write_sheet(tmp_path / "a.csv", [["video", "x"], *[["a", 1]] * 10])
    with pytest.raises(SurgError, match="more than 20 cells"):
        read_sheet(path, ["video"])


def test_too_many_columns(tmp_path):
    with pytest.raises(SurgError, match="more than 1,000 columns"):
        read_sheet(write_sheet(tmp_path / "a.csv", [["video", *range(1000)]]), ["video"])


@pytest.mark.skipif(sys.platform != "linux", reason="the caps need setrlimit")
def test_oversized_sheets_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    with (tmp_path / "long.csv").open("wb") as file:
        file.truncate(2**32)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "video", "stray"
    book.save(tmp_path / "far.xlsx")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED, True, 1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(workbooks.MAX_UNPACKED_BYTES + 1))
    script = """
import pathlib, resource, sys
from surg.study.sheets import SurgError, read_sheet
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        read_sheet(path, ["video"])
    except SurgError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert printed.count("is too large") == 3


def test_one_column_is_found_or_the_rivals_are_named(tmp_path):
    rows = [["video", "Start Time", "model", "Model"], ["a", 1, 2, 3]]
    sheet = read_sheet(write_sheet(tmp_path / "a.csv", rows), ["video"])
    assert (sheet.column("begin", "start_time"), sheet.column("end")) == (1, None)
    assert sheet.column("Model", prefer_exact=True) == 3
    with pytest.raises(SurgError, match=r"C \(model\) and D \(Model\) mean the same"):
        sheet.column("model")
    with pytest.raises(SurgError, match=r"column named 'end'.*are: video, Start Time"):
        sheet.required_column("end")
