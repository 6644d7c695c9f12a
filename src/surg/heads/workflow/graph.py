"""The paper's head: a graph over the labels, a GCN on their prompts, and cosine logits."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from surg.study.settings.workflow_heads import GraphRecipe


def label_graph(prompts: Tensor, neighbours: float = 0.75, self_weight: float = 0.8) -> Tensor:
    """Each label keeps `self_weight` and shares the rest among the prompts most like its own."""
    directions = functional.normalize(prompts.double())
    similar = (directions @ directions.T).clamp(min=0).fill_diagonal_(2)  # always among the nearest
    nearest = similar.argsort(dim=1, descending=True, stable=True)
    graph = similar.scatter(1, nearest[:, int(neighbours * len(prompts)) :], 0).fill_diagonal_(0)
    graph = (1 - self_weight) * functional.normalize(graph, p=1)
    return (graph + torch.diag(1 - graph.sum(1))).float()


class Gcn(nn.Module):
    """Prompt embeddings in, label embeddings out."""

    adjacency: Tensor

    def __init__(self, prompts: Tensor, recipe: GraphRecipe) -> None:
        super().__init__()
        self.register_buffer(
            "adjacency", label_graph(prompts, recipe.neighbours, recipe.self_weight)
        )
        width = prompts.shape[1]
        self.layers = nn.ParameterList(
            torch.empty(before, after).uniform_(-(after**-0.5), after**-0.5)
            for before, after in pairwise([width, 2 * width, 2 * width, width])
        )
        self.gate = nn.Parameter(torch.tensor(0.9)) if recipe.residual == "gated" else None

    def forward(self, prompts: Tensor) -> Tensor:
        hidden = prompts
        for depth, weight in enumerate(self.layers):
            hidden = self.adjacency @ (functional.leaky_relu(hidden, 0.2) if depth else hidden)
            hidden = hidden @ weight
        if self.gate is None:
            return hidden.float() + prompts
        return self.gate * hidden.float() + (1 - self.gate) * prompts.float()


class Readout(nn.Module):
    """Scores frame embeddings against a vector for each label, as `readout.logits` does."""

    mean: Tensor
    spread: Tensor

    def __init__(
        self, moments: tuple[np.ndarray, np.ndarray] | None = None, bias: np.ndarray | None = None
    ) -> None:
        super().__init__()
        for name, value in zip(("mean", "spread"), moments or (0.0, 1.0), strict=True):
            self.register_buffer(name, torch.tensor(value), persistent=False)
        self.bias = None if bias is None else nn.Parameter(torch.tensor(bias))

    def forward(self, embeddings: Tensor, vectors: Tensor) -> Tensor:
        # In half precision many frames would tie.
        with torch.autocast(embeddings.device.type, enabled=False):
            frames = functional.normalize((embeddings.float() - self.mean) / self.spread)
            return functional.linear(frames, vectors, self.bias)


class Classifier(nn.Module):
    """A network that embeds frames and labels. Subclasses say how."""

    def __init__(self, readout: Readout) -> None:
        super().__init__()
        self.readout = readout
        self._settled: Tensor | None = None

    def embed(self, frames: Tensor) -> Tensor:
        return frames

    def label_vectors(self) -> Tensor:
        """Float32 (labels, width)."""
        raise NotImplementedError

    def train(self, mode: bool = True) -> Classifier:
        self._settled = None
        return super().train(mode)

    def forward(self, frames: Tensor) -> Tensor:
        return self.readout(self.embed(frames), self._vectors())

    def _vectors(self) -> Tensor:
        if self.training:
            return self.label_vectors()
        if self._settled is None:  # they do not depend on the frames, so once per `eval()` does
            self._settled = self.label_vectors().detach()
        return self._settled

    def export(self) -> dict[str, Tensor]:
        """What `readout.logits` needs, and the label graph for the report."""
        readout = self.readout
        bias = torch.zeros(()) if readout.bias is None else readout.bias
        weights = {"mean": readout.mean, "spread": readout.spread, "bias": bias}
        if isinstance(gcn := getattr(self, "gcn", None), Gcn):
            weights["adjacency"] = gcn.adjacency
        return weights | {"vectors": self._vectors()}


def cosine_vectors(embeddings: Tensor, scale: float) -> Tensor:
    return scale * functional.normalize(embeddings.float())
