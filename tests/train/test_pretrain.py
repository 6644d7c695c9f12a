"""`surg pretrain` on synthetic clips, mostly from a tiny random VideoMAE of 32 x 32 pixels."""

import json
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
import transformers
from support import checkpoints
from support.studies import errors, write_videos
from support.videos import write_video
from typer.testing import CliRunner

import surg
from surg.cli import app
from surg.extract.encoders import find_encoder
from surg.files import digest_files
from surg.train.pretrain import command, saved
from surg.train.pretrain.model import SIZES, crop_box, starting_model, targets, tube_mask
from surg.train.pretrain.picture import rebuild
from surg.train.pretrain.trainer import Pretrainer, schedule

SMALL = {"image_size": 32, "patch_size": 8}
RECIPE = "[pretrain]\nstride = 1\nbatch_size = 4\nmicro_batch = 2\nsave_minutes = 0\n"


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videomae")
    checkpoints.videomae(folder, **SMALL)
    return folder


@pytest.fixture
def study(tmp_path):
    """Six videos of two clips each, by six trainees."""
    folder = write_videos(tmp_path / "study", videos=6, frames=32)
    rows = [f"v{number},T{number},{1 + number % 5}" for number in range(6)]
    (folder / "ratings.csv").write_text("\n".join(["video,trainee,Flow", *rows]))
    (folder / "surg.toml").write_text(RECIPE)
    return folder


@pytest.fixture(autouse=True)
def no_picture(request, monkeypatch):
    if "plain_transformers" not in request.node.name:  # drawing takes longer than training
        monkeypatch.setattr(command, "draw_rebuilt", lambda trainer, path: None)


def pretrain(folder, weights, **options):
    return surg.pretrain(folder, weights=weights, **{"epochs": 1, "device": "cpu"} | options)


def written(folder, name):
    return json.loads((folder / "runs" / "surgical-ssl" / name).read_text())


def seen(folder):
    return set(written(folder, "training.json")["train"]["videos"])


def checksums(folder, but=()):
    return {digest_files([path]) for path in folder.glob("*.mp4") if path.stem not in but}


def held_out(folder):
    return json.loads((folder / "runs/splits/trainee.json").read_text())["folds"][0]["test"]


def test_the_mask_hides_the_same_176_places_at_every_time():
    rng, config = np.random.default_rng(0), SIZES["base"].config()
    masks = np.array([tube_mask(config, 0.9, rng) for _ in range(400)]).reshape(400, 8, 196)
    assert (masks.sum(axis=2) == 176).all()
    assert (masks == masks[:, :1]).all()
    np.testing.assert_allclose(masks.mean(axis=(0, 1)), 176 / 196, atol=0.07)


def test_crops_and_schedule_follow_the_recipe():
    rng = np.random.default_rng(0)
    boxes = np.array([crop_box(rng) for _ in range(200)])
    assert boxes.min() >= 0 and boxes.max() <= 224
    sides = ((boxes[:, 2:] - boxes[:, :2]) / 224).round(3)
    assert {*sides.flat} == {1, 0.875, 0.75, 0.66} and len(np.unique(sides, axis=0)) == 10
    rates = [1.5e-4 * schedule(epoch / 200) for epoch in (5, 10, 105, 200)]
    assert rates == pytest.approx([7.5e-5, 1.5e-4, 8e-5, 1e-5])


def test_measured_losses_are_the_librarys(study, weights, monkeypatch):
    trainers = []
    monkeypatch.setattr(command, "draw_rebuilt", lambda trainer, _: trainers.append(trainer))
    curves = pretrain(study, weights).curves
    [trainer] = trainers
    batch = trainer.load(trainer.table.held_out)
    for curve in ("held_out_loss", "zeros_loss"):
        loss = trainer.forward(trainer.model, batch).loss.item()
        assert curves[curve] == [pytest.approx(loss, rel=1e-3)]
        for weight in trainer.model.decoder.head.parameters():
            torch.nn.init.zeros_(weight)


def test_a_perfect_prediction_rebuilds_the_clip():
    config, rng = transformers.VideoMAEConfig(**SMALL), np.random.default_rng(0)
    pixels = torch.from_numpy(rng.integers(0, 256, (1, 16, 32, 32, 3), np.uint8))
    masks = torch.from_numpy(tube_mask(config, 0.5, rng))[None]
    truth = targets(pixels, config)[0][masks]
    assert truth.square().mean() == pytest.approx(127 / 128, rel=1e-4)  # 128 values, unbiased
    original, masked, _, rebuilt = rebuild(pixels, masks, truth, config)
    torch.testing.assert_close(rebuilt, original)
    hidden = np.kron(masks[0, :16].view(4, 4), np.ones((8, 8), bool))
    assert ((masked == 0.5).all(-1).numpy() == hidden).all()


def test_the_test_videos_are_left_out_under_any_name(study, weights, tmp_path, monkeypatch):
    load, loaded = Pretrainer.load, {None: set(), 0: set()}

    def noting(self, rows, epoch=None):
        loaded[epoch] |= {self.table.locate(row)[0].attrs["video"] for row in rows}
        return load(self, rows, epoch)

    monkeypatch.setattr(Pretrainer, "load", noting)
    pretrain(study, weights)
    assert loaded[None] == {*held_out(study)} == {f"v{number}" for number in range(6)} - loaded[0]
    assert seen(study) == checksums(study / "videos", but=held_out(study))
    before = (study / "runs/surgical-ssl/model.safetensors").read_bytes()

    other = shutil.copytree(study / "videos", tmp_path / "other")
    (other / f"{held_out(study)[0]}.mp4").rename(other / "renamed.mp4")
    write_video(other / "new.mp4", seed=9)
    pretrain(study, weights, videos=other)
    assert seen(study) == checksums(other, but=["renamed"])
    [aside] = (study / "runs/superseded").iterdir()
    assert (aside / "model.safetensors").read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="lists mapped files as Linux does")
def test_windows_can_replace_the_encoder_that_training_started_from(study, weights, monkeypatch):
    def as_on_windows(source, target, rename=saved.rename):
        if any(mapped.path.startswith(f"{source}/") for mapped in psutil.Process().memory_maps()):
            raise PermissionError("Access is denied")
        rename(source, target)

    monkeypatch.setattr(saved, "rename", as_on_windows)
    monkeypatch.setattr("surg.extract.encoders.weights.sys", SimpleNamespace(platform="win32"))
    pretrain(study, shutil.copytree(weights, study / "runs/surgical-ssl"))
    assert len(list((study / "runs/superseded").iterdir())) == 1


def test_a_resumed_run_equals_an_unbroken_one(study, weights, tmp_path, monkeypatch):
    broken = shutil.copytree(study, tmp_path / "broken")
    expected = pretrain(study, weights, epochs=2)
    loss, calls = Pretrainer._loss, []

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 10:  # between the two halves of the second epoch's second step
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(Pretrainer, "_loss", interrupted)
    with pytest.raises(KeyboardInterrupt):
        pretrain(broken, weights, epochs=2)
    assert pretrain(broken, weights, epochs=2).curves == expected.curves
    assert "is up to date" in str(pretrain(broken, weights, epochs=2))
    assert len(calls) == 14
    files = [folder / "runs/surgical-ssl/model.safetensors" for folder in (study, broken)]
    assert files[0].read_bytes() == files[1].read_bytes()


def test_a_folder_alone_gives_a_checkpoint_for_plain_transformers(tmp_path):
    footage, study = write_videos(tmp_path, videos=2, frames=5) / "videos", tmp_path / "empty"
    (footage / "junk.mp4").write_text("not a video")
    study.mkdir()
    options = ["--videos", footage, "--study", study, "--size=tiny", "--epochs=1", "--device=cpu"]
    said = CliRunner().invoke(app, ["pretrain", *map(str, options)])
    assert said.exit_code == 1 and "junk.mp4" in said.stderr
    assert "Next: surg extract --backbone surgical-ssl" in said.stdout
    assert seen(study) == checksums(footage, but=["junk"])
    assert (study / "runs/surgical-ssl.png").read_bytes().startswith(b"\x89PNG")
    model, found = transformers.AutoModelForPreTraining.from_pretrained(
        study / "runs/surgical-ssl", output_loading_info=True
    )
    assert not any(found.values())
    assert model.videomae.encoder.layer[0].attention.attention.query.bias.any()
    assert model.videomae(torch.zeros(1, 16, 3, 224, 224)).last_hidden_state.shape == (1, 1568, 128)


def test_a_study_too_small_to_split_uses_every_video(study, weights):
    (study / "ratings.csv").write_text("video,trainee,Flow\nv0,A,1\nv1,B,2")
    (study / "surg.toml").write_text(RECIPE + "gradient_checkpointing = true")
    result = pretrain(study, weights)
    assert seen(study) == checksums(study / "videos")
    assert "too small to split" in result.problems[0].message and not errors(result)
    assert "Training clips: 6." in str(result) and "clips: 6, from the ends" in str(result)


def test_a_sheet_with_errors_stops_it(study, weights):
    (study / "ratings.csv").write_text("video,trainee,Flow\nv0,A,9\nv1,B,2")
    with pytest.raises(surg.SurgError, match=r"ratings\.csv"):
        pretrain(study, weights)


@pytest.mark.parametrize("classifier", [False, True])
def test_starting_weights_are_taken_whole(tmp_path, classifier):
    given = checkpoints.videomae(tmp_path, classifier=classifier, **SMALL).state_dict()
    start = find_encoder("videomae", str(tmp_path))
    taken = starting_model(None, start, 0)[0].state_dict()
    for name in given.keys() - {n for n in given if n.startswith(("fc_norm", "classifier"))}:
        assert torch.equal(taken[name], given[name]), name
    with pytest.raises(surg.SurgError, match="Leave --size out"):
        starting_model("base", start, 0)


def test_a_result_says_that_its_encoder_saw_the_test_videos(study, weights, tmp_path):
    # Pretrained elsewhere on renamed copies, and then trained further on other footage.
    elsewhere = tmp_path / "elsewhere"
    (elsewhere / "videos").mkdir(parents=True)
    for path in (study / "videos").iterdir():
        shutil.copy(path, elsewhere / "videos" / f"other-{path.name}")
    pretrain(elsewhere, weights)
    write_video(tmp_path / "more" / "new.mp4", seed=9)
    pretrain(study, elsewhere / "runs/surgical-ssl", videos=tmp_path / "more")
    surg.extract_features(study, ["surgical-ssl"], ["uniform"], device="cpu")
    shutil.rmtree(study / "runs/surgical-ssl")
    surg.train_heads(study, heads=["auto"])

    result = surg.evaluate_runs(study, report=True)
    rows = {row["head"]: row for row in result.to_json() if row["part"] == "test"}
    assert rows["auto"]["encoder_saw"] == rows["auto"]["n"] == 1
    assert rows["auto"]["unseen"]["encoder_saw"] == 6 and rows["mean"]["encoder_saw"] is None
    assert any("saw 1 of the 1 test videos" in problem.message for problem in result.problems)
    for text in (" ".join(str(result).split()), (study / "report.html").read_text("utf-8")):
        assert "surgical-ssl saw 1 of these 1 videos" in text
        assert "surgical-ssl saw 6 of these 6 videos" in text


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_learns_on_a_gpu_in_mixed_precision(study):
    (study / "surg.toml").write_text("[pretrain]\nstride = 1\ngradient_checkpointing = true")
    curves = surg.pretrain(study, size="tiny", epochs=30, device="cuda").curves
    assert curves["train_loss"][-1] < curves["train_loss"][0]
    assert np.isfinite(curves["held_out_loss"]).all()


def test_in_a_study_of_labels_it_leads_to_trained_heads(study, weights):
    (study / "ratings.csv").unlink()
    rows = [f"v{n},{row},T{n}" for n in range(6) for row in ("0,0.5,cut", "0.5,1,sew")]
    (study / "labels.csv").write_text("\n".join(["video,start (s),end (s),step,trainee", *rows]))
    task = '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["cut", "sew"]\n'
    (study / "surg.toml").write_text(f"{RECIPE}[workflow]\nrate = 2\nmotion = false\n{task}")
    pretrain(study, weights)
    assert errors(surg.extract_features(study, "surgical-ssl", device="cpu")) == []
    trained = surg.train_heads(study, heads=["linear"], epochs=1)
    assert errors(trained) == [] and "linear" in str(trained)
    refused = errors(surg.train_heads(study, heads=["linear"], split="louo", epochs=1))
    assert len(refused) == 5 and "pretrained on the test surgeries" in refused[0]
