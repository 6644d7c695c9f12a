"""`surg trainees` on synthetic studies: from the sheet alone, and with a model."""

import base64
import csv
import json
import re
from datetime import datetime
from xml.etree import ElementTree

import openpyxl
import pytest
from support.auto import planted_study
from support.browser import browser, cut_off, opened  # noqa: F401
from support.sheets import touch_videos, write_sheet
from typer.testing import CliRunner

import surg
from surg.cli import app
from surg.commands.trainees import write_class_list
from surg.report.classlist.privacy import Others
from surg.report.classlist.tables import points

FORMULA = '=HYPERLINK("x")'
ROWS = [
    ["video", "trainee", "date", "finished", "rater", "Tissue", "Flow", "comment"],
    ["ann-late", "Ann Lee", "14/3/27", "", "Dr Quill", 5, 4, "Neater than JOSE's. <b>Good</b>"],
    ["ann-late", "Ann Lee", "14/3/27", "", "KL", 4, 4, "I agree with Quill"],
    ["annjose1", "Ann Lee", "7/3/27", "", "KL", 4, 3, ""],
    ["stop", "José", "1/3/27", "no", "KL", 5, 5, "Watch Ann"],
    ["j2", "José", "2/3/27", "", "KL", 2, "", ""],
    ["j3", "José", "3/3/27", "", "", "", "", ""],
    ["007", "007", "3/3/27", "", "KL", 1, 2, ""],
    ["f", FORMULA, "3/3/27", "", "KL", 2, 2, ""],
    ["w", "../王伟", "3/3/27", "", "KL", 3, 2, ""],
]


@pytest.fixture
def study(tmp_path):
    touch_videos(tmp_path, *{row[0] for row in ROWS[1:]}, "stray")
    write_sheet(tmp_path / "ratings.csv", ROWS)
    (tmp_path / "surg.toml").write_text("[standard]\ntotal = 7")
    return tmp_path


def by_name(result):
    return {entry["trainee"]: entry for entry in result.to_json()}


def test_the_sheet_alone_gives_a_class_list(study):
    result = CliRunner().invoke(app, ["trainees", "--json", "--study", str(study)])
    listed = {entry["trainee"]: entry for entry in json.loads(result.stdout)}
    records = {
        name: [(one["video"], one["source"], one["total"]) for one in entry["attempts"]]
        for name, entry in listed.items()
    }
    assert records["Ann Lee"] == [("annjose1", "rated", 7), ("ann-late", "rated", 8.5)]
    assert records["José"] == [("stop", "unfinished", None), ("j2", "rated", 4), ("j3", None, None)]
    assert [name for name in listed if listed[name]["standing"] == "ready"] == ["Ann Lee"]
    assert result.exit_code == 0 and "j3" in result.stderr and "stray" in result.stderr
    assert "Ann Lee ready 14 Mar 2027 7 8.5" in " ".join(str(surg.list_trainees(study)).split())


def test_the_pass_mark_is_optional_and_must_be_on_the_scale(study):
    (study / "surg.toml").write_text("")
    assert {entry["standing"] for entry in surg.list_trainees(study).to_json()} == {None}
    (study / "surg.toml").write_text("[standard]\ntotal = 18")
    with pytest.raises(surg.SurgError, match="runs from 2 to 10"):
        surg.list_trainees(study)


def test_the_workbook_holds_names_as_text_and_dates_as_dates(study):
    surg.list_trainees(study, table=study / "class.xlsx")
    book = openpyxl.load_workbook(study / "class.xlsx")
    names = {cell.value: cell.data_type for cell in book["Trainees"]["A"]}
    assert names[FORMULA] == names["007"] == "s"
    header, *rows = book["Attempts"].values
    late = next(dict(zip(header, row, strict=True)) for row in rows if "ann-late" in row)
    assert (late["Date"], late["Total"], late["Tissue"]) == (datetime(2027, 3, 14), 8.5, 4.5)


def test_only_what_surg_wrote_is_replaced(study):
    table, pages = study / "class.xlsx", study / "pages"
    for _ in range(2):
        surg.list_trainees(study, table=table, pages=pages)
    openpyxl.load_workbook(table).save(table)
    with pytest.raises(surg.SurgError, match="has been edited"):
        surg.list_trainees(study, table=table)
    (pages / "feedback-José.html").write_text("mine")
    with pytest.raises(surg.SurgError, match="did not write it"):
        surg.list_trainees(study, pages=pages)


def test_a_page_names_nobody_else(study):
    result = surg.list_trainees(study, pages=study / "pages")
    pages = {path.stem: path.read_text(encoding="utf-8") for path in (study / "pages").iterdir()}
    assert len(pages) == 5 and "feedback-王伟" in pages
    ann, jose = (
        re.sub(r"base64,[^\"]*|sha256-[^']*", "", pages[f"feedback-{name}"])
        for name in ("Ann-Lee", "José")
    )
    assert not re.search(r"(?i)jos[eé]|quill|\bKL\b|王伟", ann)
    assert "Neater than [name]" in ann and "&lt;b&gt;Good" in ann and "ann-late" in ann
    assert "from 7 (rated) to 8.5 (rated)" in ann
    assert not re.search(r"(?i)\bann|\blee\b", jose)
    assert "Not finished" in jose and "It was rated 8.5 of 10" in jose
    code = re.search(r"for example (\w+)", jose)[1]
    assert f"example {code} is ann-late (Ann Lee)" in str(result)


def test_a_trainee_whose_videos_are_missing_is_not_named_either(study):
    rows = [*ROWS, ["gone", "Zed", *[""] * 6], ["stray", "Ann Lee", "", "", "KL", 3, 3, "Ask Zed"]]
    write_sheet(study / "ratings.csv", rows)
    surg.list_trainees(study, pages=study)
    assert "Ask [name]" in (study / "feedback-Ann-Lee.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("comment", ["", "Thread broke"])
def test_a_give_up_counts_without_its_video(study, comment):
    give_up = ["not filmed", "Ann Lee", "10/3/27", "no", "", "", "", comment]
    write_sheet(study / "ratings.csv", [*ROWS, give_up])
    ann = by_name(surg.list_trainees(study))["Ann Lee"]
    assert [attempt["source"] for attempt in ann["attempts"]] == ["rated", "unfinished", "rated"]
    assert ann["standing"] == "not yet"
    write_sheet(study / "ratings.csv", [*ROWS, ["", *give_up[1:]]])
    with pytest.raises(surg.SurgError, match="the video is blank"):
        surg.list_trainees(study)


def test_the_curve_puts_a_total_at_the_pass_mark_on_its_line(study):
    surg.list_trainees(study, pages=study)
    page = (study / "feedback-Ann-Lee.html").read_text(encoding="utf-8")
    svg = ElementTree.fromstring(base64.b64decode(re.search(r"base64,([^\"]*)", page)[1]))
    first, second = (float(dot.get("cy")) for dot in svg.findall("{*}circle")[:2])
    line = svg.find("{*}path[@stroke-dasharray]").get("d")
    assert second < first == float(re.search(r" ([\d.]+)H", line)[1])


def test_a_page_fits_every_screen_and_paper(study, browser):  # noqa: F811
    surg.list_trainees(study, pages=study)
    with opened(browser, study / "feedback-Ann-Lee.html") as page:
        assert cut_off(page) == {}


def test_the_class_page_fits_and_sorts_dates_as_dates(study, browser):  # noqa: F811
    rows = [[cell.replace("14/3/27", "1/4/27") for cell in map(str, row)] for row in ROWS]
    write_sheet(study / "ratings.csv", [*rows, ["stray", "007", "20/2/27", "", "KL", 1, 1, ""]])
    with opened(browser, write_class_list(study).written[0]) as page:
        attempts = page.get_by_role("region", name="Attempts")
        attempts.get_by_role("button", name="Date").click()
        days = attempts.locator("td:nth-child(2)").all_inner_texts()
        assert (days[0], days[-1]) == ("20 Feb 2027", "1 Apr 2027")
        assert cut_off(page) == {}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("he is neater than He", "he is neater than [name]"),
        ("Ann beat ann Wu and T-1, with 3 knots", "Ann beat ann [name] and [name], with 3 knots"),
        (
            "Like Ben Kovács and Kova\u0301cs, or Bens hens",
            "Like [name] and [name], or [name] hens",
        ),
        ("比王伟好, 김민수보다", "比[name]好, [name]보다"),
    ],
)
def test_names_in_comments(text, shown):
    others = Others(["Ann Lee", "Ann Wu", "He", "T01", "3", "Ben Kovács", "王伟", "김민수"])
    assert others.hide(text, "Ann Lee") == shown


def test_a_later_rating_is_set_beside_what_was_predicted_before_it(tmp_path):
    sheet = planted_study(tmp_path, "quick", trainees=6) / "ratings.csv"
    rated = list(csv.reader(sheet.read_text().splitlines()))

    def leave_blank(*videos):
        write_sheet(sheet, [row[:2] + [""] * 3 if row[0] in videos else row for row in rated])

    def attempts():
        listed = surg.list_trainees(tmp_path).to_json()
        return {attempt["video"]: attempt for entry in listed for attempt in entry["attempts"]}

    leave_blank("v002", "v005")
    surg.train_heads(tmp_path, heads=["auto"], folds=[1])
    before = attempts()
    assert before["v002"]["source"] == "predicted"
    assert before["v002"]["low"] < before["v002"]["total"] < before["v002"]["high"]
    shortlist = surg.list_trainees(tmp_path).text().partition("Rate next:")[2]
    (listed, *_) = (
        one for one in before.values() if one["rate_next"] and one["source"] == "predicted"
    )
    assert listed["video"] in shortlist and f" {points(listed['total'])} " not in shortlist

    leave_blank("v005")
    assert attempts()["v005"]["total"] == before["v005"]["total"]  # the model is out of date
    assert "do not rely on them" in " ".join(str(surg.list_trainees(tmp_path)).split())
    surg.train_heads(tmp_path, heads=["auto"], folds=[1])
    after = attempts()
    assert after["v002"]["total"] == pytest.approx(sum(map(float, rated[3][2:])))
    assert after["v002"]["predicted_before"]["total"] == before["v002"]["total"]
    assert [video for video in after if after[video]["predicted_before"]] == ["v002"]
    assert "Of 1 prediction since rated" in " ".join(str(surg.list_trainees(tmp_path)).split())
