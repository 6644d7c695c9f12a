"""The stacked trainer against torch's own layers and optimiser in a plain loop."""

import runpy
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support.planted import SMALL, plant_study

from surg.errors import SurgError
from surg.heads.contract import SETTINGS, Job, Lesson
from surg.heads.skill.paper import trainer
from surg.heads.skill.paper.network import initial_weights, prepare
from surg.study.settings.skill_heads import PaperRecipe

plain = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/plain_paper_head.py"))
# Two, three and two steps an epoch, with a short last batch or none.
JOBS = [
    Job(1, 0, np.arange(11), np.arange(18, 24)),
    Job(2, 0, np.arange(4, 21), np.arange(4)),
    Job(3, 0, np.arange(8, 24), np.arange(5)),
]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    study = plant_study(tmp_path_factory.mktemp("study"))
    for row in study.rows:
        if row["video"] in ("v002", "v009", "v020"):
            row["Handling"] = ""
    study.write_sheet()
    return study.examples()


def fit(examples, setting, jobs=JOBS, device="cpu", **recipe):
    return list(trainer.fit(Lesson(examples, setting, {"epochs": 4} | recipe, device), jobs))


class Shuffled:
    def __init__(self, count, random):
        self.count, self.random = count, random

    def __iter__(self):
        return iter(self.random.permutation(self.count).tolist())


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("clip_norm", [0.05, 100])
def test_without_dropout_each_fold_learns_as_a_plain_loop_does(examples, setting, clip_norm):
    recipe = PaperRecipe(**SMALL, epochs=4, dropout=0, weight_decay=0.5, clip_norm=clip_norm)
    assert np.isnan(examples.targets).sum() == 3
    inputs = plain["plain_inputs"](examples, setting)
    for job, ours in zip(JOBS, fit(examples, setting, **recipe.model_dump()), strict=True):
        first, order, _ = trainer.random_streams(job)
        mean = np.nanmean(examples.targets[job.train], axis=0)
        model = plain["PlainHead"](12, 12 if setting == "comments" else None, mean, recipe)
        start = initial_weights(prepare(examples, setting, "cpu"), mean, recipe, first)
        plain["load_weights"](model, start)
        order = Shuffled(len(job.train), order)
        curves = plain["train_plainly"](model, inputs, examples.targets, job, recipe, order)

        for name, curve in curves.items():
            np.testing.assert_allclose(ours.curves[name], curve, rtol=1e-3)
        assert ours.details.best_epoch == np.argmin(curves["val_mae"]) + 1
        np.testing.assert_allclose(ours.scores, model(*inputs).detach(), atol=1e-3)
        plain["load_weights"](model, ours.weights)  # the saved weights give the saved scores
        np.testing.assert_allclose(ours.scores, model(*inputs).detach(), atol=1e-5)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_fold_is_the_same_alone_or_stacked_on_any_number_of_threads(examples, setting):
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        stacked = fit(examples, setting, epochs=2)  # at the paper's size, with dropout
        torch.set_num_threads(3)
        alone = fit(examples, setting, epochs=2)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
    for one, other in zip(stacked, alone, strict=True):
        np.testing.assert_equal(vars(one), vars(other))


def test_each_fold_and_seed_has_its_own_randomness(examples):
    jobs = [JOBS[0], replace(JOBS[0], fold=2), replace(JOBS[0], seed=1), JOBS[0]]
    losses = [fitted.curves["train_loss"][0] for fitted in fit(examples, "video", jobs, **SMALL)]
    assert len(set(losses[:3])) == 3
    assert losses[3] == losses[0]


def test_dropout_drops_its_share_and_scales_up_the_rest(examples):
    recipe = PaperRecipe(dropout=0.25)
    inputs = prepare(examples, "comments", "cpu")
    work = trainer._Trainer(examples, inputs, recipe, "cpu", print, threading.Event())
    keep = next(work._start(JOBS[0]).batches)[1].numpy()
    assert keep.shape == (8, 2 * 128 + 256)
    np.testing.assert_allclose(np.unique(keep), [0, 4 / 3], rtol=1e-6)
    assert (keep == 0).mean() == pytest.approx(0.25, abs=0.03)

    with_it, without = (fit(examples, "video", dropout=rate, **SMALL)[0] for rate in (0.5, 0))
    assert with_it.curves["train_loss"] != without.curves["train_loss"]


def test_another_scale_is_learned_just_as_well(examples):
    rows = [replace(r, scores=np.multiply(r.scores, 25)) for r in examples.ratings.rows]
    wide = replace(examples, ratings=replace(examples.ratings, rows=rows, scale=(25, 125)))
    usual, found = (fit(own, "video", **SMALL)[0] for own in (examples, wide))
    np.testing.assert_allclose(found.scores, 25 * usual.scores, rtol=1e-4)
    np.testing.assert_allclose(found.weights["score"], 25 * usual.weights["score"], rtol=1e-3)
    for curve, factor in {"val_mae": 25, "train_loss": 25**2}.items():
        assert found.curves[curve] == pytest.approx(np.multiply(usual.curves[curve], factor), 1e-4)


def test_a_dimension_that_nobody_rated_stays_finite(examples):
    blank = replace(examples)
    blank.targets[:, 1] = np.nan
    for fitted in fit(blank, "video", **SMALL):
        assert np.isfinite(fitted.scores).all()
        assert np.isfinite(fitted.curves["val_mae"]).all()


def test_scores_that_are_not_numbers_are_an_error(examples):
    broken = replace(examples)
    broken.tokens[0] = np.nan
    with pytest.raises(SurgError, match="diverged"):
        fit(broken, "video", **SMALL)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_gpu_learns_as_the_processor_does(examples, setting):
    cpu, gpu = (fit(examples, setting, device=device, **SMALL) for device in ("cpu", "cuda"))
    for one, other in zip(cpu, gpu, strict=True):
        np.testing.assert_allclose(one.curves["val_mae"], other.curves["val_mae"], rtol=1e-2)
