import numpy as np

from surg.metrics.intervals import Estimate
from surg.report.formats import for_terminal, latex, save_csv
from surg.report.tables import Table

HOSTILE = Table(
    "50% & $more_",
    ["Name", "Score"],
    [["=1+\\input{x}\x1b[2J", Estimate(-0.001)], ["手術", np.nan]],
)


def test_text_stays_text_in_latex():
    text = latex(HOSTILE)
    assert r"\caption{50\% \& \$more\_.}" in text
    assert r"=1+\textbackslash{}input\{x\} {[}2J & 0.00 \\" in text
    assert r"手術 & -- \\" in text


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    save_csv(HOSTILE, tmp_path / "table.csv")
    header, first, second = (tmp_path / "table.csv").read_text("utf-8-sig").splitlines()
    assert header == "Name,Score,Score sd,Score low,Score high"
    assert (first[:3], first[-10:], second) == ("'=1", ",-0.001,,,", "手術,,,,")


def test_the_terminal_gets_no_control_codes_and_aligns_wide_letters():
    lines = for_terminal(HOSTILE, 80).splitlines()
    assert lines[3:] == ["=1+\\input{x} [2J   0.00", "手術" + " " * 18 + "\N{EN DASH}"]


def test_spreads_give_way_and_then_the_table_is_halved_when_room_is_short():
    table = Table("T", ["M", "A", "B"], [["x", Estimate(1.0, 0.1), Estimate(2.0, 0.2)]])
    shown = [for_terminal(table, width).splitlines()[3::4] for width in (25, 24, 13, 12)]
    assert shown == [
        ["x  1.00 ±0.10  2.00 ±0.20"],
        ["x  1.00 ±0.10  2.00"],
        ["x  1.00  2.00"],
        ["x  1.00", "x  2.00"],
    ]


def test_long_names_fold_before_the_figures_are_split():
    table = Table("T", ["Model", "A", "B"], [["dualcoop, on ViT patches (single)", 1.0, 2.0]])
    assert for_terminal(table, 40).splitlines()[3:] == [
        "dualcoop, on ViT patches  1.00  2.00",
        " (single)",
    ]


def test_markup_and_emoji_codes_stay_text_in_the_terminal(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    text = "[bold]a[/] [/b] :smile: \\[x]"
    assert for_terminal(Table(text, [text], [[text]]), 80).splitlines() == [
        text,
        text,
        "-" * len(text),
        text,
    ]


def test_a_wide_table_fits_80_columns_and_keeps_every_figure(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")  # the width that is passed counts
    figures = [Estimate(1000.0 + number, 0.5) for number in range(14)]
    name = "resnet50-multitask, on other folds (mean-cross-entropy, single)"
    table = Table("T", ["Model", *(f"AP {number}" for number in range(14))], [[name, *figures]])
    lines = for_terminal(table, 80).splitlines()
    assert max(map(len, lines)) <= 80
    words = " ".join(lines).split()
    assert {*name.split(), *(f"{figure.value:.2f}" for figure in figures)} <= set(words)
