"""The stacked trainer against torch's own layers and optimiser in a plain loop."""

import runpy
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support.planted import SMALL, plant_study
from support.runs import material_of, skill_job

from surg.errors import SurgError
from surg.heads.contract import SETTINGS, Loss
from surg.heads.skill.paper import HEAD, trainer
from surg.heads.skill.paper.network import initial_weights, prepare
from surg.study.settings.skill_heads import PaperRecipe

plain = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/plain_paper_head.py"))
# Two, three and two steps an epoch, with a short last batch or none.
FOLDS = [(range(11), range(18, 24)), (range(4, 21), range(4)), (range(8, 24), range(5))]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    study = plant_study(tmp_path_factory.mktemp("study"))
    for row in study.rows:
        if row["video"] in ("v002", "v009", "v020"):
            row["Handling"] = ""
    study.write_sheet()
    return material_of(study.folder)


def jobs_of(examples, setting, device="cpu", loss=None, **recipe):
    recipe = PaperRecipe(**{"epochs": 4} | recipe)
    return [
        skill_job(HEAD, examples, train, val, setting, number, device, recipe=recipe, loss=loss)
        for number, (train, val) in enumerate(FOLDS, 1)
    ]


def fit(examples, setting, **options):
    return list(HEAD.fit(jobs_of(examples, setting, **options)))


def with_truth(examples, **changes):
    return replace(examples, truth=replace(examples.truth, **changes))


class Shuffled:
    def __init__(self, count, random):
        self.count, self.random = count, random

    def __iter__(self):
        return iter(self.random.permutation(self.count).tolist())


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("clip_norm", [0.05, 100])
def test_without_dropout_each_fold_learns_as_a_plain_loop_does(examples, setting, clip_norm):
    recipe = PaperRecipe(**SMALL, epochs=4, dropout=0, weight_decay=0.5, clip_norm=clip_norm)
    assert np.isnan(examples.truth.targets).sum() == 3
    jobs = jobs_of(examples, setting, **recipe.model_dump())
    inputs = plain["plain_inputs"](jobs[0].inputs)
    for job, ours in zip(jobs, HEAD.fit(jobs), strict=True):
        first, order, _ = trainer.random_streams(job)
        mean = np.nanmean(examples.truth.targets[job.rows["train"]], axis=0)
        model = plain["PlainHead"](12, 12 if setting == "comments" else None, mean, recipe)
        start = initial_weights(prepare(job.inputs, "cpu"), mean, recipe, first)
        plain["load_weights"](model, start)
        order = Shuffled(len(job.rows["train"]), order)
        curves = plain["train_plainly"](model, inputs, examples.truth.targets, job, recipe, order)

        for name, curve in curves.items():
            np.testing.assert_allclose(ours.curves[name], curve, rtol=1e-3)
        assert ours.details.best_epoch == np.argmin(curves["val_mae"]) + 1
        np.testing.assert_allclose(ours.scores["test"], model(*inputs).detach(), atol=1e-3)
        plain["load_weights"](model, ours.weights)  # the saved weights give the saved scores
        np.testing.assert_allclose(ours.scores["test"], model(*inputs).detach(), atol=1e-5)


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
    job = jobs_of(examples, "video", **SMALL)[0]
    jobs = [job, replace(job, fold=replace(job.fold, number=2)), replace(job, seed=1), job]
    losses = [fitted.curves["train_loss"][0] for fitted in HEAD.fit(jobs)]
    assert len(set(losses[:3])) == 3
    assert losses[3] == losses[0]


def test_dropout_drops_its_share_and_scales_up_the_rest(examples):
    job = jobs_of(examples, "comments", dropout=0.25)[0]
    clips = prepare(job.inputs, "cpu")
    work = trainer._Trainer(job.truth, clips, job.recipe, None, "cpu", print, threading.Event())
    keep = next(work._start(job).batches)[1].numpy()
    assert keep.shape == (8, 2 * 128 + 256)
    np.testing.assert_allclose(np.unique(keep), [0, 4 / 3], rtol=1e-6)
    assert (keep == 0).mean() == pytest.approx(0.25, abs=0.03)

    with_it, without = (fit(examples, "video", dropout=rate, **SMALL)[0] for rate in (0.5, 0))
    assert with_it.curves["train_loss"] != without.curves["train_loss"]


def test_another_scale_is_learned_just_as_well(examples):
    wide = with_truth(examples, targets=25 * examples.truth.targets, scale=(25, 125))
    usual, found = (fit(own, "video", **SMALL)[0] for own in (examples, wide))
    np.testing.assert_allclose(found.scores["test"], 25 * usual.scores["test"], rtol=1e-4)
    np.testing.assert_allclose(found.weights["score"], 25 * usual.weights["score"], rtol=1e-3)
    for curve, factor in {"val_mae": 25, "train_loss": 25**2}.items():
        assert found.curves[curve] == pytest.approx(np.multiply(usual.curves[curve], factor), 1e-4)


def test_a_loss_of_ones_own_sees_the_rated_scores_of_one_fold(examples):
    """The mean squared error, written by a user, learns as the built-in one does."""
    whole = with_truth(examples, targets=np.nan_to_num(examples.truth.targets, nan=3))
    loss = Loss("squared", torch.nn.functional.mse_loss)
    usual, found = (fit(whole, "video", loss=given, **SMALL) for given in (None, loss))
    for one, other in zip(usual, found, strict=True):
        np.testing.assert_allclose(other.scores["test"], one.scores["test"], atol=1e-4)


def test_a_dimension_that_nobody_rated_stays_finite(examples):
    blank = with_truth(examples, targets=examples.truth.targets * [1, np.nan])
    for fitted in fit(blank, "video", **SMALL):
        assert np.isfinite(fitted.scores["test"]).all()
        assert np.isfinite(fitted.curves["val_mae"]).all()


def test_scores_that_are_not_numbers_are_an_error(examples):
    broken = replace(examples, inputs=examples.inputs.of(examples.inputs.videos))
    broken.inputs.declaring(["features"]).tokens[0] = np.nan
    with pytest.raises(SurgError, match="diverged"):
        fit(broken, "video", **SMALL)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_gpu_learns_as_the_processor_does(examples, setting):
    cpu, gpu = (fit(examples, setting, device=device, **SMALL) for device in ("cpu", "cuda"))
    for one, other in zip(cpu, gpu, strict=True):
        np.testing.assert_allclose(one.curves["val_mae"], other.curves["val_mae"], rtol=1e-2)
