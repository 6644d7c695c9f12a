"""`evaluate_runs` on runs whose metrics can be worked out by hand."""

import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.caches import fill_cache
from support.scored import save_run, write_study, write_video_split

import surg
from surg.runs.run import Model
from surg.study.model import Rating, Ratings

TRUTH = {"a": 1, "b": 2, "c": 4, "d": 5, "e": 3, "f": 3}
MEAN = Model("skill", "mean", "video", setting="video")
NET = Model("skill", "paper", "video", "net", "ca", "video")
OTHER = Model("skill", "paper", "video", "other", "uniform", "video")


def write_sheet(folder, truth=TRUTH):
    rows = tuple(Rating(video, None, (score,)) for video, score in truth.items())
    features = {("net", "ca"): np.eye(6), ("other", "uniform"): np.eye(6)}
    return write_study(folder, Ratings(("Flow",), (1, 5), rows), features)


@pytest.fixture
def study(tmp_path):
    write_video_split(write_sheet(tmp_path), ("bde", "f", "ac"), ("ace", "f", "bd"))
    for model, first, second in [(MEAN, [3, 3], [3, 3]), (NET, [2, 4], [2, 2])]:
        save_run(tmp_path, model, 1, np.c_[first], epochs=7)
        save_run(tmp_path, model, 2, np.c_[second], epochs=7)
    return tmp_path


def rows_of(evaluation):
    return {row["backbone"] or row["head"]: row for row in rows_on_test(evaluation)}


def rows_on_test(evaluation):
    rows = json.loads(json.dumps(evaluation.to_json(), allow_nan=False))
    return [row for row in rows if row["part"] == "test"]


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_row_is_the_mean_over_folds(study):
    rows = rows_of(surg.evaluate_runs(study))
    facts = {"task": "skill", "head": "paper", "sampler": "ca", "setting": "video"}
    facts |= {"split": "video", "part": "test", "n": 4, "folds": 2, "epochs": 7}
    assert rows["net"].items() >= facts.items()
    # Fold 1 misses by 1 and 0 and has kappa 1 - 1 / 7; fold 2 misses by 0 and 3, and is constant.
    expected = {"mae": 1, "mse": 2.5, "kappa": 3 / 7, "auroc": 0.75, "spearman": 1}
    assert rows["net"]["metrics"] == pytest.approx(expected)
    assert rows["net"]["spread"]["mae"] == pytest.approx(np.std([0.5, 1.5], ddof=1))
    assert rows["net"]["intervals"]["mae"] is None
    assert rows["mean"]["metrics"]["spearman"] is None


def test_a_fold_with_more_seeds_counts_no_more(study):
    save_run(study, NET, 1, [[1], [4]], seed=1)
    assert rows_of(surg.evaluate_runs(study))["net"]["metrics"]["mae"] == (0.25 + 1.5) / 2


def test_the_auroc_threshold_comes_from_the_training_videos(tmp_path):
    write_video_split(write_sheet(tmp_path), ("ab", "e", "cdf"))
    save_run(tmp_path, NET, 1, np.c_[[4, 5, 3]])
    assert rows_of(surg.evaluate_runs(tmp_path))["net"]["metrics"]["auroc"] is None


def test_models_meet_only_on_like_folds_with_baselines_on_those_folds(study):
    save_run(study, MEAN, 2, [[2], [2]])
    save_run(study, OTHER, 2, [[2], [5]])
    evaluation = surg.evaluate_runs(study)
    tables = [[(row[1], row[4].value) for row in table.rows] for table in evaluation.tables]
    assert tables == [[("", 3.5), ("net", 2.5)], [("", 4.5), ("other", 0)]]
    assert "fold 2 alone" in evaluation.tables[1].note
    assert len(rows_on_test(evaluation)) == 3


def test_intervals_resample_trainees_not_their_videos(tmp_path):
    """Ten copies of each video, all by its trainee, add no certainty."""

    def interval(copies, by_trainee):
        ids = [f"{video}{copy}" for video in TRUTH for copy in range(copies)]
        everyone = [*ids, "x", "y"]
        rows = tuple(Rating(video, None, (TRUTH.get(video[0], 3),)) for video in everyone)
        trainees = {video: video[0] for video in everyone} if by_trainee else {}
        features = {("net", "ca"): np.ones((len(everyone), 1))}
        folder = tmp_path / f"{copies}{by_trainee}"
        write_study(folder, Ratings(("Flow",), (1, 5), rows, trainees), features)
        write_video_split(folder, ("x", "y", ids))
        save_run(folder, MEAN, 1, np.full((len(ids), 1), 3))
        return rows_of(surg.evaluate_runs(folder))["mean"]["intervals"]["mae"]

    assert interval(10, True) == pytest.approx(interval(1, True))
    assert np.ptp(interval(10, False)) < np.ptp(interval(10, True)) / 3


def test_runs_from_changed_features_are_left_out_with_the_remedy(study):
    fill_cache(study, {video: np.ones((16, 6)) for video in TRUTH}, "net", "ca")
    evaluation = surg.evaluate_runs(study)
    assert list(rows_of(evaluation)) == ["mean"]
    (notice,) = evaluation.problems
    assert "paper (net, ca)" in notice.message
    assert "`surg train-heads --split video`" in notice.message


def test_other_settings_and_unequal_training_are_pointed_out(study):
    recipe = {"learning_rate": 0.01, "epochs": 2}
    for fold in (1, 2):
        save_run(study, OTHER, fold, [[2], [4]], epochs=2, recipe=recipe, overrides=("epochs",))
    evaluation = surg.evaluate_runs(study)
    (notice,) = evaluation.problems
    assert notice.message.startswith("paper was trained with learning_rate = 0.01, which is now")
    assert "from 2 to 7 epochs" in evaluation.tables[0].note
    (study / "surg.toml").write_text("[paper]\nlearning_rate = 0.01")
    for fold in (1, 2):
        save_run(study, NET, fold, [[2], [4]], epochs=7)
    assert not surg.evaluate_runs(study).problems


def test_changed_labels_leave_nothing_to_show(study):
    sheet = study / "ratings.csv"
    sheet.write_bytes(sheet.read_bytes().replace(b",5", b",4"))
    with pytest.raises(surg.SurgError, match=r"4 of 4 runs are out of date.*ratings changed"):
        surg.evaluate_runs(study, report=True)
    assert not (study / "report.html").exists()


def test_no_runs_and_diverged_runs_are_named(study, tmp_path_factory):
    with pytest.raises(surg.SurgError, match="surg train-heads"):
        surg.evaluate_runs(write_sheet(tmp_path_factory.mktemp("untrained")))
    save_run(study, NET, 2, [[np.nan], [2]])
    evaluation = surg.evaluate_runs(study)
    assert list(rows_of(evaluation)) == ["mean"]
    assert [problem.notice for problem in evaluation.problems] == [False]


def test_a_damaged_run_is_an_error_and_the_rest_are_scored(study):
    (damaged,) = study.glob(f"runs/{NET.folder}/fold-2-*/predictions.safetensors")
    damaged.write_bytes(damaged.read_bytes()[:-8] + bytes(8))
    evaluation = surg.evaluate_runs(study, report=True)
    (error,) = evaluation.problems
    assert not error.notice and f"{damaged} is damaged" in error.message
    rows = rows_of(evaluation)
    assert (rows["mean"]["fold_numbers"], rows["net"]["fold_numbers"]) == ([1, 2], [1])
    assert f"{damaged} is damaged" in (study / "report.html").read_text("utf-8")

    surg.evaluate_runs(study, report=True, anonymise=True)
    page = (study / "report-anonymised.html").read_text("utf-8")
    assert study.name not in page and "damaged or out of date: 1 run." in page


def test_a_users_head_and_loss_are_told_apart_everywhere(study):
    """Its code is not at hand, and it need not have a backbone."""
    mine = replace(OTHER, head="mine")
    on_motion = replace(MEAN, head="on-motion")
    misses = {mine: 0.25, replace(mine, loss="huber"): 0.5, on_motion: 1}
    for model, miss in misses.items():
        save_run(study, model, 1, np.c_[[1, 4]] + miss)
        save_run(study, model, 2, np.c_[[2, 5]] - miss)
    evaluation = surg.evaluate_runs(study, tables=study / "out", per_video=study / "scores.csv")
    assert not evaluation.problems
    rows = rows_on_test(evaluation)
    assert [row["loss"] for row in rows if "loss" in row] == ["huber"]
    (table,) = evaluation.tables
    assert table.columns[:5] == ["Head", "Backbone", "Sampler", "Loss", "MAE"]
    assert [(*row[:4], row[4].value) for row in table.rows] == [
        ("mean", "", "", "", 1.5),
        ("on-motion", "", "", "", 1),
        ("paper", "net", "ca", "", 1),
        ("mine", "other", "uniform", "", 0.25),
        ("mine", "other", "uniform", "huber", 0.5),
    ]
    by_sampler = read_csv(study / "out/video-only-video-split-test-videos-by-sampler.csv")
    errors = {(row["Head"], row["Loss"]): row["uniform MAE"] for row in by_sampler}
    assert (errors["mine", ""], errors["mine", "huber"]) == ("0.25", "0.5")
    titles = {row["model"] for row in read_csv(study / "scores.csv")}
    assert titles >= {"mine (other, uniform)", "mine (other, uniform, huber)", "on-motion"}


def test_plain_evaluation_imports_no_torch_decoder_or_plotting(study):
    code = (
        "import surg, sys; print(surg.evaluate_runs(tables='out', per_video='scores.csv'));"
        "surg.evaluate.quadratic_kappa([1, 2], [1, 2]);"
        "sys.exit(sorted({'torch', 'matplotlib', 'av', 'sklearn'} & sys.modules.keys()) or 0)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=study)


def test_the_terminal_table_fits_80_columns_with_a_row_a_line(study, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = surg.evaluate_runs(study).text().splitlines()
    assert max(map(len, lines)) <= 80
    assert " ".join(lines[4].split()) == "paper net ca 1.00 ±0.71 2.50 ±2.83 0.43 ±0.61 0.75 1.00"
    assert "We cannot tell whether a model can score a new trainee." in lines


def test_tables_are_written_as_csv_and_latex(study):
    save_run(study, OTHER, 1, [[1], [4]])
    save_run(study, OTHER, 2, [[2], [5]])
    surg.evaluate_runs(study, tables=study / "out")
    first = study / "out/video-only-video-split-test-videos.csv"
    by_sampler = first.with_stem(f"{first.stem}-by-sampler")
    assert float(read_csv(first)[1]["MAE sd"]) == pytest.approx(0.5**0.5)
    cells = [(row["Backbone"], row["uniform MSE"], row["ca MSE"]) for row in read_csv(by_sampler)]
    assert cells == [("", "2.5", "2.5"), ("net", "", "2.5"), ("other", "0.0", "")]
    assert r"paper & net & ca & 1.00 $\pm$0.71 & " in first.with_suffix(".tex").read_text("utf-8")


def test_per_video_predictions_read_back_and_never_replace_a_users_file(study):
    for _ in range(2):
        saved = surg.evaluate_runs(study, per_video=study / "scores.csv")
    again = surg.evaluate_runs(study, predictions=study / "scores.csv")
    assert [row["metrics"] for row in again.to_json()] == [
        row["metrics"] for row in rows_on_test(saved)
    ]
    sheet = (study / "ratings.csv").read_bytes()
    with pytest.raises(surg.SurgError, match="another name"):
        surg.evaluate_runs(study, per_video=study / "ratings.csv")
    assert (study / "ratings.csv").read_bytes() == sheet


@pytest.mark.parametrize(
    "text",
    ["video,Flow\na,1.5\nd,4\n", "My model;;\n\nFLOW ;note;Video\r\n1,5;x;A.mp4\r\n4;;d\r\n"],
)
def test_outside_predictions_stand_beside_the_mean_of_the_other_videos(tmp_path, text):
    (write_sheet(tmp_path) / "model.csv").write_text(text, newline="")
    rows = rows_of(surg.evaluate_runs(tmp_path, predictions=tmp_path / "model.csv", report=True))
    assert (rows["outside"]["metrics"]["mae"], rows["mean"]["metrics"]["mae"]) == (0.75, 2)


def test_the_table_of_predict_is_scored_without_its_new_and_declined_videos(tmp_path):
    rows = "a,1.5,1,2\nd,4,3,5\nb,,,\nnew,3,2,4\n"
    (write_sheet(tmp_path) / "scores.csv").write_text(
        f"scored video,Flow,Flow low,Flow high\n{rows}"
    )
    result = surg.evaluate_runs(tmp_path, predictions=tmp_path / "scores.csv")
    assert rows_of(result)["outside"]["metrics"]["mae"] == 0.75
    said = " ".join(map(str, result.problems))
    assert "no rating: new." in said and "declined them: b." in said


@pytest.mark.parametrize(
    ("text", "messages"),
    [
        ("video,Speed\na,1\n", ["Add: Flow"]),
        ("video,Flow\n", ["no rated video"]),
        ("video,Flow,fold\na,1,x\n", ["row 2, column C (fold)"]),
        ("video,Flow\na,1\na,2\nb,\nc,nan\nzz,1\n", ["twice", "row 4", "'nan'", "'zz'"]),
    ],
)
def test_every_fault_of_outside_predictions_is_named_at_once(tmp_path, text, messages):
    (write_sheet(tmp_path) / "model.csv").write_text(text)
    with pytest.raises(surg.SurgError) as error:
        surg.evaluate_runs(tmp_path, predictions=tmp_path / "model.csv")
    assert [message for message in messages if message not in str(error.value)] == []
