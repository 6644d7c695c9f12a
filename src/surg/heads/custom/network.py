"""A user's module as surg trains and saves it."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from surg.heads.custom.faults import CodeFault, blaming
from surg.runs.run import Tensors

Build = Callable[[int, int], nn.Module]  # of the features' width and the number of outputs
SHAPES = {
    "frames": "(batch, width) to (batch, outputs)",
    "sequence": "(batch, time, width) to (batch, time, outputs)",
    "clip": "(batch, tokens, width) to (batch, outputs)",
}


class UsersNetwork(nn.Module):
    """The module sees standardised features. Its outputs are scaled, and added to `offset`."""

    mean: Tensor
    spread: Tensor
    offset: Tensor
    unit: Tensor

    def __init__(self, name: str, build: Build, input: str, scaling: Tensors) -> None:
        super().__init__()
        self.title, self.input = f"The head '{name}'", input
        for key in ("mean", "spread", "offset", "unit"):
            self.register_buffer(key, torch.tensor(scaling[key], dtype=torch.float32))
        with blaming(self.title):
            module, another = (build(len(self.mean), len(self.offset)) for _ in range(2))
            if not isinstance(module, nn.Module):
                found = type(module).__name__
                raise CodeFault(f"{self.title} must be built as a torch.nn.Module, not a {found}.")
            # Weights that outlive a fold would carry its videos into the test of the next.
            self.module = copy.deepcopy(module) if _storage(module) & _storage(another) else module

    @classmethod
    def new(
        cls, name: str, build: Build, input: str, scaling: Tensors, sample: np.ndarray
    ) -> UsersNetwork:
        """Tried on a `sample` batch, which also gives lazy layers their weights."""
        network = cls(name, build, input, scaling)
        network.scores(sample)
        if not any(weight.requires_grad for weight in network.parameters()):
            raise CodeFault(f"{network.title} has no weights to train.")
        return network

    @classmethod
    def saved(cls, name: str, build: Build, input: str, weights: Tensors) -> UsersNetwork:
        network = cls(name, build, input, weights)
        with blaming(f"{network.title}, given its saved weights,"):
            network.load_state_dict({key: torch.tensor(array) for key, array in weights.items()})
        return network

    def forward(self, features: Tensor) -> Tensor:
        with blaming(self.title):
            outputs = self.module((features - self.mean) / self.spread)
        kept = features.shape[:1] if self.input == "clip" else features.shape[:-1]
        expected = (*kept, len(self.offset))
        if not isinstance(outputs, Tensor) or outputs.shape != expected:
            found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            raise CodeFault(
                f"{self.title} must map {SHAPES[self.input]}. "
                f"From {tuple(features.shape)} it gave {found}, and not {expected}."
            )
        return outputs.float() * self.unit + self.offset

    @torch.no_grad()
    def scores(self, features: np.ndarray) -> np.ndarray:
        return self.eval()(torch.from_numpy(features).to(self.mean.device)).cpu().numpy()

    def export(self) -> dict[str, Tensor]:
        """NumPy has no bfloat16."""
        weights = self.state_dict().items()
        return {key: w.float() if w.dtype == torch.bfloat16 else w for key, w in weights}


def _storage(module: nn.Module) -> set[int]:
    """Where the module keeps what training can change."""
    tensors = [*module.parameters(), *module.buffers()]
    return {id(tensor) if is_lazy(tensor) else tensor.data_ptr() for tensor in tensors}
