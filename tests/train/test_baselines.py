"""The second paper's baselines, as tiny random models on synthetic frames."""

import json
import math
import shutil
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from support import checkpoints
from support.datasets import write_cholec80, write_endoscapes, write_study
from support.workflow_heads import held_out_map, runs_of, scores_of, small_frames
from torch.nn import functional

from surg.commands.evaluate import evaluate_runs
from surg.commands.predict import predict
from surg.errors import SurgError
from surg.heads.workflow import losses
from surg.heads.workflow.frames import FrameTable
from surg.study.workflow.vocabulary import shipped
from surg.train.finetune import finetune
from surg.workspace import load_study

RECIPES = {
    "resnet50-per-task": "learning_rate = 0.02\ncycle_share = 1\nbatch_size = 8\nepochs = 8",
    "clip-per-task": "learning_rate = 0.003\ncycle_share = 1\nbatch_size = 8\nepochs = 6",
    "resnet50-multitask": "learning_rate = 0.01\nbatch_size = 4\nepochs = 8",
    "dualcoop": "learning_rate = 0.00001\nbatch_size = 8\nepochs = 20\ncontext_tokens = 4",
    "vlpl": 'learning_rate = 0.004\nbatch_size = 16\nepochs = 25\nschedule = "cosine"\nscale = 10',
    "hspnet": "learning_rate = 0.003\ngcn_learning_rate = 0.003\nbatch_size = 8\nepochs = 12\n"
    'schedule = "cosine"\nscale = 5',
}
# A random text tower hardly tells long prompts apart.
PROMPTS = "".join(
    f'workflow.prompts.{task}.{label} = "{word}"\n'
    for task, words in {"phase": "abcdefg", "cvs": "uvw"}.items()
    for label, word in zip(shipped()[task].labels, words, strict=True)
)
FAST = "micro_batch = 32\naveraging = false\n"


def settings(precision="float32", more=FAST):
    return "".join(
        f'[baselines.{head}]\n{recipe}\nprecision = "{precision}"\n{more}'
        for head, recipe in RECIPES.items()
    )


def change_settings(folder, extra):
    return write_study(folder, "cholec80", "endoscapes", extra=PROMPTS + extra)


def labelled_study(folder, extra):
    """Seven phases and three criteria. A frame is the sum of its labels' patterns, plus noise."""
    write_cholec80(folder / "cholec80", seconds=14)
    # One criterion at most, so that single-positive labels lose nothing.
    with patch("support.datasets.criteria_of", lambda _, step: np.eye(4)[step % 4, :3].tolist()):
        write_endoscapes(folder / "endoscapes", steps=16)
    study, _ = load_study(change_settings(folder, extra))
    rng = np.random.default_rng(0)
    patterns = rng.normal(0, 40, (len(study.labels.names), 4, 4, 3))
    for video, frames in study.labels.videos.items():
        for file, positive in zip(study.videos[video].files, frames.positives, strict=True):
            pixels = rng.normal(128 + patterns[positive].sum(0), 5).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels.repeat(8, 0).repeat(8, 1)).save(file)
    return folder


def attentive(tensors):
    """Random towers give much the same vector for any input, unless what they share is small."""
    tensors["token_embedding.weight"][-2:] *= 0.01  # the start and end tokens
    for name, tensor in tensors.items():
        if name.endswith(("bias", "positional_embedding", "class_embedding")):
            tensor *= 0.01
        elif name.endswith("attn.out_proj.weight") and name.startswith("visual"):
            tensor *= 10
    return tensors | {"logit_scale": torch.tensor(math.log(10))}


@pytest.fixture(scope="module", autouse=True)
def quickly():
    with small_frames():
        yield


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """By head. The ResNet's config has its frames shrunk."""
    clip, resnet = tmp_path_factory.mktemp("clip"), tmp_path_factory.mktemp("resnet")
    checkpoints.clip(clip, image_size=8, patch_size=8, layers=1, width=32)
    checkpoints.edit_weights(clip, attentive)
    checkpoints.resnet50(resnet)
    small = {"fixed_input_size": True, "input_size": [3, 16, 16]}
    config = json.loads((resnet / "config.json").read_text())
    checkpoints.edit_config(resnet, pretrained_cfg=config["pretrained_cfg"] | small)
    # DualCoOp trains neither tower, so it needs a pair that already agree.
    quick = "[finetune]\nlearning_rate = 0.002\nbatch_size = 8\nepochs = 6\naveraging = false"
    folder = labelled_study(tmp_path_factory.mktemp("aligned"), quick)
    finetune(folder, weights=clip, heads=["finetuned-no-gcn"], device="cpu")
    (aligned,) = folder.glob("runs/encoders/*")
    return {head: resnet if "resnet" in head else clip for head in RECIPES} | {"dualcoop": aligned}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, weights):
    folder = labelled_study(tmp_path_factory.mktemp("baselines"), settings())
    for head in RECIPES:
        finetune(folder, weights=weights[head], heads=[head], device="cpu")
    return folder


@pytest.fixture
def untrained(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "study", ignore=shutil.ignore_patterns("runs"))


def require_learned(folder, head):
    (run,) = runs_of(folder, head)
    found = held_out_map(folder, run)
    assert (found["phase"] + found["cvs"]) / 2 > 0.5  # random scores: 0.33, and rarely over 0.47
    if head == "dualcoop":  # which is not the doing of its aligned towers alone
        assert run.curves["train_loss"][-1] < run.curves["train_loss"][0] / 3


@pytest.mark.parametrize("head", RECIPES)
def test_learns_a_planted_signal(trained, head):
    require_learned(trained, head)


def test_each_is_a_row_with_its_own_set_up(trained):
    evaluation = evaluate_runs(trained)
    rows = [row for row in evaluation.to_json() if row["part"] == "test"]
    assert len(rows) == 2 * len(RECIPES)
    assert {row["head"]: (row["loss"], row["labels"], row["checkpoint"]) for row in rows} == {
        "resnet50-per-task": ("mean-cross-entropy", "partial", "map"),
        "clip-per-task": ("mean-cross-entropy", "partial", "map"),
        "resnet50-multitask": ("mean-cross-entropy", "partial", "partial-loss"),
        "dualcoop": ("asymmetric", "single", "map"),
        "vlpl": ("vlpl", "single", "map"),
        "hspnet": ("splc", "single", "map"),
    }
    assert runs_of(trained, "dualcoop")[0].details.variant == "on ViT patches"


def test_multitask_tests_the_epoch_with_the_lowest_summed_loss_on_logits(trained):
    (run,) = runs_of(trained, "resnet50-multitask")
    table = FrameTable(load_study(trained)[0].labels)
    rows = table.rows(run.videos["val"])
    logits = torch.from_numpy(scores_of(trained, run, "val"))
    truth, is_phase = torch.from_numpy(table.positive[rows]).float(), table.observed[rows, 0]
    summed = functional.cross_entropy(logits[is_phase, :7], truth[is_phase, :7])
    summed += functional.binary_cross_entropy_with_logits(
        logits[~is_phase, 7:], truth[~is_phase, 7:]
    )
    assert summed.item() == pytest.approx(min(run.curves["partial-loss"]), rel=1e-4)


@pytest.mark.parametrize(
    ("head", "trains"),
    [("clip-per-task", {"visual", "text", "scale"}), ("hspnet", {"visual"})],
)
def test_the_right_parts_of_clip_are_trained(trained, weights, head, trains):
    details = runs_of(trained, head)[0].details
    encoder = (details.models or {}).get("cvs", details).encoder
    folders = weights[head], trained / "runs" / encoder
    before, after = (load_file(folder / "open_clip_model.safetensors") for folder in folders)
    parts = {"visual": "visual.conv1.weight", "text": "text_projection", "scale": "logit_scale"}
    assert {part for part, n in parts.items() if not before[n].equal(after[n])} == trains


@pytest.mark.parametrize("head", RECIPES)
@pytest.mark.usefixtures("undrawn_timelines")
def test_a_saved_baseline_predicts_what_was_scored(trained, weights, head, tmp_path):
    (run,) = runs_of(trained, head)
    start = None if run.details.encoders else weights[head]
    frames = trained / "cholec80/frames/video51"
    result = predict(frames, trained, head=head, weights=start, out=tmp_path, device="cpu")
    assert run.videos["test"][-1] == "video51"
    scored = scores_of(trained, run)[-14:, :7]
    np.testing.assert_allclose(result.timelines[0].logits[:, :7], scored, atol=1e-3)


@pytest.mark.usefixtures("undrawn_timelines")
def test_a_resnet_predicts_with_the_normalisation_that_it_was_trained_with(untrained, weights):
    own = (
        "[encoders.resnet50-v1]\nnormalisation = { mean = [0.1, 0.2, 0.3], std = [0.5, 0.9, 0.5] }"
    )
    change_settings(untrained, settings() + own)
    head = "resnet50-multitask"
    finetune(untrained, weights=weights[head], heads=[head], epochs=1, device="cpu")
    (timeline,) = predict(untrained / "cholec80/frames/video51", untrained, device="cpu").timelines
    expected = scores_of(untrained, *runs_of(untrained, head))[-14:]
    np.testing.assert_allclose(timeline.logits, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("head", "loss", "stop"),
    [("resnet50-per-task", "mean_cross_entropy", 7), ("dualcoop", "asymmetric", 3)],
)
def test_a_resumed_run_matches_an_unbroken_one(untrained, weights, monkeypatch, head, loss, stop):
    """The first is stopped in its second task, with batch statistics and an average to restore."""
    change_settings(untrained, settings(more="micro_batch = 32\nsave_minutes = 0\n"))
    size = 16 if "task" in head else 32
    train = partial(
        finetune, untrained, weights=weights[head], heads=[head], epochs=2, batch_size=size,
        device="cpu",
    )  # fmt: skip
    train()
    expected = scores_of(untrained, *runs_of(untrained, head))
    shutil.rmtree(untrained / "runs")
    real, steps = getattr(losses, loss), []

    def interrupted(logits, targets):
        steps.extend([targets.epoch] * logits.requires_grad)
        if logits.requires_grad and len(steps) == stop:
            raise KeyboardInterrupt
        return real(logits, targets)

    monkeypatch.setattr(losses, loss, interrupted)
    with pytest.raises(KeyboardInterrupt):
        train()
    train()
    assert len(steps) == stop + 2  # the broken step again, and the last
    np.testing.assert_array_equal(scores_of(untrained, *runs_of(untrained, head)), expected)
    assert not list((untrained / "runs" / "unfinished").iterdir())


def test_options_that_do_not_fit_are_named(trained, weights):
    head = "resnet50-multitask"
    result = finetune(
        trained, weights=weights[head], heads=[head], last_blocks=1, losses=["hill"], device="cpu"
    )
    assert "1 up to date" in str(result)
    assert {f"--{name} does not apply to '{head}'." for name in ("last-blocks", "loss")} <= {
        problem.message for problem in result.problems if problem.notice
    }
    with pytest.raises(SurgError, match="both a CLIP and a ResNet"):
        finetune(trained, weights=weights[head], heads=[head, "vlpl"])


@pytest.mark.parametrize("head", ["resnet50-multitask", "dualcoop", "hspnet"])
def test_runs_in_mixed_precision_with_checkpointing(untrained, weights, head):
    change_settings(untrained, settings("bfloat16", FAST + "gradient_checkpointing = true\n"))
    finetune(untrained, weights=weights[head], heads=[head], epochs=1, batch_size=32, device="cpu")
    (run,) = runs_of(untrained, head)
    assert run.details.precision == "bfloat16" and np.isfinite(scores_of(untrained, run)).all()


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("head", RECIPES)
def test_learns_on_a_gpu_in_mixed_precision(tmp_path, weights, head):
    labelled_study(tmp_path, settings("auto"))
    finetune(tmp_path, weights=weights[head], heads=[head], epochs=30, device="cuda")
    require_learned(tmp_path, head)
