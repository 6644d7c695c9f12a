import csv
import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from support.auto import DIMENSIONS, exercise, planted_study, write_ratings
from support.caches import fill_cache
from support.checkpoints import checkpoint
from support.runs import saved_runs, tensors
from support.studies import quarters
from support.videos import ffmpeg, write_video

import surg
from surg.cli.shell import show
from surg.errors import SurgError
from surg.files import digest_files
from surg.heads.catalogue import Catalogue
from surg.heads.inputs import Inputs
from surg.heads.skill.auto.blocks import video_blocks
from surg.prediction.choice import Wanted
from surg.prediction.scores import Score, ScoredVideo
from surg.prediction.skill_model import choose_skill_model
from surg.prediction.trust import margins, model_warnings
from surg.runs.model_file import load_model
from surg.runs.store import RunStore
from surg.train.final import DESCRIBED_BY
from surg.workspace import load_study

SKILLS = np.linspace(0, 1, 12)


def train(folder):
    result = surg.train_heads(folder, heads=["auto"], folds=[1])
    assert not [problem for problem in result.problems if not problem.notice]
    return folder


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Twelve synthetic videos by six trainees, with comments, cropped."""
    folder = tmp_path_factory.mktemp("study")
    ids = [f"v{number}" for number in range(12)]
    for number, skill in enumerate(SKILLS):
        write_video(folder / "videos" / f"v{number}.mp4", exercise(skill, number), fps=20)
    noise = np.random.default_rng(0).normal(0, 0.15, (12, 3))
    write_ratings(
        folder,
        dict(zip(ids, 1.5 + 3 * SKILLS[:, None] + noise, strict=True)),
        {video: f"Trainee{number % 6}" for number, video in enumerate(ids)},
        {
            video: "very smooth" if own > 0.5 else "clumsy"
            for video, own in zip(ids, SKILLS, strict=True)
        },
    )
    (folder / "surg.toml").write_text(
        "[video]\ncrop = [0.05, 0.0, 1.0, 0.9]\n"
        f"[encoders.gpt2]\nweights = {json.dumps(checkpoint('gpt2'))}\n"
    )
    surg.extract_features(folder, ["resnet50"], ["uniform"], weights=checkpoint("resnet50"))
    return train(folder)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    write_video(folder / "good.mp4", exercise(0.8, 50, 30, (320, 240)), fps=30)
    write_video(folder / "=poor.mp4", exercise(0.2, 51), fps=20)
    write_video(folder / "black.mp4", np.zeros((70, 72, 96, 3), np.uint8), fps=20)
    ffmpeg(
        "-i",
        folder / "good.mp4",
        "-r",
        "25",
        "-s",
        "160x90",
        "-c:v",
        "mpeg4",
        "-q:v",
        "6",
        folder / "copy.avi",
    )
    (folder / "broken.mp4").write_text("not a video")
    return folder


@pytest.fixture(scope="module")
def result(study, new):
    names = ["good.mp4", "broken.mp4", "=poor.mp4", "absent.mp4", "copy.avi", "black.mp4"]
    paths = [*(new / name for name in names), study / "videos/v3.mp4"]
    return surg.predict(paths, study, table=new / "scores.csv")


def by_video(result):
    return {row["video"]: row for row in json.loads(json.dumps(result.to_json(), allow_nan=False))}


def values(row):
    return np.array([score["value"] for score in row["scores"].values()])


def test_new_videos_get_their_planted_scores_within_intervals(result):
    rows = by_video(result)
    for video, expected in {"good": 3.9, "=poor": 2.1}.items():
        assert tuple(rows[video]["scores"]) == DIMENSIONS
        assert values(rows[video]) == pytest.approx(expected, abs=0.4)
        assert (rows[video]["warnings"], rows[video]["setting"]) == ([], "video")
    for score in (score for row in rows.values() for score in row["scores"].values()):
        assert 1 <= score["low"] <= score["value"] <= score["high"] <= 5
        assert score["low"] < score["high"]


def test_a_copy_of_another_size_rate_and_codec_scores_alike(result):
    rows = by_video(result)
    assert values(rows["copy"]) == pytest.approx(values(rows["good"]), abs=0.15)


def test_a_bad_video_costs_only_itself(result):
    assert list(by_video(result)) == ["good", "=poor", "copy", "black", "v3"]
    absent, broken = (problem.message for problem in result.problems)
    assert "absent.mp4 does not exist" in absent
    assert "broken.mp4" in broken


def test_a_black_screen_is_declined(result):
    black = by_video(result)["black"]
    assert (black["status"], black["scores"], black["total"]) == ("unfinished", {}, None)
    assert "Nothing moves" in black["reason"]


def test_a_training_video_is_treated_as_in_training_and_flagged(result, study):
    (weights,) = chosen(study)[0].ensembles["video"].members
    cached = Inputs(load_study(study)[1], ["v3"], DESCRIBED_BY, "resnet50", "uniform")
    expected = weights["bias"] + sum(x @ weights[n] for n, x in video_blocks(cached).items())
    row = by_video(result)["v3"]
    assert values(row) == pytest.approx(expected[0], abs=1e-4)
    assert row["warnings"] == ["The model was trained on this video, so this is no test."]


def test_a_named_trainees_ratings_are_used_but_never_the_videos_own(study, new):
    paths = [new / "good.mp4", study / "videos/v3.mp4"]
    rows = by_video(surg.predict(paths, study, trainee=" trainee3"))
    assert (rows["good"]["history"], rows["v3"]["history"]) == (2, 1)
    assert values(rows["good"]) == pytest.approx(3.9, abs=0.4)
    with pytest.raises(SurgError, match="For someone new"):
        surg.predict(paths, study, trainee="Nobody")


def test_a_trimmed_video_scores_as_the_exercise_in_it(result, study, tmp_path):
    frames = [*exercise(1, 7, 30, (320, 240)), *exercise(0.8, 50, 30, (320, 240))]
    path = write_video(tmp_path / "two.mp4", frames, fps=30)
    (second,) = surg.predict(path, study, start="0:02").to_json()
    assert second["activity"]["start"] == 2
    assert values(second) == pytest.approx(values(by_video(result)["good"]), abs=0.15)
    (cut,) = surg.predict(path, study, end=0.6).to_json()
    assert (cut["status"], cut["scores"]) == ("unfinished", {})


def test_the_table_and_the_terminal_show_the_scores(result, new):
    with (new / "scores.csv").open(encoding="utf-8-sig", newline="") as file:
        good, poor, *_ = csv.DictReader(file)
    flow = by_video(result)["good"]["scores"]["Flow"]
    assert float(good["Flow low"]) == round(flow["low"], 2)
    assert poor["scored video"] == "'=poor"
    assert f"Flow {flow['value']:.1f} {flow['low']:.1f}" in " ".join(str(result).split())
    assert result.text().endswith(f"Wrote {new / 'scores.csv'}")


def test_the_table_grows_and_keeps_what_was_typed_into_it(result, tmp_path):
    path = tmp_path / "scores.csv"

    def rows():
        return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))

    result.save_table(path)
    first = rows()
    assert {row["status"] for row in first if not row["Flow"]} == {"unfinished"}
    with path.open("w", encoding="cp1252", newline="") as file:  # as a German Excel saves it
        typed = [row | {"Flow": row["Flow"].replace(".", ","), "seen": "J\xf6rg"} for row in first]
        csv.writer(file, delimiter=";").writerows([typed[0], *(row.values() for row in typed)])
    good = result.videos[0]
    again = [replace(good, total=Score(9, 8, 10)), replace(good, content="another recording")]
    replace(result, videos=again).save_table(path)
    updated, *others, added = rows()
    assert (updated["sum of scores"], updated["seen"], added["seen"]) == ("9", "J\xf6rg", "")
    assert others == [row | {"seen": "J\xf6rg"} for row in first[1:]]
    assert "black: not scored (unfinished). Nothing moves" in str(result)


def test_the_terminal_keeps_brackets_and_says_a_shared_warning_once(result, capsys):
    scores = {"Flow [overall]": Score(3, 2, 4)}
    videos = [
        ScoredVideo(name, "", "video", scores, ["Unproven.", *own])
        for name, own in {"[/b] one": [], "two": ["Blank."]}.items()
    ]
    show(replace(result, videos=videos, problems=[]))
    shown = capsys.readouterr().out
    counts = [shown.count(text) for text in ("[/b] one", "Flow [overall]", "Unproven.", "Blank.")]
    assert counts == [1, 2, 1, 1]


def test_comments_are_used_and_named(result, study, new):
    paths = [new / "good.mp4", new / "=poor.mp4"]
    rows = by_video(surg.predict(paths, study, comments={"good": ["clumsy"]}))
    assert rows["good"]["setting"] == "comments"
    assert "used the comments" in rows["good"]["warnings"][0]
    assert (values(rows["good"]) != values(by_video(result)["good"])).all()
    assert values(rows["=poor"]) == pytest.approx(values(by_video(result)["=poor"]), abs=1e-4)
    with pytest.raises(SurgError, match="about one video"):
        surg.predict(paths, study, comments=["clumsy"])


def test_a_saved_model_needs_no_study_and_names_nobody(result, study, new, tmp_path):
    path = surg.save_model(tmp_path / "model.safetensors", study).path
    weights = Path(checkpoint("resnet50"))
    assert json.dumps(str(weights.parent)).strip('"').encode() not in path.read_bytes()
    with pytest.raises(SurgError, match=weights.name):
        surg.predict(new / "good.mp4", tmp_path, model=path)
    rows = by_video(surg.predict(new / "good.mp4", tmp_path, model=path, weights=weights))
    assert values(rows["good"]) == pytest.approx(values(by_video(result)["good"]), abs=1e-4)
    assert not any(text in path.read_bytes() for text in (b"Trainee", b"clumsy", b'"v11'))


def test_no_file_of_the_users_is_replaced(study, new, tmp_path):
    with pytest.raises(SurgError, match="not a table of predictions"):
        surg.predict(new / "good.mp4", study, table=study / "ratings.csv")
    shutil.copy(study / "ratings.csv", tmp_path / "weights.safetensors")
    with pytest.raises(SurgError, match="is no surg model"):
        surg.save_model(tmp_path / "weights.safetensors", study)


def test_damaged_foreign_and_newer_model_files_are_refused(study, tmp_path):
    path = surg.save_model(tmp_path / "model.safetensors", study).path
    whole = path.read_bytes()
    with safe_open(path, "numpy") as file:
        newer = file.metadata() | {"surg": "3"}
    for content in (b"", whole[:-9], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        path.write_bytes(content)
        with pytest.raises(SurgError, match="damaged"):
            load_model(path)
    for metadata, message in ((None, "not a surg model"), (newer, "Upgrade surg")):
        save_file({"weight": np.zeros(1)}, path, metadata)
        with pytest.raises(SurgError, match=message):
            load_model(path)


@pytest.mark.parametrize(
    ("head", "setting"),
    [("paper", "video"), ("paper", "comments"), ("duration", "video"), ("text-only", "comments")],
)
def test_any_head_with_weights_predicts_what_it_was_scored_on(study, tmp_path, head, setting):
    folder = shutil.copytree(study, tmp_path / "study")
    surg.train_heads(folder, heads=[head], folds=[1], epochs=1, device="cpu")
    (run,) = saved_runs(folder, head=head, setting=setting)
    video = run.videos["test"][0]
    comments = load_study(folder)[0].ratings.comments[video] if setting == "comments" else []
    expected = tensors(folder, run)["test/scores"][0].clip(1, 5)
    path = folder / "videos" / f"{video}.mp4"
    (row,) = surg.predict(path, folder, head=head, comments=comments).to_json()
    assert row["head"] == head and values(row) == pytest.approx(expected, abs=1e-3)
    saved = surg.save_model(tmp_path / "model.safetensors", folder, head=head).path
    weights = checkpoint("resnet50")
    (again,) = surg.predict(path, folder, model=saved, comments=comments, weights=weights).to_json()
    assert again["scores"] == row["scores"]


def test_an_imported_study_predicts_with_the_crop_of_its_features(result, study, new, tmp_path):
    surg.export_cache(study / "cache", tmp_path / "export.h5")
    surg.import_cache(tmp_path / "cache", tmp_path / "export.h5")
    shutil.copy(study / "ratings.csv", tmp_path)
    (row,) = surg.predict(new / "good.mp4", train(tmp_path)).to_json()
    assert values(row) == pytest.approx(values(by_video(result)["good"]), abs=1e-4)


def test_a_crop_that_came_after_the_videos_were_archived_is_not_used(result, study, new, tmp_path):
    folder = shutil.copytree(study, tmp_path / "study", ignore=shutil.ignore_patterns("runs"))
    shutil.rmtree(folder / "videos")
    (folder / "surg.toml").write_text("[video]\ncrop = [0.4, 0.4, 1.0, 0.9]\ntrim = [1, inf]\n")
    (row,) = surg.predict(new / "good.mp4", train(folder)).to_json()
    assert values(row) == pytest.approx(values(by_video(result)["good"]), abs=1e-4)
    assert [warning.split(":")[0] for warning in row["warnings"]] == [
        "The crop in surg.toml was not used",
        "The trim in surg.toml was not used",
    ]


def test_a_video_keeps_the_trim_that_it_was_learned_with(tmp_path):
    """Each has its own, so a new video gets none, though surg.toml is gone."""
    videos = {f"v{number}": tmp_path / f"videos/v{number}.mp4" for number in range(4)}
    for number, path in enumerate(videos.values()):
        write_video(path, exercise(1, number), fps=20)
    write_ratings(tmp_path, {video: np.full(3, 1.0 + n) for n, video in enumerate(videos)})
    trims = [f"v{number}.trim = [0, {1.9 - 0.3 * number:.1f}]" for number in range(4)]
    (tmp_path / "surg.toml").write_text("\n".join(["[video.clips]", *trims]))
    surg.extract_features(tmp_path, [quarters()], ["uniform"])
    before = surg.predict(videos["v3"], train(tmp_path), weights=quarters()).to_json()[0]
    (tmp_path / "surg.toml").unlink()
    archive = (tmp_path / "videos").rename(tmp_path.parent / f"{tmp_path.name}-archive")
    after = surg.predict(archive / "v3.mp4", tmp_path, weights=quarters()).to_json()[0]
    assert after["scores"] == before["scores"]
    assert "New videos get no trim" in " ".join(after["warnings"])


def chosen(folder, backbone=None):
    store = RunStore(folder)
    choice = choose_skill_model(store, Catalogue(store.study), Wanted(backbone=backbone))
    return choice.model, choice.warnings


@pytest.mark.parametrize("change", ["score", "features"])
def test_an_outdated_model_is_refused_until_it_is_trained_again(tmp_path, change):
    before, _ = chosen(train(planted_study(tmp_path, "quick", trainees=5, attempts=2)))
    if change == "score":
        sheet = tmp_path / "ratings.csv"
        sheet.write_text(sheet.read_text()[:-5] + "1.234")
    else:
        old = load_study(tmp_path)[1].features("dinov2")
        fill_cache(tmp_path, {video: old[video] + 1 for video in old})
    with pytest.raises(SurgError, match="changed since the model was trained"):
        chosen(tmp_path)
    assert chosen(train(tmp_path))[0].ensembles["video"].inputs != before.ensembles["video"].inputs


def test_the_best_of_several_models_is_chosen(tmp_path):
    planted_study(tmp_path, "appearance", trainees=20, attempts=1)
    ids = list(load_study(tmp_path)[1].index)
    noise = np.random.default_rng(0).normal(size=(20, 8, 4))
    fill_cache(tmp_path, dict(zip(ids, noise, strict=True)), backbone="blind")
    model, warnings = chosen(train(tmp_path))
    assert (model.backbone, model.compared, warnings) == ("dinov2", 2, [])
    assert chosen(tmp_path, "blind")[0].backbone == "blind"
    (tmp_path / "ratings.csv").unlink()
    assert "may be out of date" in chosen(tmp_path)[1][0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"signal": None}, "did not beat the mean"),
        ({"signal": "quick", "trainees": 4}, "too few to tell"),
        ({"signal": "quick", "named": False}, "never tested on a new person"),
    ],
    ids=str,
)
def test_an_unproven_model_says_so(tmp_path, options, expected):
    model, _ = chosen(train(planted_study(tmp_path, **({"trainees": 8, "attempts": 2} | options))))
    (warning,) = model_warnings(model, "video")
    assert expected in warning


def test_margins_by_hand_and_with_too_few_scores(study):
    truth = np.arange(27.0).reshape(9, 3)
    truth[3:, 2] = np.nan
    errors = np.tile([1.0, 2.0, 1.0], (9, 1))
    assert margins(truth, truth + errors) == pytest.approx([1, 2, np.inf])
    model, _ = chosen(study)
    odd = " ".join(model_warnings(replace(model, truth=model.truth * [1, np.nan, 0]), "video"))
    assert "rated on 'Flow'" in odd
    assert "rated alike on 'Overall'" in odd


def test_a_constant_dimension_narrows_no_other_interval():
    truth, errors = np.random.default_rng(0).normal(size=(2, 500, 1))
    both = np.c_[truth, np.full(500, 5.0)]
    found = margins(both, both + np.c_[errors, np.zeros(500)])
    assert found == pytest.approx([np.quantile(abs(errors), 0.8), 0], abs=0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_chapters_are_scored_as_one_video_in_a_folder_whose_name_is_not_utf8(study, tmp_path):
    folder, frames = tmp_path / os.fsdecode(b"Jos\xe9"), list(exercise(0.5, 20))
    half = len(frames) // 2
    write_video(folder / "GX010007.MP4", frames[:half], fps=20)
    second = write_video(folder / "GX020007.MP4", frames[half:], fps=20)
    result = surg.predict(second, study, table=tmp_path / "scores.csv", device="cpu")
    with result.table.open(encoding="utf-8-sig") as file:
        [row] = csv.DictReader(file)
    assert row["file"].endswith("Jos\ufffd/GX010007.MP4")
    assert [video.video for video in result.videos] == ["GX010007"]
    assert result.videos[0].content == digest_files(sorted(folder.iterdir()))
