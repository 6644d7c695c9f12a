"""The temporal heads, on synthetic features."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from joblib.externals.loky.backend.context import set_start_method
from scipy.special import expit
from support.caches import fill_cache
from support.datasets import planted_features, write_cholect50, write_endoscapes, write_study
from support.workflow_heads import planted_study, runs_of, scores_of

from surg.commands.evaluate import evaluate_runs
from surg.heads.catalogue import Catalogue
from surg.heads.inputs import Steps
from surg.heads.workflow import temporal_folds
from surg.heads.workflow.temporal_network import Stage, TemporalNetwork
from surg.heads.workflow.temporal_optimiser import Muon
from surg.heads.workflow.temporal_video import LONGEST_GAP, Slots, usual_step
from surg.prediction.choice import Wanted
from surg.prediction.timeline_model import choose_timeline_model
from surg.runs.store import RunStore
from surg.train.heads import train_heads
from surg.workspace import load_study

HEADS = ["temporal-causal", "temporal-offline"]
SURGERIES, SECONDS = (1, 2, 4, 5, 13, 15, 8, 6), 210  # 8 is validated on and 6 tested
SETTINGS = """
[workflow]
phases_from_cholect50 = true
[temporal]
stages = 1
layers = 3
channels = 16
epochs = 20
learning_rate = 0.02
dropout = 0.0
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Phases under so much noise that one frame says little. Endoscapes has no phases."""
    folder = tmp_path_factory.mktemp("temporal")
    write_cholect50(folder / "t50", SURGERIES, SECONDS, footage=False)
    write_endoscapes(folder / "endoscapes", footage=False)
    write_study(folder, "t50", "endoscapes", extra=SETTINGS)
    videos = [f"VID{n:02}" for n in SURGERIES] + [f"endoscapes{n}" for n in (5, 6, 122, 162)]
    for video in videos:  # labels without footage are read only for videos that the cache knows
        fill_cache(folder).index.put(video, {"content": video, "key": video})
    labels = load_study(folder)[0].labels
    features, _ = planted_features(labels, width=8, noise=1.5)
    durations = {video: len(own) for video, own in features.items()}
    fill_cache(folder, features, "clip", "labelled", durations)
    assert not train_heads(folder, heads=["linear", *HEADS], device="cpu").problems
    return folder


def in_use(folder, head):
    """A head as `surg predict` uses it, and the test surgery's features and phases."""
    store = RunStore(folder)
    chosen = choose_timeline_model(store, Catalogue(store.study), Wanted(head))

    def logits(features, times):
        inputs = SimpleNamespace(
            frames=features.__getitem__,
            frame_counts=[len(features)],
            steps={"new": Steps(features, times, np.arange(len(times)))},
            has_output=lambda name: False,
            derived=lambda name, compute: compute(),
        )
        return chosen.predictor.head.apply(chosen.predictor.members[None][0], inputs)

    predictor = SimpleNamespace(logits=logits, tasks=chosen.tasks, model=chosen.predictor.model)
    phases = store.study.labels.videos["VID06"].positives[:, :7].argmax(1)
    return predictor, store.cache.features("clip")["VID06"], phases


def test_context_beats_single_frames_and_is_reported_apart(folder):
    result = evaluate_runs(folder)
    rows = [row for row in result.to_json() if row["part"] == "test"]
    f1 = {row["head"]: row["metrics"]["f1"] for row in rows if row["task"] == "phase"}
    assert min(f1[head] for head in HEADS) > f1["linear"] + 0.1
    assert {row["task"] for row in rows if row["head"] in HEADS} == {"phase"}
    for table in result.tables:
        heads = [row[0].split()[0] for row in table.rows]
        assert (heads == HEADS) if "temporal" in table.title else not set(heads) & set(HEADS)


@pytest.mark.parametrize("head", HEADS)
def test_saved_weights_give_the_scores_that_were_evaluated(folder, head):
    predictor, features, _ = in_use(folder, head)
    (run,) = runs_of(folder, head)
    assert [task.name for task in predictor.tasks] == ["phase"] and run.details.time_step == 1
    logits = predictor.logits(features, np.arange(SECONDS))
    np.testing.assert_allclose(logits, scores_of(folder, run)[:SECONDS], atol=1e-3)
    np.testing.assert_allclose(expit(logits[:, :7]).sum(1), 1, atol=1e-4)


def test_prediction_prefers_a_model_of_every_task(folder):
    assert in_use(folder, None)[0].model.head == "linear"


@pytest.mark.parametrize("head", HEADS)
def test_only_the_offline_head_sees_the_future(folder, head):
    """Later frames are changed or absent, in even, crowded and ragged video."""
    predictor, features, _ = in_use(folder, head)
    rng, unmoved = np.random.default_rng(0), []
    for gaps in (1, 0.25, rng.exponential(2, SECONDS)):
        times = np.cumsum(np.ones(SECONDS) * gaps)
        whole = predictor.logits(features, times)
        for now in rng.integers(1, SECONDS - 20, 4):
            changed = np.concatenate([features[:now], -features[now:]])
            for other in (
                predictor.logits(changed, times),
                predictor.logits(features[:now], times[:now]),
            ):
                unmoved.append(np.allclose(other[:now], whole[:now], atol=1e-3))
    assert all(unmoved) if head == "temporal-causal" else not any(unmoved)


@pytest.mark.parametrize("head", HEADS)
def test_gaps_and_other_frame_rates_keep_their_time(folder, head):
    predictor, features, phases = in_use(folder, head)
    times = np.arange(SECONDS)
    thrice = predictor.logits(features.repeat(3, 0), np.arange(3 * SECONDS) / 3 + 1 / 3)
    assert np.mean(thrice[:, :7].argmax(1) == phases.repeat(3)) > 0.8
    kept = (times % 2 == 0) & ((times < 70) | (times > 110))
    sparse = predictor.logits(features[kept], times[kept])[:, :7].argmax(1)
    alone = in_use(folder, "linear")[0].logits(features[kept], times[kept])[:, :7].argmax(1)
    assert np.mean(sparse == phases[kept]) > np.mean(alone == phases[kept])
    assert np.isfinite(predictor.logits(features[:1], times[:1])).all()


def test_frames_take_their_slots():
    slots = Slots.at(np.array([4.0, 6.1, 6.5, 7.9, 14, 1e9]), step=2)
    assert slots.of_frames.tolist() == [2, 3, 3, 4, 7, 7 + LONGEST_GAP] and slots.depth == 2
    assert [own.tolist() for own in slots.pick(1)] == [[2, 3, 4, 7, 263], [0, 2, 3, 4, 5]]
    assert usual_step([np.array([0, 25, 50, 75, 900.0]), np.array([3.0])]) == 25
    assert usual_step([np.array([3.0]), np.array([2.0, 2.0])]) == 1


@pytest.mark.parametrize("causal", [True, False])
def test_a_stage_equals_dilated_convolutions(causal):
    torch.manual_seed(0)
    stage, frames = Stage(4, 3, 2, causal), torch.randn(20, 4)
    hidden = frames
    for reach, dilated, mixing in zip((1, 2, 4), stage.dilated, stage.mixing, strict=True):
        kernel = dilated.weight.view(4, 3, 4).transpose(1, 2)
        padding = 2 * reach if causal else reach
        found = torch.conv1d(hidden.T, kernel, dilated.bias, padding=padding, dilation=reach)
        hidden = hidden + mixing(found.T[:20].relu())
    torch.testing.assert_close(stage(frames), stage.out(hidden))


def test_later_stages_stay_causal_and_each_task_has_its_own_softmax():
    torch.manual_seed(0)
    features = torch.randn(30, 5, requires_grad=True)
    network = TemporalNetwork(torch.nn.Linear(5, 8), [2, 3], 3, 4, 8, causal=True)
    likelihood = network(features, torch.arange(30) * 2)
    for task in likelihood.exp().split([2, 3], 2):
        torch.testing.assert_close(task.sum(2), torch.ones(3, 30))
    likelihood[:, 17].sum().backward()
    assert features.grad.any(1).tolist() == [True] * 18 + [False] * 12


def test_a_study_without_a_one_of_task_is_told_so(tmp_path):
    result = train_heads(planted_study(tmp_path), heads=HEADS[:1], device="cpu")
    (error,) = (problem.message for problem in result.problems if not problem.notice)
    assert "needs a one-of task" in error


def test_muon_steps_as_torchs_muon_and_adamw_do():
    torch.manual_seed(0)
    ours = [torch.randn(shape, requires_grad=True) for shape in [(6, 9), (6, 9), (9, 4), (3, 6)]]
    theirs = [weight.detach().clone().requires_grad_() for weight in ours]
    optimisers = [
        Muon(ours, set(ours[:3]), 0.1, 0.2),
        torch.optim.Muon(theirs[:3], 0.1, 0.2, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[3:], 0.1, weight_decay=0.2),
    ]
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn_like(one)
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours, theirs, atol=5e-3, rtol=0)  # theirs is in bfloat16


@pytest.fixture
def joblib_forks(forkserver):
    set_start_method("forkserver", force=True)
    yield
    set_start_method("loky", force=True)


@pytest.mark.usefixtures("joblib_forks")
def test_folds_side_by_side_equal_folds_in_turn(folder, tmp_path, monkeypatch):
    scores = []
    for processes in (1, 2):
        monkeypatch.setattr(temporal_folds, "_processes", lambda _, count=processes: count)
        study = shutil.copytree(folder, tmp_path / str(processes), ignore=lambda *_: ["runs"])
        assert not train_heads(study, heads=HEADS[:1], seeds=2, epochs=1, device="cpu").problems
        scores.append([scores_of(study, run) for run in runs_of(study, HEADS[0])])
    assert len(scores[0]) == 2
    np.testing.assert_array_equal(*scores)
