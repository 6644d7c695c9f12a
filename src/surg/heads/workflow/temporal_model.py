"""A temporal head's whole model: a network for each view of a video, and the decoding."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn

from surg.heads.contract import Learned
from surg.heads.inputs import Inputs
from surg.heads.workflow.temporal_decoding import PARTS, decode
from surg.heads.workflow.temporal_network import FieldReader, Stage, TemporalNetwork
from surg.heads.workflow.temporal_video import Series, Slots, series_of

EVIDENCE = 0.7  # neighbouring steps' scores are not independent, so each counts for less than one
SUREST = 1e-7  # probabilities keep this far from 0 and 1


class Facts(NamedTuple):
    """All that a model holds but its networks' weights."""

    learned: np.ndarray  # (labels,) bool: those of its tasks
    sizes: np.ndarray  # each task's number of labels
    shape: np.ndarray  # stages, layers, channels, and whether it is causal
    step: np.ndarray  # seconds between slots
    still: np.ndarray  # see `Series.active`
    mean: np.ndarray  # of the features
    spread: np.ndarray
    motion_spread: np.ndarray  # in the shape of a step's motion. Empty: it reads none
    transitions: np.ndarray  # (states, states), with a block for each task


@dataclass(frozen=True)
class View:
    """A video without its waiting time, on the model's grid."""

    series: Series
    active: np.ndarray  # the steps that are left
    slots: Slots


class TemporalModel(nn.Module):
    """Its networks learn apart, as one would lean on appearance, which fits training too easily."""

    def __init__(self, facts: Facts) -> None:
        super().__init__()
        self.facts = facts
        stages, layers, channels, self.causal = facts.shape.tolist()
        states = (facts.sizes * PARTS).tolist()

        def network(entry: nn.Module, layers: int) -> TemporalNetwork:
            return TemporalNetwork(entry, states, stages, layers, channels, self.causal)

        self.networks = nn.ModuleDict()
        if facts.motion_spread.size:
            self.networks["motion"] = network(nn.Linear(facts.motion_spread.size, channels), layers)
            self.networks["field"] = network(
                FieldReader(facts.motion_spread.shape, channels), layers
            )
            # Motion tells the order, and appearance would learn it by heart.
            layers = max(1, layers - 2)
        self.networks["appearance"] = network(nn.Linear(len(facts.mean), channels), layers)

    @classmethod
    def saved(cls, weights: Mapping[str, np.ndarray]) -> TemporalModel:
        model = cls(Facts(*(weights[name] for name in Facts._fields)))
        _load(model, weights)
        return model

    def quick_matrices(self) -> set[Tensor]:
        """The motion networks' hidden ones, for Muon. On appearance it only overfits sooner."""
        networks = [network for name, network in self.networks.items() if name != "appearance"]
        modules = [module for network in networks for module in network.modules()]
        last = {module.out for module in modules if isinstance(module, Stage)}
        return {m.weight for m in modules if isinstance(m, nn.Linear) and m not in last}

    def view(self, series: Series) -> View:
        active = series.active(self.facts.still.item())
        return View(series, active, series.slots(active, self.facts.step.item()))

    def reading(self, network: str, view: View) -> np.ndarray:
        """What that network reads of each active step, standardised."""
        if network == "appearance":
            return (view.series.features[view.active] - self.facts.mean) / self.facts.spread
        assert view.series.motion is not None
        return view.series.motion[view.active] / self.facts.motion_spread

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(next(self.parameters()).device)

    @torch.no_grad()
    def score(self, view: View) -> np.ndarray:
        """The log-odds (steps, labels) of every step. One that waits repeats the one before."""
        readings = {name: self.reading(name, view) for name in self.networks}

        def one_pass(slots: np.ndarray, steps: np.ndarray) -> np.ndarray:
            opinions = [
                network(self.tensor(readings[name][steps]).flatten(1), self.tensor(slots))[-1]
                for name, network in self.networks.items()
            ]
            evidence = np.zeros((slots[-1] + 1, len(self.facts.transitions)))
            evidence[slots] = EVIDENCE * torch.stack(opinions).mean(0).cpu().numpy()
            return self._decoded(evidence)[slots]

        odds = _in_turns(view.slots, one_pass, self.facts.learned)
        return odds[view.active.searchsorted(np.arange(len(view.series.times)), "right") - 1]

    def _decoded(self, evidence: np.ndarray) -> np.ndarray:
        ends = np.cumsum(self.facts.sizes * PARTS)
        by_task = [
            decode(evidence[:, own], self.facts.transitions[own, own], self.causal)
            for own in map(slice, [0, *ends[:-1]], ends, strict=True)
        ]
        return logit(np.hstack(by_task).clip(SUREST**2, 1 - SUREST))

    def export(self) -> dict[str, np.ndarray]:
        weights = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        return {name: np.array(value) for name, value in (weights | self.facts._asdict()).items()}


def apply(learned: Learned, inputs: Inputs) -> np.ndarray:
    weights = learned.weights
    if learned.version == "1":
        videos = inputs.steps.values()
        return np.concatenate([_version_1(weights, v.features, v.times)[v.scored] for v in videos])
    model, series = TemporalModel.saved(weights), series_of(inputs)
    return np.concatenate(
        [model.score(model.view(series[video]))[own.scored] for video, own in inputs.steps.items()]
    )


@torch.no_grad()
def _version_1(
    weights: Mapping[str, np.ndarray], features: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """That version had one network, on appearance, which scored labels and was not decoded."""
    shape = weights["shape"].tolist()
    entry = nn.Linear(features.shape[1], shape[2])
    network = TemporalNetwork(entry, weights["sizes"].tolist(), *shape)
    _load(network, weights)
    standardised = (features - weights["mean"]) / weights["spread"]

    def one_pass(slots: np.ndarray, steps: np.ndarray) -> np.ndarray:
        likelihood = network(torch.from_numpy(standardised[steps]), torch.from_numpy(slots))[-1]
        return (likelihood - (-likelihood.expm1()).clamp(SUREST).log()).numpy()

    return _in_turns(Slots.at(times, weights["step"].item()), one_pass, weights["learned"])


def _in_turns(
    slots: Slots, one_pass: Callable[[np.ndarray, np.ndarray], np.ndarray], learned: np.ndarray
) -> np.ndarray:
    """Steps that share slots take turns, a pass for each. Other tasks' columns are 0."""
    odds = np.zeros((len(slots.of_frames), len(learned)), np.float32)
    for rank in reversed(range(slots.depth)):  # so that a step's own turn is written last
        filled, steps = slots.pick(rank)
        odds[np.ix_(steps, learned)] = one_pass(filled, steps)
    return odds


def _load(module: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(weights[name]) for name in module.state_dict()})
