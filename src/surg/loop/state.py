"""All that a training run has learned, and how it survives a kill."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from surg.errors import SurgError
from surg.files import new_file, remove
from surg.loop.processes import Processes

STATE = "state.safetensors"


@dataclass(frozen=True)
class Best:
    """The weights that did best by one measure. Epochs count from 1."""

    value: float
    epoch: int
    averaged: bool

    @property
    def file(self) -> str:
        return f"best-{self.epoch}{'-averaged' if self.averaged else ''}.safetensors"


@dataclass
class History:
    epoch: int = 0  # epochs finished
    step: int = 0  # steps finished in the current epoch
    loss: float = 0.0  # summed over those steps
    curves: dict[str, list[float]] = field(default_factory=dict)
    best: dict[str, Best] = field(default_factory=dict)


class State:
    """Only what training changes is held: frozen weights are neither averaged nor saved.

    Without a `folder`, the best weights stay in memory and nothing is written.
    """

    def __init__(
        self,
        model: nn.Module,
        optimiser: torch.optim.Optimizer,
        scaler: torch.amp.GradScaler,
        averaging: bool,
        folder: Path | None,
        processes: Processes,
    ) -> None:
        self.history = History()
        self._optimiser, self._scaler = optimiser, scaler
        self._folder, self._leads = folder, processes.leads
        stored = model.state_dict().keys()
        self._live = {name: w.detach() for name, w in model.named_parameters() if w.requires_grad}
        self._live |= {name: buffer for name, buffer in model.named_buffers() if name in stored}
        self._average = {
            name: weight.clone()
            for name, weight in self._live.items()
            if averaging and weight.is_floating_point()
        }
        self._in_memory: dict[str, dict[str, Tensor]] = {}
        if folder and (folder / STATE).exists():
            self._resume()

    @property
    def averages(self) -> list[Tensor]:
        return list(self._average.values())

    def update_average(self, decay: float) -> None:
        # torch's AveragedModel would copy the frozen weights too, and start from the first step's.
        live = [self._live[name] for name in self._average]
        get_ema_multi_avg_fn(decay)(self.averages, live, None)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the model its averaged weights for a while."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def keep(self, best: Best) -> None:
        """Remember the weights that the model has now."""
        if not self._folder:
            self._in_memory[best.file] = {name: w.clone() for name, w in self._live.items()}
        elif self._leads:
            _write(self._folder / best.file, self._live)

    def restore(self, measure: str) -> Best:
        """Give the model the weights that did best by `measure`."""
        best = self.history.best[measure]
        weights = self._read(best.file)[0] if self._folder else self._in_memory[best.file]
        for name, weight in self._live.items():
            weight.copy_(weights[name])
        return best

    def save(self) -> None:
        """Make this the point to resume from, in one rename, and drop what was outdone."""
        needed = {STATE} | {best.file for best in self.history.best.values()}
        self._in_memory = {file: w for file, w in self._in_memory.items() if file in needed}
        if not (self._folder and self._leads):
            return
        tensors = self._weights()
        for index, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
        facts = {"history": asdict(self.history), "scaler": self._scaler.state_dict()}
        _write(self._folder / STATE, tensors, {"facts": json.dumps(facts)})
        for outdone in [path for path in self._folder.glob("best-*") if path.name not in needed]:
            remove(outdone)

    def _resume(self) -> None:
        tensors, metadata = self._read(STATE)
        facts = json.loads(metadata["facts"])
        best = {name: Best(**fields) for name, fields in facts["history"].pop("best").items()}
        self.history = History(**facts["history"], best=best)
        if facts["scaler"]:
            self._scaler.load_state_dict(facts["scaler"])
        for name, weight in self._weights().items():
            weight.copy_(tensors.pop(name))
        weights = [weight for group in self._optimiser.param_groups for weight in group["params"]]
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            _, index, name = key.split("/")
            # Fused optimisers need each moment laid out in memory as its weight is.
            like = weights[int(index)] if name != "step" else value
            moments.setdefault(int(index), {})[name] = torch.empty_like(like).copy_(value)
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": moments})

    def _weights(self) -> dict[str, Tensor]:
        live = {f"live/{name}": weight for name, weight in self._live.items()}
        return live | {f"average/{name}": weight for name, weight in self._average.items()}

    def _swap(self) -> None:
        for name, average in self._average.items():
            held = self._live[name].clone()
            self._live[name].copy_(average)
            average.copy_(held)

    def _read(self, name: str) -> tuple[dict[str, Tensor], dict[str, str]]:
        assert self._folder
        try:
            with safe_open(self._folder / name, "pt") as file:
                return {key: file.get_tensor(key) for key in file.keys()}, file.metadata()  # noqa: SIM118
        except FileNotFoundError, SafetensorError:
            raise SurgError(
                f"{self._folder / name} is lost or damaged, so training cannot resume. "
                f"Delete {self._folder} to start it afresh."
            ) from None


def _write(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    with new_file(path) as draft:
        save_tensors(draft, tensors, metadata)


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    path.touch()
    mode = path.stat().st_mode  # safetensors would let only the owner read it
    try:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path, metadata)
    except SafetensorError as error:  # how it reports a full disk
        raise SurgError(
            f"Weights cannot be written in {path.parent}: {error}. "
            "Mend that, then run the command again to resume."
        ) from None
    path.chmod(mode)
