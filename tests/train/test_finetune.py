"""End-to-end training of a tiny random CLIP on synthetic frames."""

import os
import shutil
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import checkpoints
from support.runs import tensors
from support.workflow_heads import (
    change_settings,
    held_out_map,
    labelled_study,
    runs_of,
    small_frames,
)

import surg
from surg.commands.predict import predict
from surg.errors import SurgError
from surg.extract.encoders import find_encoder
from surg.extract.encoders.clip import load_clip
from surg.extract.features import extract_features
from surg.heads.end_to_end.clip import encode_prompts
from surg.heads.inputs import Inputs
from surg.heads.workflow import losses, readout
from surg.train.finetune import finetune
from surg.train.heads import train_heads
from surg.workspace import load_study

RECIPE = '[finetune]\nlearning_rate = 0.001\nbatch_size = 16\nprecision = "float32"\n'
# Its processes are forked, so that the libraries are imported once and not three times.
TORCHRUN = "import surg.heads.end_to_end.clip, torch.distributed.run as run; run.main()"
RETURNING_SURG = "from surg.cli import app; assert not app(standalone_mode=False)"


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    checkpoints.clip(folder, image_size=8, patch_size=8, layers=2, width=16)
    return folder


@pytest.fixture(scope="module")
def short(tmp_path_factory, weights):
    """Two epochs of three steps, to compare other ways of getting there with."""
    folder = labelled_study(tmp_path_factory.mktemp("short"), RECIPE)
    finetune(folder, weights=weights, epochs=2, device="cpu")
    return folder


@pytest.fixture
def untrained(short, tmp_path):
    return shutil.copytree(short, tmp_path / "study", ignore=shutil.ignore_patterns("runs"))


def outcome(folder, head="finetuned"):
    (run,) = runs_of(folder, head)
    towers = load_file(folder / "runs" / run.details.encoder / "open_clip_model.safetensors")
    return run, tensors(folder, run, "predictions")["test/scores"], towers


def changed(towers, weights):
    start = load_file(weights / "open_clip_model.safetensors")
    return {name for name in start if not torch.equal(start[name], towers[name])}


def test_learns_a_planted_signal_with_both_towers(untrained, weights):
    with small_frames():
        finetune(untrained, weights=weights, epochs=15, batch_size=8, device="cpu")
    run, _, towers = outcome(untrained)
    assert min(held_out_map(untrained, run).values()) > 0.8  # chance is 0.5
    assert run.curves["train_loss"][-1] < run.curves["train_loss"][0] / 3
    assert towers.keys() - changed(towers, weights) == {"token_embedding.weight", "logit_scale"}
    assert run.details.frozen is False
    assert not list((untrained / "runs" / "unfinished").iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="forks with torch imported")
def test_two_processes_match_one(short, untrained, weights, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (script := tmp_path / "command.py").write_text(RETURNING_SURG)
    command = [sys.executable, "-c", TORCHRUN, "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command += [f"--master-port={port}", "--start-method=fork", "--run-path", script, "finetune"]
    command += ["--study", untrained, "--weights", weights, "--epochs=2", "--micro-batch=3"]
    shutil.rmtree(untrained / "cache")  # one process fills it while the other waits
    said = subprocess.run(
        [*command, "--device=cpu"], capture_output=True, text=True, timeout=600,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )  # fmt: skip
    assert said.returncode == 0, said.stderr
    assert said.stdout.count("1 trained") == 1
    (one, expected, _), (two, scores, _) = outcome(short), outcome(untrained)
    np.testing.assert_allclose(two.curves["train_loss"], one.curves["train_loss"], rtol=1e-4)
    np.testing.assert_allclose(scores, expected, atol=2e-3)


def test_a_resumed_run_matches_an_unbroken_one(short, untrained, weights, monkeypatch):
    change_settings(untrained, RECIPE + "save_minutes = 0")
    hill, passes = losses.hill, []

    def interrupted(logits, targets):
        passes.extend([targets.epoch] * logits.requires_grad)
        if len(passes) == 10:  # between the two halves of the fifth step
            raise KeyboardInterrupt
        return hill(logits, targets)

    monkeypatch.setattr(losses, "hill", interrupted)
    with pytest.raises(KeyboardInterrupt):
        finetune(untrained, weights=weights, epochs=2, device="cpu")
    assert not runs_of(untrained, "finetuned")
    finetune(untrained, weights=weights, epochs=2, device="cpu")
    assert len(passes) == 10 + 4
    (whole, expected, towers), (resumed, scores, resumed_towers) = (
        outcome(short),
        outcome(untrained),
    )
    assert resumed.curves == whole.curves
    np.testing.assert_array_equal(scores, expected)
    torch.testing.assert_close(resumed_towers, towers, rtol=0, atol=0)


def test_readers_keep_off_the_device(untrained, weights, monkeypatch):
    threads, to = set(), torch.Tensor.to

    def moved(*arguments, **options):
        threads.add(threading.current_thread())
        return to(*arguments, **options)

    monkeypatch.setattr(torch.Tensor, "to", moved)
    with small_frames():
        finetune(untrained, weights=weights, epochs=1, device="cpu")
    assert threads == {threading.current_thread()}


def test_last_blocks_alone_are_trained_with_mixed_precision_and_checkpointing(untrained, weights):
    change_settings(untrained, '[finetune]\nprecision = "bfloat16"\ngradient_checkpointing = true')
    heads = ["finetuned-no-gcn"]
    finetune(untrained, weights=weights, epochs=1, last_blocks=1, heads=heads, device="cpu")
    run, _, towers = outcome(untrained, heads[0])
    assert run.details.encoder_state == "last 1 block fine-tuned"
    ends = ("resblocks.1.", "ln_post", "visual.proj", "ln_final", "text_projection")
    assert changed(towers, weights) == {name for name in towers if any(e in name for e in ends)}


@pytest.mark.usefixtures("undrawn_timelines")
def test_the_encoder_is_a_backbone_that_is_scored_on_unseen_surgeries_only(short, tmp_path):
    folder = shutil.copytree(short, tmp_path / "study")
    extract_features(folder, ["finetuned"], device="cpu")
    run, scores, _ = outcome(folder)
    cached = load_study(folder)[1].features("finetuned")
    features = np.concatenate([cached[video] for video in run.videos["test"]])
    again = readout.logits(tensors(folder, run, "weights"), features)
    np.testing.assert_allclose(again, scores, atol=1e-3)

    (timeline,) = predict(folder / "t50/videos/VID06", folder, device="cpu").timelines
    np.testing.assert_allclose(timeline.logits, scores[:16], atol=1e-3)

    shutil.rmtree(folder / "runs")  # the features themselves remember
    result = train_heads(folder, heads=["zero-shot"], split="surgery", device="cpu")
    assert sum("trained or validated on" in str(p) for p in result.problems if not p.notice) == 3
    assert all("VID06" in run.videos["test"] for run in runs_of(folder, "zero-shot"))
    train_heads(folder, heads=["gcn"], epochs=1, device="cpu")
    assert [run.model.backbone for run in runs_of(folder, "gcn")] == ["finetuned"]


def test_new_settings_lose_no_finished_training(short, tmp_path, weights):
    folder = shutil.copytree(short, tmp_path / "study")
    first = outcome(folder)[0].details.encoder
    again = finetune(folder, weights=weights, epochs=2, micro_batch=2, device="cpu")
    assert "1 up to date" in str(again)
    (abandoned := folder / "runs/unfinished/finetuned-0123456789").mkdir()
    finetune(folder, weights=weights, epochs=1, device="cpu")
    assert abandoned.exists()
    assert outcome(folder)[0].details.encoder != first
    assert (folder / "runs" / first / "open_clip_model.safetensors").exists()
    assert len(list(folder.glob("runs/superseded/*/predictions.safetensors"))) == 1


def test_frames_of_another_decoder_or_crop_leave_the_run_out_of_date(short, tmp_path):
    folder = shutil.copytree(short, tmp_path / "study")
    surg.collect_garbage(folder / "cache", ["frames"], yes=True)
    assert surg.evaluate_runs(folder).rows
    for setting in ('decoder = "decord"', "crop = [0, 0, 0.5, 1]"):
        change_settings(folder, f"{RECIPE}[video]\n{setting}")
        with pytest.raises(SurgError, match="the pixels changed"):
            surg.evaluate_runs(folder)


def test_a_damaged_encoder_draws_no_timeline(short, tmp_path):
    folder = shutil.copytree(short, tmp_path / "study")
    (path,) = folder.glob("runs/encoders/*/*.safetensors")
    path.write_bytes(path.read_bytes()[:-96] + bytes(96))
    with pytest.raises(SurgError, match="is damaged"):
        predict(folder / "t50/videos/VID06", folder, device="cpu")


def test_trimmed_prompts_equal_open_clips_own(weights):
    clip = load_clip(find_encoder("clip", str(weights)))
    tokens = clip.tokenize(["a hook", "a photo of a grasper that retracts the liver."])
    torch.testing.assert_close(encode_prompts(clip.model, tokens), clip.model.encode_text(tokens))


def test_streamed_frames_are_the_cached_ones(untrained):
    study, cache = load_study(untrained)
    cached = cache.frames()
    everything = np.concatenate([cached[video] for video in study.labels.videos])
    read = Inputs(cache, list(study.labels.videos), ["pixels"]).frames
    rows = np.random.default_rng(0).permutation(len(everything))
    np.testing.assert_array_equal(read(rows), everything[rows])
    os.truncate(cached.entries["VID01"].map("pixels").filename, 1000)
    with pytest.raises(SurgError, match="is cut"):
        read(rows)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_learns_on_a_gpu_in_mixed_precision(untrained, weights, precision):
    checkpointing = f"gradient_checkpointing = {str(precision == 'float16').lower()}"
    change_settings(untrained, RECIPE.replace("float32", precision) + checkpointing)
    finetune(untrained, weights=weights, epochs=15, batch_size=8, device="cuda")
    assert min(held_out_map(untrained, outcome(untrained)[0]).values()) > 0.8


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_matches_the_cpu(short, untrained, weights):
    finetune(untrained, weights=weights, epochs=2, device="cuda")
    (on_cpu, expected, _), (on_gpu, scores, _) = outcome(short), outcome(untrained)
    # Convolutions there round to TF32 by default.
    np.testing.assert_allclose(on_gpu.curves["train_loss"], on_cpu.curves["train_loss"], rtol=0.02)
    assert np.corrcoef(scores.ravel(), expected.ravel())[0, 1] > 0.99
