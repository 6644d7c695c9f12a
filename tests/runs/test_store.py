"""No result is lost, stale or silently wrong, whatever happens to runs/ or beside a training."""

import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from support import workflow_heads
from support.caches import fill_cache
from support.datasets import planted_features, write_cholect50, write_study
from support.planted import plant_study
from support.runs import saved_runs

import surg
from surg.errors import SurgError
from surg.heads.registry import HEADS, LOSSES
from surg.runs import store as store_module
from surg.runs.store import RunStore
from surg.workspace import load_study

train = partial(surg.train_heads, heads=["auto"], settings=["video"], split="video")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    study = plant_study(tmp_path_factory.mktemp("skill"), trainees=4)
    surg.train_heads(study.folder, heads=["auto"], split="video")
    return study


@pytest.fixture
def study(original, tmp_path):
    folder = shutil.copytree(original.folder, tmp_path / "study")
    return replace(original, folder=folder, rows=[dict(row) for row in original.rows])


@pytest.fixture(scope="module")
def surgeries(tmp_path_factory):
    folder = workflow_heads.planted_study(tmp_path_factory.mktemp("workflow"))
    surg.train_heads(folder, epochs=1, device="cpu")
    return folder


@pytest.fixture
def workflow(surgeries, tmp_path):
    return shutil.copytree(surgeries, tmp_path / "study")


def change_a_rating(study):
    study.rows[0]["Flow"] = 1 + study.rows[0]["Flow"] % 5
    study.write_sheet()


def folder_of(study, head="auto"):
    return study.folder / "runs" / study.runs(head=head, setting="video")[0].model.folder


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def scored(folder):
    """The folds of each scored model, and all that was said."""
    result = surg.evaluate_runs(folder)
    rows = [row for row in result.to_json() if row["part"] == "test"]
    folds = {(row["head"], row["setting"]): row["folds"] for row in rows}
    return folds, " ".join(map(str, result.problems))


def retrained(result):
    return {model.title for model, tally in result.tallies.items() if tally.trained}


def during_fit(monkeypatch, name, meanwhile):
    """Call `meanwhile` once, as if another command ran while this head is being fitted."""
    head = HEADS[name]

    def fit(jobs):
        monkeypatch.setitem(HEADS, name, head)
        meanwhile()
        return head.fit(jobs)

    monkeypatch.setitem(HEADS, name, replace(head, fit=fit))


@pytest.mark.parametrize("overtaken_in", ["mean", "auto"])
def test_commands_for_other_folds_keep_each_others_runs(study, monkeypatch, overtaken_in):
    change_a_rating(study)
    during_fit(monkeypatch, overtaken_in, lambda: train(study.folder, folds=[2]))
    assert not train(study.folder, folds=[1]).problems[1:]
    folds, _ = scored(study.folder)
    assert folds["auto", "video"] == folds["mean", "video"] == 2


def test_a_run_that_is_replaced_in_the_moment_of_its_retirement_stays(study, monkeypatch):
    change_a_rating(study)
    take = store_module.take

    def overtaken(path):
        if path.name == "fold-2-seed-0":
            monkeypatch.setattr(store_module, "take", take)
            train(study.folder, folds=[2])
        return take(path)

    monkeypatch.setattr(store_module, "take", overtaken)
    train(study.folder, folds=[1])
    assert [run.fold for run in study.runs(head="mean")] == [1, 2]


def test_a_slow_command_does_not_replace_the_work_of_one_that_read_newer_ratings(
    study, monkeypatch
):
    def rate_and_train():
        change_a_rating(study)
        train(study.folder)

    change_a_rating(study)
    during_fit(monkeypatch, "auto", rate_and_train)
    assert "ratings changed while auto" in str(train(study.folder).problems[-1])
    assert not retrained(train(study.folder))
    assert scored(study.folder)[0]["auto", "video"] == 5
    surg.save_model(study.folder / "model.safetensors", study.folder)


def test_two_recipes_at_once_never_share_a_row(study, monkeypatch):
    paper = partial(train, study.folder, heads=["paper"], device="cpu")
    during_fit(monkeypatch, "paper", lambda: paper(folds=[2, 3], epochs=1))
    paper(folds=[1], epochs=2)
    folds, said = scored(study.folder)
    assert folds["paper", "video"] == 2 and "trained in different ways, so 1 are left out" in said


@pytest.mark.parametrize("name", ["backup", "a-{}", "{} copy", "{}.bak"])
def test_a_backup_inside_runs_is_neither_scored_nor_touched(study, name):
    model = folder_of(study)
    backup = shutil.copytree(model, model.with_name(name.format(model.name)))
    before = files_in(backup)
    assert scored(study.folder)[0]["auto", "video"] == 5
    change_a_rating(study)
    train(study.folder)
    assert not retrained(train(study.folder))
    assert scored(study.folder)[0]["auto", "video"] == 5
    assert files_in(backup) == before


def test_a_renamed_folder_blocks_nothing_and_is_named(study):
    model = folder_of(study)
    moved = model.rename(model.with_name("my best"))
    folds, said = scored(study.folder)
    assert ("auto", "video") not in folds and ("mean", "video") in folds
    assert str(moved) in said and f"name it {model.name} again" in said


def zero_the_end(path):
    path.write_bytes(path.read_bytes()[:-16] + bytes(16))


def edit_record(change):
    return lambda path: path.write_text(json.dumps(change(json.loads(path.read_text()))))


DAMAGE = {
    "zeroed": ("predictions.safetensors", zero_the_end),
    "lost": ("predictions.safetensors", lambda path: path.unlink()),
    "no record": ("run.json", lambda path: path.unlink()),
    "null": ("run.json", lambda path: path.write_text("null")),
    "null videos": ("run.json", edit_record(lambda record: record | {"videos": None})),
    "another id": ("run.json", lambda p: p.write_text(p.read_text().replace("v001", "v999"))),
    "no checksum": ("run.json", edit_record(lambda record: record | {"checksum": None})),
}


@pytest.mark.parametrize(("name", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_run_is_named_left_out_and_trained_again(study, name, damage):
    rows, path = (
        surg.evaluate_runs(study.folder).to_json(),
        folder_of(study) / "fold-2-seed-0" / name,
    )
    damage(path)
    errors = [str(p) for p in surg.evaluate_runs(study.folder).problems if not p.notice]
    assert len(errors) == 1 and f"{path} is damaged" in errors[0]
    assert sum(tally.trained for tally in train(study.folder).tallies.values()) == 1
    assert surg.evaluate_runs(study.folder).to_json() == rows


def test_no_flipped_byte_of_a_run_changes_a_result_unseen(study):
    run, random = study.runs(head="duration")[0], np.random.default_rng(0)
    for path in sorted((study.folder / "runs" / run.place).iterdir()):
        whole = path.read_bytes()
        for at in random.integers(len(whole), size=8):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
            assert RunStore(study.folder).done(run) is None
        path.write_bytes(whole)
    assert RunStore(study.folder).done(run) == run


def test_a_newer_format_is_refused_and_left_as_it_is(study):
    path = folder_of(study) / "fold-1-seed-0/run.json"
    edit_record(lambda record: record | {"format": 3})(path)
    before = files_in(study.folder / "runs")
    with pytest.raises(SurgError, match="Upgrade surg"):
        train(study.folder)
    assert files_in(study.folder / "runs") == before


WITH_COMMENTS = {"text-only", "auto (dinov2, uniform, with comments)"}


def test_another_text_encoder_trains_what_reads_comments_again(study):
    cache = load_study(study.folder)[1]
    texts = cache.find("texts", "gpt2")
    (entry,) = texts.entries().values()
    other = cache.set_for("texts", "gpt2", {"synthetic": "another"})
    with other.write("key", "texts", {"texts": entry.attrs["texts"]}) as draft:
        draft.append(features=-entry.read("features"))
    cache.name(other, "gpt2")
    folds, said = scored(study.folder)
    assert {setting for _, setting in folds} == {"video"} and "the comments changed" in said
    assert retrained(train(study.folder, settings=())) == WITH_COMMENTS


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("comment", "Remark v001a", WITH_COMMENTS),
        ("attempt", 9, {"auto (dinov2, uniform)", "auto (dinov2, uniform, with comments)"}),
        ("trainee", "T1", {"auto (dinov2, uniform)", "auto (dinov2, uniform, with comments)"}),
    ],
)
def test_an_edit_of_the_sheet_trains_only_what_reads_it(study, column, value, expected):
    for row in study.rows[:3]:
        row[column] = value
    study.write_sheet()
    assert retrained(train(study.folder, settings=())) == expected


def test_a_reworded_prompt_leaves_the_heads_that_read_none(workflow):
    wording = '[workflow.prompts.cvs]\ncystic_plate = "a bare liver bed"'
    workflow_heads.change_settings(workflow, workflow_heads.QUICK + wording)
    folds, said = scored(workflow)
    assert {head for head, _ in folds} == {"prevalence", "linear"} and "prompts changed" in said
    fill_cache(workflow, texts={"a bare liver bed": np.ones(32)}, text_encoder="clip")
    again = surg.train_heads(workflow, epochs=1, device="cpu")
    assert retrained(again) == {"zero-shot (clip)", "gcn (clip, hill)"}


@pytest.mark.parametrize("change", ["recipe", "head", "loss"])
def test_a_run_of_an_older_method_is_scored_with_a_notice_until_it_is_trained_again(
    workflow, monkeypatch, change
):
    assert "linear was trained" not in scored(workflow)[1]  # though --epochs differs
    if change == "recipe":
        workflow_heads.change_settings(workflow, workflow_heads.QUICK + "learning_rate = 0.5")
    else:
        registry, name = (HEADS, "linear") if change == "head" else (LOSSES, "cross-entropy")
        monkeypatch.setitem(registry, name, replace(registry[name], version="99"))
    folds, said = scored(workflow)
    assert ("linear", None) in folds and "linear was trained" in said
    assert retrained(surg.train_heads(workflow, epochs=1, device="cpu")) == {
        "linear (clip, cross-entropy)"
    }
    assert "linear was trained" not in scored(workflow)[1]
    assert len(list(workflow.glob("runs/superseded/linear-*/predictions.safetensors"))) == 1


def test_a_head_is_refused_an_input_that_it_did_not_declare(study, monkeypatch):
    monkeypatch.setitem(HEADS, "duration", replace(HEADS["duration"], reads=()))
    with pytest.raises(LookupError, match="must list it"):
        train(study.folder)


def cholect50(folder, numbers, seconds=16):
    write_cholect50(folder / "t50", numbers, seconds, footage=False)
    for number in numbers:
        fill_cache(folder).index.put(
            f"VID{number:02}", {"content": f"{number}", "key": f"{number}"}
        )
    features, texts = planted_features(load_study(write_study(folder, "t50"))[0].labels)
    fill_cache(folder, features, "clip", "labelled", texts=texts)
    return features


def test_leaving_each_surgery_out_saves_an_untrained_heads_scores_once(tmp_path):
    numbers = [1, 2, 4, 5, 6, 8, 10, 12, 13, 14, 15, 18, 22, 23]
    features = cholect50(tmp_path, numbers, seconds=100)
    surg.train_heads(tmp_path, heads=["zero-shot"], split="surgery")
    paths = [*tmp_path.glob("runs/*/*/predictions.*"), *tmp_path.glob("runs/*/scores-*")]
    one_table = len(numbers) * 100 * 100 * 4
    assert sum(path.stat().st_size for path in paths) < 3.1 * one_table  # in full it would be 6

    store = RunStore(tmp_path)
    for run in saved_runs(tmp_path, head="zero-shot"):
        frames = np.concatenate([features[video] for video in run.videos["val"]])
        expected = (
            frames / np.linalg.norm(frames, axis=1)[:, None] @ store.weights(run)["vectors"].T
        )
        np.testing.assert_allclose(store.predictions(run)["val"], expected, atol=1e-4)
    zero_the_end(paths[-1])
    assert "is damaged" in scored(tmp_path)[1]
    surg.train_heads(tmp_path, heads=["zero-shot"], split="surgery")
    assert "is damaged" not in scored(tmp_path)[1]
