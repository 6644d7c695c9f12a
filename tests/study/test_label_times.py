"""The times of a label sheet as people type them, held against synthetic videos' lengths."""

import random
import shutil
from datetime import time, timedelta

import pytest
from support.sheets import messages, touch_videos, write_sheet
from support.studies import extract
from support.videos import write_video

import surg
from surg.errors import SurgError
from surg.study.times import Notation, clock_time

STEP = '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["cut", "sew"]\n'


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """It lasts 250 s."""
    return write_video(tmp_path_factory.mktemp("film") / "a.mp4", count=250, fps=1)


def labelled(folder, times, heading="{}", *, film=None, suffix=".csv", settings=""):
    """Video a shows `cut`, then `sew`, with a border at each of three `times`."""
    touch_videos(folder, "a")
    if film:
        shutil.copy(film, folder / "videos/a.mp4")
    (folder / "surg.toml").write_text(f"[workflow]\n{settings}\n{STEP}")
    header = ["video", heading.format("Start"), heading.format("End"), "step"]
    rows = [["a", *times[:2], "cut"], ["a", *times[1:], "sew"]]
    write_sheet(folder / f"labels{suffix}", [header, *rows])
    return folder


def counts(folder):
    study = surg.open_study(folder)
    assert messages(study) == []
    return study.labels.videos["a"].positives.sum(axis=0).tolist()


def about_labels(folder, notice=False):
    """A study of one video is too small to split, which is not the subject here."""
    found = messages(surg.check_study(folder), notice)
    return [message for message in found if "No video is left" not in message]


@pytest.mark.parametrize(
    ("heading", "times"),
    [
        ("{} (mm:ss)", ["0:00", "1:30", "4:05"]),
        ("{} [m:s]", ["0", "01:30", "0:04:05"]),
        ("{} (mm.ss)", ["0.00", "1.30", "4.05"]),
        ("{} time (min:sec)", ["0", "1,3", "4,05"]),
        ("{} (mm:ss)", ["00:00:00", "01:30:00", "04:05:00"]),
        ("{}_time_ms", ["0", "90,000", "244,500"]),
        ("{} (min)", ["0", "1.5", "4.08"]),
        ("Time {} in seconds", ["0", "90", "245"]),
        ("{} (hh:mm:ss.ms)", ["00:00:00.000", "00:01:30.000", "00:04:05.000"]),
        ("{}", ["0", "0.001041667", "0.002835648"]),
        ("{}", ["12:00:00 AM", "12:01:30 AM", "12:04:05 AM"]),
        ("{}", ["0 s", "1m30s", "4 min 5 sec"]),
    ],
)
def test_ways_to_write_the_same_times(tmp_path, heading, times):
    assert counts(labelled(tmp_path, times, heading)) == [90, 155]


@pytest.mark.parametrize(
    ("heading", "times", "expected"),
    [
        ("{}", [0, 90 / 86400, 245 / 86400], [90, 155]),
        ("{} (mm:ss)", [0, 90 / 1440, 245 / 1440], [90, 155]),
        ("{} (mm:ss)", [time(0), time(1, 30), timedelta(hours=25, minutes=10)], [90, 1420]),
        ("{} (mm:ss)", [time(0), time(0, 2), time(0, 5)], [120, 180]),
        ("{} (mm:ss)", [0, 1.3, 4], [90, 150]),
        ("{} (h:mm)", ["0:00", "0:02", time(1, 30)], [120, 5280]),
    ],
)
def test_excels_cells(tmp_path, heading, times, expected):
    assert counts(labelled(tmp_path, times, heading, suffix=".xlsx")) == expected


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["0.0", "950.5", "1,200"], [951, 249]),
        (["0,000", "1,200", "3,000"], [2, 1]),
        (["0", "950,5", "1.200"], [951, 249]),
        (["0", "1,200", "1,300.5"], [1200, 101]),
        (["0", "1 200", "1'300"], [1200, 100]),
        (["0", "12.345", "45.678"], [13, 33]),
    ],
)
def test_the_other_numbers_say_what_a_separator_means(tmp_path, times, expected):
    assert counts(labelled(tmp_path, times)) == expected


@pytest.mark.parametrize(
    ("heading", "times", "message"),
    [
        ("{}", ["0", "1", "1,200"], "row 3, column C (End): '1,200' may be 1200 or 1.2"),
        ("{} (mm:ss)", ["0:00", "90", "4:05"], "'90' is not a time. Write it as mm:ss"),
        ("{} (mm:ss)", ["0", "1.75", "4.05"], "'1.75' is not a time"),
        ("{} (ticks)", ["0", "1", "2"], "Its columns are: video, Start (ticks)"),
    ],
)
def test_a_time_that_is_unclear_is_refused(tmp_path, heading, times, message):
    assert message in messages(surg.open_study(labelled(tmp_path, times, heading)))[0]


def test_any_time_survives_being_written_in_any_notation():
    draw = random.Random(0)
    for _ in range(200):
        times = [draw.randrange(1, 20_000) for _ in range(6)]
        written = [
            ("", [clock_time(t) for t in times]),
            ("", [f"{t / 86400:.9f}" for t in times]),
            ("s", [f"{t:,.1f}" for t in times]),
            ("ms", [str(1000 * t) for t in times]),
            ("mm:ss", [f"{t // 60}.{t % 60:02}" for t in times]),
        ]
        for unit, cells in written:
            assert list(map(Notation.of(unit, cells).seconds, cells)) == pytest.approx(times)


@pytest.mark.parametrize(
    ("times", "readings"),
    [
        (["0.00", "1.30", "4.05"], "'4.05' may be 4.05 seconds or 4:05 in minutes and seconds"),
        (["0", "1.75", "4.1"], "'4.1' may be 4.1 seconds or 4.1 minutes"),
    ],
)
def test_minutes_with_a_dot_stop_every_command(tmp_path, film, times, readings):
    folder = labelled(tmp_path, times, film=film)
    [error] = about_labels(folder)
    assert "row 3, column C" in error and readings in error and "`start (s)`" in error
    with pytest.raises(SurgError, match=readings):
        extract(folder, sampler="labelled")
    extract(folder, sampler="timeline", rate=0.1)
    (folder / "videos/a.mp4").unlink()
    with pytest.raises(SurgError, match=readings):
        surg.train_heads(folder)


def test_seconds_with_decimals_stay_seconds(tmp_path, film):
    assert about_labels(labelled(tmp_path, ["0.00", "90.30", "245.05"], film=film)) == []
    assert about_labels(labelled(tmp_path, ["0.00", "1.30", "4.05"], "{} (s)", film=film)) == []
    notices = about_labels(labelled(tmp_path, ["0", "2", "4"], film=film), notice=True)
    assert any("end within its first thirtieth" in notice for notice in notices)


@pytest.mark.parametrize(
    ("heading", "end", "message"),
    [
        ("{}", time(1, 30), "1:30:00, but a ends at 4:10. Excel takes a typed 1:30 for 90 minutes"),
        ("{}", 253, "4:13, but a ends at 4:10. Mend it"),
        ("{} frame", 251, "frame 251, but a has 250 frames"),
        ("{}", 251, None),
        ("{} frame", 250, None),
    ],
)
def test_check_names_the_row_that_is_past_the_end(tmp_path, film, heading, end, message):
    errors = about_labels(labelled(tmp_path, [0, 60, end], heading, film=film, suffix=".xlsx"))
    assert len(errors) == bool(message)
    assert all("row 3, column C" in error and message in error for error in errors)


def test_check_says_when_the_rate_is_too_low_and_which_is_enough(tmp_path, film):
    def notices(settings):
        folder = labelled(tmp_path, [0, 0.5, 200], film=film, settings=settings)
        return [notice for notice in about_labels(folder, notice=True) if "too low" in notice]

    [notice] = notices("")
    assert "1 of its 2 segments" in notice and "`rate = 4`" in notice
    assert notices("rate = 3") and not notices("rate = 4")
    each_second = [["a", n, n + 1, "cut" if n < 99 else "sew"] for n in range(200)]
    write_sheet(tmp_path / "labels.csv", [["video", "start", "end", "step"], *each_second])
    (tmp_path / "surg.toml").write_text(STEP)
    assert not any("too low" in notice for notice in about_labels(tmp_path, notice=True))
