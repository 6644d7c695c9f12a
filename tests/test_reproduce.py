"""Both papers' grids, end to end, with tiny random encoders on synthetic footage."""

import csv
import shlex
from types import SimpleNamespace

import pytest
from support import checkpoints
from support.datasets import write_cholec80, write_cholect50, write_endoscapes, write_study
from support.inception import use_tiny_inception
from support.sheets import messages, touch_videos, write_sheet
from support.videos import write_video
from support.workflow_heads import labelled_study
from typer.testing import CliRunner

import surg
from surg.cli import app

BACKBONES = ["videomae", "vivit", "xclip", "dinov3", "vjepa2"]
BASELINES = {
    "resnet50-per-task",
    "clip-per-task",
    "resnet50-multitask",
    "dualcoop",
    "vlpl",
    "hspnet",
}
SET_UPS = {(loss, labels) for loss in ("hill", "splc", "wan") for labels in ("single", "partial")}


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def table(folder, pattern):
    (path,) = (folder / "runs" / "tables").glob(f"{pattern}.csv")
    assert r"$\pm$" in path.with_suffix(".tex").read_text(encoding="utf-8")
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/fold-*/run.json")}


def rated_study(folder, videos=4):
    rows = [[f"v{n}", 1 + n % 5, f"Synthetic remark {n}"] for n in range(videos)]
    write_sheet(folder / "ratings.csv", [["video", "Flow", "comment"], *rows])
    return folder


def test_the_skill_grid_goes_on_past_a_missing_backbone_and_then_adds_it(tmp_path, monkeypatch):
    use_tiny_inception(tmp_path, monkeypatch)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (folder := tmp_path / "study").mkdir()
    for number in range(4):
        write_video(folder / "videos" / f"v{number}.mp4", count=16, seed=number)
    (rated_study(folder) / "surg.toml").write_text(
        f"[paper]\nwidth = 8\nregressor_width = 4\n[split]\nfolds = 2\n"
        f"[encoders.gpt2]\nweights = '{checkpoints.checkpoint('gpt2')}'\n"
    )
    weights = {name: checkpoints.checkpoint(name) for name in BACKBONES}
    options = {"epochs": 1, "pretrain_size": "tiny", "exact": True, "device": "cpu"}
    first = surg.reproduce("skill", folder, weights=weights | {"dinov3": None}, **options)
    (error,) = messages(first)
    assert "dinov3" in error and "The tables are incomplete" in str(first)
    assert [step.options["backbones"] for step in first.unfinished] == [["dinov3"]] * 2

    done = stamps(folder)
    second = surg.reproduce("skill", folder, only=["dinov3", "vivit"], weights=weights, **options)
    assert not messages(second) and done.items() < stamps(folder).items()
    for setting in ("video-only", "with-comments"):
        rows = [row for row in table(folder, f"{setting}*by-sampler") if row["Head"] == "paper"]
        assert {row["Backbone"] for row in rows} == {*BACKBONES, "surgical-ssl"}
        assert all(float(r[f"{own} MAE sd"]) > 0 for r in rows for own in ("ca", "uniform"))
    assert "surgical-ssl" in (folder / "report.html").read_text(encoding="utf-8")
    plan = surg.reproduce("skill", folder, dry_run=True)
    assert "surg pretrain" not in plan.text() and "used as it is" in messages(plan, notice=True)[0]


def test_the_workflow_grid_gives_the_papers_tables(tmp_path):
    write_cholec80(tmp_path / "c80", videos=(3, 41, 51))
    write_cholect50(tmp_path / "t50", videos=(1, 8, 6), seconds=4)
    write_endoscapes(tmp_path / "endoscapes", train=(5,), steps=4)
    folder = write_study(tmp_path, "c80", "t50", "endoscapes")
    checkpoints.clip(clip := tmp_path / "clip", image_size=8, patch_size=8, layers=1, width=8)
    weights = {"clip": clip, "clip-rn50": clip, "resnet50-v1": checkpoints.checkpoint("resnet50")}
    options = {"epochs": 1, "device": "cpu"}
    surg.finetune(
        folder, heads=["finetuned-no-gcn"], labels=["single"], weights=clip, seeds=2, **options
    )
    done = stamps(folder)
    result = surg.reproduce("workflow", folder, weights=weights, seeds=1, **options)
    assert not messages(result) and len(done) == 2 and done.items() < stamps(folder).items()
    for task, title in {"phase": "phases", "cvs": "critical", "triplet": "action"}.items():
        rows = [r.model for r in result.evaluation.rows if (r.task, r.part) == (task, "test")]
        assert {m.head for m in rows} == {"finetuned", "finetuned-no-gcn", "prevalence", *BASELINES}
        assert {(m.loss, m.labels) for m in rows if m.head == "finetuned"} == SET_UPS
        assert len(table(folder, f"{title}*test*")) == len(rows) == 14
    assert {row["Model"].split()[0] for row in table(folder, "losses*test*")} == {
        "finetuned", "finetuned-no-gcn", "hspnet",
    }  # fmt: skip
    assert "Losses and label set-ups" in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "words",
    [
        ["skill", "--exact", "--pretrain-videos", "a b", "--weights", "vivit=c=d", "--epochs", 3],
        ["workflow", "--weights", "clip-rn50=e", "--split", "cholect50", "--device", "cpu"],
        ["workflow", "--frozen"],
    ],
)
def test_the_listed_commands_make_the_calls_that_a_run_makes(words, tmp_path, monkeypatch):
    if words[0] == "skill":
        touch_videos(rated_study(tmp_path), *(f"v{n}" for n in range(4)))
    else:
        labelled_study(tmp_path, seconds=2)
    calls = []

    def record(folder, backbones=(), samplers=(), **options):
        options |= {"folder": folder, "backbones": backbones, "samplers": samplers}
        defaults = [("device", "auto"), ("wait", 60)]
        calls.append({k: str(v) for k, v in options.items() if v and (k, v) not in defaults})
        return SimpleNamespace(problems=[], text=str)

    for name in ("extract_features", "pretrain", "train_heads", "finetune", "evaluate_runs"):
        monkeypatch.setitem(vars(surg), name, record)
    listed = run("reproduce", *words, "--study", tmp_path, "--dry-run").stdout.splitlines()
    assert not calls and not (tmp_path / "cache").exists()
    for line in listed:
        assert run(*shlex.split(line)[1:]).exit_code == 0
    assert run("reproduce", *words, "--study", tmp_path).exit_code == 0
    assert calls[: len(listed)] == calls[len(listed) :] and len(listed) > 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["skill"], "Run `surg reproduce workflow`"),
        (["workflow", "--head", "dualcop"], "Did you mean 'dualcoop'"),
        (["workflow", "--weights", "some/folder"], "give BACKBONE=PATH"),
        (["workflow", "--weights", "vivit=x"], "Choose from: clip"),
        (["workflow", "--frozen", "--weights", "clip=absent"], "weights of 'clip' are not at"),
    ],
)
def test_mistakes_are_named(words, message, tmp_path):
    result = run("reproduce", *words, "--study", labelled_study(tmp_path, seconds=2))
    assert result.exit_code == 1 and message in result.stderr
