import math

import numpy as np
import pytest
import torch

from surg.heads.workflow import losses
from surg.heads.workflow.frames import moments, single_positive
from surg.heads.workflow.graph import Gcn, label_graph
from surg.heads.workflow.learn import sized
from surg.metrics.precision import average_precision, pooled_map
from surg.study.model import Task
from surg.study.settings.workflow_heads import GcnRecipe, GraphRecipe


def targets(positive, observed=None, tasks=(), epoch=0):
    positive = torch.tensor(positive, dtype=torch.bool)
    observed = torch.ones_like(positive) if observed is None else torch.tensor(observed).bool()
    return losses.Targets(positive, observed, tasks, epoch)


@pytest.mark.parametrize(
    ("loss", "epoch", "logit", "if_positive", "if_negative"),
    [
        (losses.hill, 0, 0.0, 0.70187, 0.25),
        (losses.hill, 0, 2.0, 0.02266, 0.48038),
        (losses.splc, 1, 0.0, 0.70187, 0.17329),
        (losses.splc, 0, 2.0, 0.02266, 1.65008),
        (losses.splc, 1, 2.0, 0.02266, 0.00180),
        (losses.wan, 0, 0.0, 0.69315, 0.00636),
        (losses.wan, 0, 2.0, 0.12693, 0.01951),
    ],
)
def test_losses_give_the_worked_values(loss, epoch, logit, if_positive, if_negative):
    for label, expected in {1: if_positive, 0: if_negative}.items():
        total = loss(torch.full((2, 110), logit), targets([[label] * 110] * 2, epoch=epoch))
        assert total.item() / 220 == pytest.approx(expected, abs=1e-5)


def test_hill_pushes_negatives_down_and_spares_the_highest():
    logits = torch.linspace(-6, 6, 13)[None].requires_grad_()
    losses.hill(logits, targets([[0] * 13])).backward()
    p = logits.detach().sigmoid()
    torch.testing.assert_close(logits.grad, 3 * p**2 * (1 - p) ** 2)


def test_masking_losses_ignore_other_tasks():
    tasks = (Task("step", "one-of", range(2)), Task("tool", "several-of", range(2, 4)))
    own = targets([[1, 0, 0, 0], [0, 0, 1, 0]], [[1, 1, 0, 0], [0, 0, 1, 1]], tasks)
    logits = torch.tensor([[2.0, 0, 9, 9], [9, 9, 2, 0]])
    assert losses.masked(logits, own).item() == pytest.approx(2 * (0.02266 + 0.25), abs=1e-4)
    expected = 2 * math.log(1 + math.exp(-2)) + math.log(2)
    assert losses.cross_entropy(logits, own).item() == pytest.approx(expected)


@pytest.mark.parametrize("loss", [losses.hill, losses.splc, losses.wan])
def test_extreme_logits_give_finite_gradients(loss):
    logits = torch.tensor([[-200.0, 200, -200, 200]], requires_grad=True)
    (value := loss(logits, targets([[1, 1, 0, 0]]))).backward()
    assert value.isfinite() and logits.grad.isfinite().all()


def test_label_graph_by_hand():
    angles = torch.tensor([0.0, 30, 70, 180]).deg2rad()
    graph = label_graph(3 * torch.stack([angles.cos(), angles.sin()], 1))
    near, far = math.cos(math.radians(30)), math.cos(math.radians(70))
    first = [0.8, 0.2 * near / (near + far), 0.2 * far / (near + far), 0]
    torch.testing.assert_close(graph[[0, 3]], torch.tensor([first, [0, 0, 0, 1]]))


def test_label_graph_of_110_labels_has_81_neighbours():
    graph = label_graph(torch.rand(110, 8, generator=torch.Generator().manual_seed(0)))
    assert (graph > 0).sum(1).tolist() == [82] * 110
    torch.testing.assert_close(graph.sum(1), torch.ones(110))
    assert label_graph(torch.ones(1, 8)).tolist() == [[1.0]]


@pytest.mark.parametrize(("residual", "shares"), [("gated", (0.9, 0.1)), ("sum", (1, 1))])
def test_gcn_equals_its_formula(residual, shares):
    prompts = torch.rand(5, 4, generator=torch.Generator().manual_seed(0))
    gcn = Gcn(prompts, GraphRecipe(residual=residual))
    a, t = gcn.adjacency.numpy(), prompts.numpy()
    first, second, third = (weight.detach().numpy() for weight in gcn.layers)
    assert [w.shape for w in (first, second, third)] == [(4, 8), (8, 8), (8, 4)]
    hidden = a @ t @ first
    hidden = a @ np.maximum(hidden, 0.2 * hidden) @ second
    hidden = a @ np.maximum(hidden, 0.2 * hidden) @ third
    expected = shares[0] * hidden + shares[1] * t
    np.testing.assert_allclose(gcn(prompts).detach(), expected, atol=1e-6)


def test_single_positive_is_a_uniform_choice_among_the_true_ones():
    positive = np.tile([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], (3000, 1)).astype(bool)
    single = single_positive(positive, seed=0)
    assert not (single & ~positive).any()
    assert (single.sum(1) == positive.any(1)).all()
    np.testing.assert_allclose(single[::3].mean(0), [1 / 3, 0, 1 / 3, 1 / 3], atol=0.03)
    assert (single != single_positive(positive, seed=1)).any()


def test_average_precision_equals_scikit_learn_with_ties():
    from sklearn.metrics import average_precision_score

    rng = np.random.default_rng(0)
    truth, scores = rng.random((60, 9)) < 0.3, rng.normal(size=(60, 9)).round(1)
    expected = average_precision_score(truth, scores, average=None)
    np.testing.assert_allclose(average_precision(truth, scores), expected)


def test_pooled_map_counts_empty_labels_as_zero_and_can_mask():
    positive = np.array([[1, 0], [0, 0], [0, 0]], bool)
    logits = np.array([[1.0, 0], [0, 0], [2, 0]])
    assert pooled_map(positive, logits, None) == 0.25
    assert pooled_map(positive, logits, np.array([[1, 1], [1, 1], [0, 0]], bool)) == 0.5


def test_moments_are_exact_far_from_zero_and_bound_a_constant_feature():
    features = np.random.default_rng(0).normal(1e4, 1, (9000, 3)).astype(np.float32)
    features[:, 2] = 5
    mean, spread = moments(lambda rows: features[rows], np.arange(9000))
    np.testing.assert_allclose(mean, features.mean(0, dtype=float), rtol=1e-6)
    np.testing.assert_allclose(spread[:2], features.std(0, dtype=float)[:2], rtol=1e-3)
    assert spread[2] > 0.05


def test_the_papers_recipe_is_one_setting_and_can_be_amended():
    paper = GcnRecipe(recipe="paper")
    assert (paper.learning_rate, paper.standardise, paper.bias) == (1e-5, False, False)
    assert sized(paper, 1000) == sized(paper, 160_000) == (128, 15)
    assert GcnRecipe(recipe="paper", epochs=2).epochs == 2
    assert GcnRecipe.model_validate(paper.model_dump()) == paper
