"""A user's own heads and losses, from a script and from surg.toml."""

import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from support import workflow_heads
from support.auto import exercise, write_ratings
from support.planted import plant_study
from support.runs import saved_runs, tensors
from support.studies import quarters
from support.videos import write_video
from torch import nn
from typer.testing import CliRunner

import surg
from surg.cli import app
from surg.errors import SurgError
from surg.heads import registry
from surg.heads.contract import Fitted, Head, Learned
from surg.heads.custom.code import code_digest

MODULE = """
import logging
from torch import nn

GAIN = 1.0
log = logging.getLogger(__name__)

class Net(nn.Linear):
    def forward(self, features):
        return GAIN * super().forward(features)

def build(width, outputs, bias=False):
    log.info("Building")
    return Net(width, outputs, bias)

def squared(logits, targets, power=2):
    return ((logits.sigmoid() - targets.positive.float()) ** power * targets.observed).sum()
"""
TABLES = """
[heads.mine]
build = "my_code:build"
input = "frames"
params = {bias = true}
epochs = 2
[losses.squared]
function = "my_code:squared"
"""


def mlp(width, outputs, hidden=8):
    return nn.Sequential(nn.LazyLinear(hidden), nn.Tanh(), nn.Linear(hidden, outputs))


class Smoothing(nn.Module):
    def __init__(self, width, outputs):
        super().__init__()
        self.convolution = nn.Conv1d(width, outputs, 3, padding=1)

    def forward(self, frames):
        return self.convolution(frames.mT).mT


class Pooling(nn.Linear):
    def forward(self, tokens):
        return super().forward(tokens.mean(1))


def binary(logits, targets):
    losses = nn.functional.binary_cross_entropy_with_logits(
        logits, targets.positive.float(), reduction="none"
    )
    return (losses * targets.observed).sum()


def absolute(predicted, rated):
    return (predicted - rated).abs().mean()


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return workflow_heads.planted_study(tmp_path_factory.mktemp("planted"))


@pytest.fixture
def folder(planted, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return shutil.copytree(planted, tmp_path / "study")


def trained(result):
    return {model.title for model, tally in result.tallies.items() if tally.trained}


def test_workflow_heads_learn_beside_the_baselines_and_stand_in_the_right_table(folder):
    recipe = {"epochs": 8, "learning_rate": 0.05}
    frames = surg.head_from_module("mlp", mlp, input="frames", params={"hidden": 16}, **recipe)
    sequence = surg.head_from_module("smooth", Smoothing, input="sequence", **recipe)
    surg.train_heads(folder, heads=[frames, sequence, "linear"], losses=[binary], device="cpu")
    runs = saved_runs(folder)
    assert len({run.parts for run in runs}) == 1 and len(runs) == 4
    for run in saved_runs(folder, loss="binary"):
        assert min(workflow_heads.held_out_map(folder, run).values()) > 0.75, run.model.head

    surg.train_heads(folder, heads=["linear"], device="cpu")  # without the script's code
    result = surg.evaluate_runs(folder, report=True)
    assert not [p for p in result.problems if "mlp" in str(p) or "smooth" in str(p)]
    for table in result.tables[:4]:
        heads = {row[0].split()[0] for row in table.rows}
        assert heads == (
            {"smooth"} if "temporal" in table.title else {"prevalence", "linear", "mlp"}
        )


def test_a_skill_head_learns_and_counts_in_the_verdict(tmp_path):
    study = plant_study(tmp_path, trainees=5, attempts=8, comments=False)
    study.rows[0]["Flow"] = study.rows[1]["Flow"] = study.rows[2]["Flow"] = ""
    study.write_sheet()
    head = surg.head_from_module("pooled", Pooling, input="clip", epochs=5, learning_rate=0.03)
    surg.train_heads(tmp_path, heads=[head], losses=[absolute], split="louo", device="cpu")
    rows = {row["head"]: row for row in surg.evaluate_runs(tmp_path, report=True).to_json()}
    assert rows["pooled"]["unseen"]["mse"] < 0.5 * rows["mean"]["unseen"]["mse"]
    assert saved_runs(tmp_path, head="pooled")[0].model.loss == "absolute"


def test_a_module_that_is_built_once_carries_nothing_from_fold_to_fold(tmp_path):
    plant_study(tmp_path, trainees=4, comments=False)
    module = Pooling(12, 2)
    start = module.weight.detach().clone()
    head = surg.head_from_module("once", lambda width, outputs: module, input="clip", epochs=2)

    def second_fold(folds):
        shutil.rmtree(tmp_path / "runs", ignore_errors=True)
        surg.train_heads(tmp_path, heads=head, losses=["mse"], folds=folds, device="cpu")
        return tensors(tmp_path, saved_runs(tmp_path, head="once", loss=None)[-1])

    np.testing.assert_equal(second_fold([1, 2]), second_fold([2]))
    assert torch.equal(module.weight, start)


def test_surg_toml_gives_the_cli_a_head_whose_code_is_part_of_the_key(folder):
    def cli(*arguments):
        result = CliRunner().invoke(app, [*arguments, "--study", str(folder)])
        assert result.exit_code == 0, result.output
        return result.output

    workflow_heads.change_settings(folder, TABLES)
    (code := folder / "my_code.py").write_text(MODULE)
    train = partial(cli, "train-heads", "--head=mine", "--loss=squared", "--device=cpu")
    assert "mine (clip, squared): 1 trained" in train()
    code.write_text("# A remark.\n" + MODULE + "def unused(): ...")
    assert "mine (clip, squared): 1 up to date" in train()
    for old, new in {"GAIN = 1.0": "GAIN = 2.0", "power=2": "power=4"}.items():
        code.write_text(code.read_text().replace(old, new))
        assert "mine was trained by an older version" in cli("evaluate")
        assert "mine (clip, squared): 1 trained" in train()

    moved = shutil.copytree(folder, folder.parent / "moved")
    assert not trained(surg.train_heads(moved, heads="mine", losses="squared"))
    code.write_text("raise SystemExit(2)")
    assert "mine (squared, partial)" in cli("evaluate")
    code.unlink()
    assert "mine (squared, partial)" in cli("evaluate")
    with pytest.raises(SurgError, match=r"\[heads.mine\]: importing my_code:build failed"):
        surg.train_heads(folder, heads=["mine"])
    assert "importing my_code:build" in str(surg.check_study(folder).problems)
    assert len(saved_runs(folder, head="mine")) == 1


def digest_of(source):
    names = {"__name__": "a_script"}
    exec(compile(source, "<cell>", "exec"), names)
    return code_digest(names["build"])


SCRIPT = """
import argparse, functools, torch
SIZES, TABLE, calls = {"hidden": 4}, torch.ones(2), 0
def helper(x): return x + 1
ARGS, LOG = argparse.Namespace(fold=1, heads=2), []
class Base(torch.nn.Module):
    @property
    def scale(self): return 2
    @functools.cached_property
    def depth(self): return 11
class Net(Base):
    def forward(self, x): return helper(x) * self.scale if x in {"a", "b", "c"} else x.relu()
def maker(gain):
    @torch.no_grad()
    def build(width, outputs, depth=3): return Net(), SIZES, TABLE, gain, ARGS.heads, LOG.append(1)
    return build
build = maker(5)
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("x + 1", "x + 2"), ("return 2", "return 3"), ('"hidden": 4', '"hidden": 8')],
        *[("ones(2)", "zeros(2)"), ("maker(5)", "maker(6)"), ("depth=3", "depth=4")],
        *[("x.relu()", "x.tanh()"), ("heads=2", "heads=4"), ("return 11", "return 12")],
    ],
)
def test_an_edit_of_anything_that_the_code_reaches_changes_its_digest(old, new):
    assert digest_of(SCRIPT) == digest_of(f"# A remark\n{SCRIPT}\ncalls = 7\ndef other(): ...")
    assert digest_of(SCRIPT) == digest_of(SCRIPT.replace("fold=1", "fold=2") + "LOG.append(0)")
    assert digest_of(SCRIPT.replace(old, new)) != digest_of(SCRIPT)


def test_a_digest_follows_imports_and_is_the_same_in_another_process(tmp_path):
    (tmp_path / "script.py").write_text(
        "import first\nfrom surg.heads.custom.code import code_digest\n"
        "def build():\n    from folder import second\n"
        "    return getattr(first, 'n' + 'et')(), second, 'a' in {'a', 'b', 'c', 'd'}\n"
        "print(code_digest(build))"
    )

    def digest(first, second):
        (tmp_path / "first.py").write_text(f"def net(): return {first}")
        (tmp_path / "folder").mkdir(exist_ok=True)
        (tmp_path / "folder/second.py").write_text(f"LAYERS = {second}")
        return subprocess.check_output([sys.executable, "-B", tmp_path / "script.py"])

    digests = [digest(*sizes) for sizes in [(1, 1), (1, 1), (2, 1), (1, 2)]]
    assert digests[0] == digests[1] and len(set(digests)) == 3


def failing(width, outputs):
    return nn.Linear(width, outputs, colour="red")


def in_place(width, outputs):
    return nn.Sequential(nn.Linear(width, outputs), nn.Sigmoid(), nn.Dropout(inplace=True))


def unreduced(logits, targets):
    return logits**2


def hill(logits, targets): ...


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (failing, {}, r"'mine' failed at .*test_own_heads.py, line \d+: TypeError"),
        (lambda width, outputs: nn.Linear(width, 2), {}, r"it gave \(2, 2\), and not \(2, 103\)"),
        (lambda width, outputs: 3, {}, "torch.nn.Module"),
        (nn.Linear(2, 2), {}, "a new module for each fold"),
        (in_place, {}, "Training the head 'mine' failed: RuntimeError"),
        (nn.Linear, {"losses": nn.PReLU()}, "weights to learn"),
        (nn.Linear, {"losses": [unreduced]}, "must return one number"),
        (nn.Linear, {"losses": [lambda logits, targets: 0]}, "Define it with `def`"),
        (nn.Linear, {"losses": [hill]}, "name of a built-in"),
        (nn.Linear, {"name": "linear"}, "name of a built-in"),
        (nn.Linear, {"input": "clip"}, "not for workflow"),
        (nn.Linear, {"input": "video"}, "'frames', 'sequence' or 'clip'"),
    ],
)
def test_mistakes_are_named(folder, build, options, message):
    with pytest.raises(SurgError, match=message):
        name, kind = options.get("name", "mine"), options.get("input", "frames")
        head = surg.head_from_module(name, build, input=kind)
        surg.train_heads(folder, heads=[head], losses=options.get("losses", ()), device="cpu")


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filmed")
    for number in range(5):
        write_video(folder / f"videos/v{number}.mp4", exercise(1 - number / 8, number), fps=20)
    write_ratings(folder, {f"v{number}": np.full(3, 4 - number / 2) for number in range(5)})
    surg.extract_features(folder, [quarters()], ["uniform"])
    return folder


def predicted(folder, run, **options):
    video = folder / "videos" / f"{run.videos['test'][0]}.mp4"
    (row,) = surg.predict(video, folder, weights=quarters(), **options).to_json()
    return [score["value"] for score in row["scores"].values()]


def test_a_scripts_head_predicts_only_when_it_is_passed_in(filmed, tmp_path):
    folder = shutil.copytree(filmed, tmp_path / "study")
    head = surg.head_from_module("pooled", Pooling, input="clip", epochs=2)
    surg.train_heads(folder, heads=[head], folds=[1], device="cpu")
    (run,) = saved_runs(folder, head="pooled")
    expected = tensors(folder, run)["test/scores"][0]
    assert predicted(folder, run, head=head) == pytest.approx(expected, abs=1e-4)
    saved = surg.save_model(tmp_path / "model.safetensors", folder, head=head).path
    assert predicted(folder, run, head=head, model=saved) == pytest.approx(expected, abs=1e-4)
    for stored in (saved, folder / "runs" / run.place / "run.json"):
        assert b"Pooling" not in stored.read_bytes() and b"test_own" not in stored.read_bytes()

    for options in ({"head": "pooled"}, {"model": saved}):
        with pytest.raises(SurgError, match="code of the head 'pooled' is not at hand"):
            predicted(folder, run, **options)
    edited = surg.head_from_module("pooled", Pooling, input="clip", params={"bias": False})
    with pytest.raises(SurgError, match="changed after training"):
        predicted(folder, run, head=edited)


@pytest.mark.parametrize(("build", "kind"), [(mlp, "frames"), (Smoothing, "sequence")])
@pytest.mark.usefixtures("undrawn_timelines")
def test_a_scripts_head_draws_the_timeline_that_was_scored(tmp_path, build, kind):
    folder = workflow_heads.labelled_study(tmp_path, seconds=4)
    surg.extract_features(folder, [quarters()])
    head = surg.head_from_module("mine", build, input=kind, epochs=1)
    surg.train_heads(folder, heads=[head], device="cpu")
    (run,) = saved_runs(folder, head="mine")
    video = folder / "t50/videos/VID06"
    (timeline,) = surg.predict(video, folder, head=head, weights=quarters()).timelines
    np.testing.assert_allclose(timeline.logits, tensors(folder, run)["test/scores"][:4], atol=1e-4)
    with pytest.raises(SurgError, match="No such model"):
        surg.predict(video, folder, weights=quarters())
    surg.train_heads(folder, heads="linear", epochs=1, device="cpu")
    workflow_heads.change_settings(folder, "[workflow]\nrate = 0.5")
    assert "'mine' was not considered" in str(
        surg.predict(video, folder, weights=quarters()).problems
    )
    (timeline,) = surg.predict(video, folder, head=head, weights=quarters()).timelines
    assert timeline.step == (1 if kind == "sequence" else 2)  # as it learned, or as it is told


def test_a_head_that_reads_a_time_series_needs_only_its_line_in_the_registry(
    filmed, tmp_path, monkeypatch
):
    def apply(learned, inputs):
        steps = np.array([len(entry.read("motion")) for entry in inputs.output("motion")])
        return learned.weights["slope"] * steps[:, None]

    def fit(jobs):
        for job in jobs:
            weights = {"slope": np.full(3, 0.1)}
            yield Fitted(job.held_out(apply(Learned(weights), job.inputs)), weights)

    head = Head("steps", "skill", ("motion",), fit, apply)
    monkeypatch.setitem(registry.HEADS, "steps", head)
    folder = shutil.copytree(filmed, tmp_path / "study")
    surg.train_heads(folder, heads=["steps"], folds=[1])
    (run,) = saved_runs(folder, head="steps")
    assert set(run.inputs) == {"ratings", "motion"}
    assert "steps" in {row["head"] for row in surg.evaluate_runs(folder, report=True).to_json()}
    expected = tensors(folder, run)["test/scores"][0]
    assert predicted(folder, run, head="steps") == pytest.approx(expected)
