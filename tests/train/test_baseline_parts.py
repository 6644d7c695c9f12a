"""The baselines' losses, forward passes and schedules, against values worked by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from open_clip.modified_resnet import ModifiedResNet
from support import checkpoints
from torch import nn
from torch.nn.functional import normalize

from surg.errors import SurgError
from surg.extract.encoders import find_encoder
from surg.extract.encoders.clip import load_clip
from surg.heads.end_to_end import dualcoop, hspnet, resnet
from surg.heads.end_to_end.clip import ClipClassifier
from surg.heads.workflow import losses
from surg.loop import one_cycle
from surg.study.model import Labels, Task
from surg.study.settings.baselines import BaselineRecipes, HspnetRecipe

TASKS = (Task("phase", "one-of", range(2)), Task("own_tool", "several-of", range(2, 5)))
WORDS = ("cutting", "sewing", "a hook", "a clip", "a needle")
LABELS = Labels(TASKS, WORDS, tuple(f"a photo of {word}." for word in WORDS), {})
FRAMES = torch.from_numpy(np.random.default_rng(0).integers(256, size=(2, 224, 224, 3), dtype="u1"))


@pytest.fixture
def clip():
    return load_clip(find_encoder("clip", checkpoints.checkpoint("clip")))


def targets(positive, observed=None, tasks=(), epoch=0):
    positive = torch.tensor(positive).bool()
    observed = torch.ones_like(positive) if observed is None else torch.tensor(observed).bool()
    return losses.Targets(positive, observed, tasks, epoch)


def logits_of(probabilities):
    return torch.tensor(probabilities).logit().requires_grad_()


def test_each_task_has_its_mean_loss_on_its_own_frames():
    logits = logits_of([[0.75, 0.5, 0.99, 0.99, 0.99], [0.99, 0.01, 0.8, 0.5, 0.1]])
    own = targets([[1, 0, 0, 0, 0], [0, 0, 1, 0, 0]], [[1, 1, 0, 0, 0], [0, 0, 1, 1, 1]], TASKS)
    # Odds of 3 and 1 give the true phase 3/4.
    expected = -math.log(0.75) - math.log(0.8 * 0.5 * 0.9) / 3
    assert losses.mean_cross_entropy(logits, own).item() == pytest.approx(expected)


def test_the_asymmetric_loss_and_its_detached_weights():
    logits = logits_of([[0.8, 0.55, 0.04]])
    (loss := losses.asymmetric(logits, targets([[1, 0, 0]]))).backward()
    assert loss.item() == pytest.approx(0.2 * 0.223144 + 0.25 * 0.693147 + 0, abs=1e-6)
    # -(1 - p)^2 for a positive, and r^2 p (1 - p) / (1 - r) for a negative
    torch.testing.assert_close(logits.grad, torch.tensor([[-0.04, 0.25 * 0.2475 / 0.5, 0]]))


def test_vlpl_keeps_doubt_then_takes_pseudo_positives():
    logits, own = logits_of([[0.8, 0.5, 0.1] + [0.2] * 7]), targets([[1] + [0] * 9])
    entropy = {0.5: 0.693147, 0.1: 0.325083, 0.2: 0.500402}
    first = 0.223144 - 0.2 * (entropy[0.5] + entropy[0.1] + 7 * entropy[0.2])
    assert losses.vlpl(logits, own).item() == pytest.approx(first, abs=1e-5)
    later = 0.223144 + 0.7 * 0.693147 + 0 - 0.2 * 7 * entropy[0.2]
    assert losses.vlpl(logits, replace(own, epoch=1)).item() == pytest.approx(later, abs=1e-5)
    # A positive counts even when it scores lowest; 0.7 (0.9 ln 0.8 + 0.1 ln 0.2) = -0.253241.
    loss = losses.vlpl(logits_of([[0.1] + [0.8] * 9]), replace(own, epoch=1))
    assert loss.item() == pytest.approx(2.302585 + 9 * 0.253241, abs=1e-5)


@pytest.mark.parametrize("loss", [losses.asymmetric, losses.vlpl])
def test_extreme_logits_give_finite_gradients(loss):
    logits = torch.tensor([[-200.0, 200, -200, 200]], requires_grad=True)
    (value := loss(logits, targets([[1, 1, 0, 0]], epoch=1))).backward()
    assert value.isfinite() and logits.grad.isfinite().all()


def test_the_resnet_head_is_linear_in_the_features():
    class Colour(nn.Module):
        def forward(self, frames):
            return frames[:, 0, 0].float()

    network = resnet.LinearOnTrunk(Colour(), 2)
    weights = {"weight": torch.tensor([[1.0, 0, -1], [0, 2, 0]]), "bias": torch.tensor([0.5, -1])}
    network.linear.load_state_dict(weights)
    assert network(torch.tensor([[[[3, 4, 5]]]], dtype=torch.uint8)).tolist() == [[-1.5, 7]]


def test_multitask_batches_follow_the_papers_sizes():
    groups = np.split(np.arange(78_614 + 6_960 + 72_815), [78_614, 78_614 + 6_960])
    batches = resnet.balanced(groups, 32, seed=0)
    first, second = batches(0), batches(1)
    assert len(first) == 218
    assert [np.isin(first[0], group).sum() for group in groups] == [32, 32, 32]
    drawn = np.concatenate(first)
    assert len(set(drawn)) == 3 * 6_960 and set(groups[1]) <= set(drawn)
    assert set(drawn) != set(np.concatenate(second))


def test_one_cycle_equals_torchs():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1.0)
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1.0, 800, pct_start=0.2)
    rates = []
    for _ in range(800):
        rates.append(cycle.get_last_lr()[0])
        optimiser.step()
        cycle.step()
    published = BaselineRecipes().resnet50_per_task.cycle_share
    for share, steps in {1.0: 800, published: 150}.items():
        ours = [one_cycle(share)((step + 0.5) / steps) for step in range(steps)]
        np.testing.assert_allclose(ours, rates[:steps], atol=0.005)


def test_dualcoop_warms_up_for_one_epoch_of_twenty():
    rates = [2e-4 * dualcoop.warm_cosine(epoch / 20) for epoch in (0, 0.99, 1, 10.5, 20)]
    assert rates == pytest.approx([1e-5, 1e-5, 2e-4, 1e-4, 0])


def test_task_specific_clip_has_clips_own_logits(clip):
    network = ClipClassifier(clip, LABELS.prompts)
    expected, _ = clip.model.get_logits(clip.prepare(FRAMES), clip.tokenize(LABELS.prompts))
    torch.testing.assert_close(network(FRAMES), expected)


@pytest.mark.parametrize(
    ("scale", "expected"), [(BaselineRecipes().vlpl.scale, [20, 80 / 3]), (None, [60, 80])]
)
def test_logits_are_scaled_cosines(clip, scale, expected):
    nn.init.constant_(clip.model.logit_scale, math.log(100))
    network = ClipClassifier(clip, WORDS[:2], scale)
    network.embed, network.embed_labels = lambda frames: frames, lambda: 7 * torch.eye(2)
    assert network(torch.tensor([[3.0, 4.0]]))[0].tolist() == pytest.approx(expected)


def test_dualcoop_weighs_regions_by_the_positive_prompt():
    # The regions score ln 3 and 0 for the label, so weigh 3/4 and 1/4; against it, 0 and 2.
    vectors = torch.tensor([[math.log(3), 0], [0, 2]])
    logit = dualcoop.RegionReadout()(torch.tensor([[[5.0, 0], [0, 0.1]]]), vectors)
    assert logit.item() == pytest.approx(5 * (0.75 * math.log(3) - 0.25 * 2))


def test_the_mean_region_is_what_clip_pools_with_even_attention():
    tower = checkpoints.scrambled(ModifiedResNet([1, 1, 1, 1], 8, heads=2, image_size=64, width=2))
    for weight in tower.attnpool.q_proj.parameters():
        nn.init.zeros_(weight)
    pixels = torch.randn(3, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    regions = dualcoop.regions(tower, pixels)
    assert regions.shape == (3, 1 + 2 * 2, 8)
    torch.testing.assert_close(regions.mean(1), tower(pixels))


def embedded(clip, text):
    return clip.model.token_embedding(clip.tokenize([text])[0, 1:3]).detach()


def encoded(clip, texts):
    return clip.model.encode_text(clip.tokenize(texts))


def test_dualcoops_contexts_stand_where_words_would(clip):
    network = dualcoop.DualCoOp(clip, LABELS.prompts, 2).train()
    network.contexts.data = torch.stack([embedded(clip, "there is"), embedded(clip, "never any")])
    texts = [f"{start} {word}." for start in ("there is", "never any") for word in WORDS]
    torch.testing.assert_close(network.label_vectors(), 20 * normalize(encoded(clip, texts)))
    assert [n for n, weight in network.named_parameters() if weight.requires_grad] == ["contexts"]
    assert not clip.model.visual.training


def test_hspnet_passes_groups_and_labels_through_one_gcn(clip):
    network = hspnet.Hspnet(clip, LABELS, HspnetRecipe(context_tokens=2, neighbours=1))
    (first, second, third), gate = network.gcn.layers, 0.9

    def gcn(graph, nodes):
        leaky = nn.LeakyReLU(0.2)
        out = graph @ leaky(graph @ leaky(graph @ nodes @ first) @ second) @ third
        return gate * out + (1 - gate) * nodes

    # The writer is made to answer each group with two real words.
    heard, words = [], torch.stack([embedded(clip, "during the"), embedded(clip, "there is")])
    network.writer.register_forward_hook(lambda _, x, y: heard.extend(x) or words.flatten(1))
    logits = network(FRAMES)
    groups = encoded(clip, ["a photo of a surgical phase.", "a photo of a own tool."])
    torch.testing.assert_close(heard[0], gcn(torch.tensor([[0.8, 0.2], [0.2, 0.8]]), groups))
    texts = [f"{'during the' if at < 2 else 'there is'} {word}." for at, word in enumerate(WORDS)]
    vectors = normalize(gcn(network.gcn.adjacency, encoded(clip, texts)))
    frames = clip.model.encode_image(clip.prepare(FRAMES), normalize=True)
    torch.testing.assert_close(logits, 10 * frames @ vectors.T)


def test_a_misspelt_group_is_refused():
    with pytest.raises(SurgError, match=r"baselines.hspnet.groups.*Did you mean 'phase'"):
        hspnet.group_prompts(LABELS, HspnetRecipe(groups={"phases": "step"}))
