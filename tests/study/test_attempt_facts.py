import random
from datetime import date, datetime, timedelta

import numpy as np
import pytest
from support.caches import STILL, fill_cache
from support.sheets import messages, touch_videos, write_sheet

from surg.study import open_study
from surg.study.dates import readings, settle_order
from surg.workspace import load_study, study_problems


@pytest.fixture
def read(tmp_path):
    touch_videos(tmp_path, "a", "b", "c")

    def read(name="ratings.csv", settings="", **columns):
        columns = {"video": "abc", "trainee": ["Ann"] * 3, "x": [1, 2, 3]} | columns
        write_sheet(tmp_path / name, [list(columns), *zip(*columns.values(), strict=True)])
        (tmp_path / "surg.toml").write_text(settings, encoding="utf-8")
        return open_study(tmp_path)

    return read


@pytest.mark.parametrize(
    "typed",
    [
        ["2027-03-14", "2027/3/4", "20270403"],
        ["14/03/2027", "04/03/2027", "03/04/2027"],
        ["3/14/27", "3/4/27", "4/3/27"],
        ["14.3.2027", "4. 3. 2027", "03.04.2027 09:30"],
        ["14-Mar-27", "4th March 2027", "Saturday, April 3, 2027"],
        ["46460", "2027-03-04T08:00:00Z", "3 apr 2027"],
    ],
)
def test_dates_as_people_type_them(read, typed):
    study = read(date=typed)
    assert study.problems == ()
    days = [day.date() for day in study.ratings.dates.values()]
    assert days == [date(2027, 3, 14), date(2027, 3, 4), date(2027, 4, 3)]
    assert study.ratings.histories == {"Ann": ("b", "a", "c")}


def test_the_order_of_day_and_month_is_never_guessed(read):
    typed = ["01/02/2027", "02/01/2027", "03/03/2027"]
    [error] = messages(read(date=typed))
    assert "column D (date): '01/02/2027' could be 1 Feb 2027 or 2 Jan 2027" in error
    assert "`date_order`" in error
    for order, first in [("dmy", "b"), ("mdy", "a")]:
        study = read(date=typed, settings=f'[ratings]\ndate_order = "{order}"')
        assert study.ratings.histories["Ann"][0] == first
    assert "different orders" in messages(read(date=["13/1/27", "1/13/27", ""]))[0]
    assert "year first" in messages(read(date=["27-03-14", "27-03-15", ""]))[0]


def test_a_column_is_read_rightly_or_refused():
    draw = random.Random(0)
    settled = 0
    for _ in range(100):
        form = draw.choice(["%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%y-%m-%d", "%m-%d-%Y"])
        days = [datetime(2026, 1, 1) + timedelta(draw.randrange(700)) for _ in range(2)]
        cells = [day.strftime(form) for day in days]
        try:
            order = settle_order(cells)
        except Exception as error:
            assert "could be" in str(error)
            continue
        assert [readings(cell)[order] for cell in cells] == days
        settled += 1
    assert settled > 50


def test_dates_that_excel_converted_only_in_part_are_refused(read):
    typed = [date(2027, 4, 3), "13/03/2027", ""]
    assert "may have swapped day and month" in messages(read("ratings.xlsx", date=typed))[0]
    assert messages(read("ratings.xlsx", date=[*typed[:2], date(2027, 3, 20)])) == []


@pytest.mark.parametrize("cell", ["4 March", "March 2027", "3/4", "31/02/2027", "week 3", "030427"])
def test_what_is_no_whole_date_is_named(read, cell):
    [error] = messages(read(date=["2027-01-01", cell, "n/a"]))
    assert f"row 3, column D (date): '{cell}' is not a date with its year" in error


@pytest.mark.parametrize(
    ("columns", "order"),
    [
        ({}, "abc"),
        ({"attempt": [3, 1, 2]}, "bca"),
        ({"attempt": [1, 2, 1], "date": ["2027-02-01", "2027-01-01", "2027-01-01"]}, "cba"),
        ({"attempt": [3, 1, 2], "date": ["", "2027-01-01", ""]}, "bca"),
        ({"date": ["2027-02-01", "", "2027-01-01"]}, "cab"),
    ],
)
def test_the_order_of_attempts(read, columns, order):
    assert read(**columns).ratings.histories == {"Ann": tuple(order)}


def test_a_give_up_stays_in_the_record_and_out_of_training(read):
    study = read(finished=["Yes", "NO", ""], x=[3, 1, ""])
    ratings = study.ratings
    assert (list(ratings.targets), ratings.unfinished, ratings.unrated) == (["a"], {"b"}, ("c",))
    assert [row.scores for row in ratings.unfinished_rows] == [(1,)]
    assert ratings.histories == {"Ann": ("a", "b", "c")}
    assert ratings.fingerprint == read(x=[3, "", ""]).ratings.fingerprint
    assert "'x' is not yes or no" in messages(read(finished=["x", "", ""]))[0]


def test_start_and_end(read):
    study = read(start=[4, "", ""], end=["1:05", "30 s", ""])
    assert study.ratings.spans == {"a": (4, 65), "b": (None, 30)}
    assert "ends at 3 s, and starts at 4 s" in messages(read(start=[4, 1, 1], end=[3, 9, 9]))[0]
    assert "took for hours" in messages(read(end=["01:05:00", "00:30:00", ""]))[0]


def test_a_time_is_never_taken_for_a_score(read):
    ratings = read(**{"Start (mm:ss)": ["0:04", "", ""], "End time": [3, 4, 4]}).ratings
    assert (ratings.dimensions, ratings.spans) == (("x",), {"a": (4, None)})


@pytest.mark.parametrize(
    ("start", "end", "fault"),
    [(20, 101, ""), ("9:30", "", "a start at 570 s"), (0.2, 1.35, "an end at 1.35 s")],
)
def test_start_and_end_must_fit_the_video(tmp_path, start, end, fault):
    fill_cache(tmp_path, {"a": np.ones((2, 2))}, durations={"a": 100}, motion={"a": STILL})
    write_sheet(tmp_path / "ratings.csv", [["video", "start", "end", "x"], ["a", start, end, 3]])
    errors = [str(one) for one in study_problems(*load_study(tmp_path)) if not one.notice]
    assert [fault in error for error in errors] == [True] * bool(fault)


def test_endless_minutes_are_no_date():
    assert readings("14/3/27 1:" + "9" * 40) == {}
