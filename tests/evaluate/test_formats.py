import numpy as np

from surg.metrics.intervals import Estimate
from surg.report.formats import for_terminal, save_csv
from surg.report.paper import export, latex
from surg.report.tables import Table

HOSTILE = Table(
    "50% & $more_",
    ["Name", "Score"],
    [["=1+\\input{x}\x1b[2J", Estimate(-0.001)], ["手術", np.nan]],
)


def test_text_stays_text_in_latex():
    text = latex(HOSTILE, "t")
    assert r"\caption{50\% \& \$more\_.}" in text
    assert r"=1+\textbackslash{}input\{x\} {[}2J & 0.00 \\" in text
    assert r"手術 & -- \\" in text


def test_latex_has_intervals_marks_and_a_label():
    best, tied = Estimate(2.0, 0.5, (-1.0, 3.0), rank="best"), Estimate(1.0, rank="tied")
    text = latex(Table("T", ["A", "B"], [[best, tied]], digits=1, resampled="people"), "mine")
    assert r"\textbf{2.0} $\pm$0.5 & 1.0$^\dagger$ \\" in text
    assert r"{\scriptsize [$-$1.0, 3.0]} &" in text
    assert "95\\% interval, from resampling people" in text and r"\label{tab:mine}" in text
    assert "interval" not in latex(HOSTILE, "mine")


def test_a_long_table_goes_on_in_another_float():
    text = latex(Table("T", ["N"], [[f"row{number}"] for number in range(50)]), "long")
    assert [text.count(word) for word in (r"\begin{table}", r"\caption", "\nrow")] == [2, 1, 50]


def test_files_keep_the_split_and_only_our_own_obsolete_ones_are_removed(tmp_path):
    def table(split):
        return Table(f"{'A long task ' * 5}, test part of the split '{split}'", ["A"], [[1.0]])

    def file(split, suffix):
        return next(tmp_path.glob(f"*-{split}{suffix}"))

    export([table(split) for split in ("louo", "loso", "paper", "own")], tmp_path)
    for edited in (file("paper", ".tex"), file("own", ".csv")):
        edited.write_bytes(b"edited" + edited.read_bytes())
    (tmp_path / "x-copy.tex").write_bytes(file("loso", ".tex").read_bytes())
    obsolete = file("loso", ".tex")
    assert export([table("louo")], tmp_path, prune=False) == []
    assert export([table("louo")], tmp_path) == [obsolete]
    left = sorted(path.name.rpartition("-")[2] for path in tmp_path.iterdir())
    assert left == [
        "copy.tex",
        *(f"{s}.{end}" for s in ("louo", "own", "paper") for end in ("csv", "tex")),
    ]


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
