"""How a model is run: its device, its precision, micro-batches and reading ahead."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from surg.device import fast_bfloat16
from surg.loop.processes import Processes
from surg.threads import map_ahead


@dataclass(frozen=True)
class Engine:
    """How a model is run."""

    processes: Processes
    precision: str = "auto"
    micro_batch: int | None = None  # items in one forward pass; gradients add up to a step
    readers: int = 0  # threads that load ahead; none for data that is in memory

    @property
    def device(self) -> torch.device:
        return self.processes.device

    @property
    def dtype(self) -> torch.dtype:
        if self.precision != "auto":
            return getattr(torch, self.precision)
        if fast_bfloat16(self.device.type):
            return torch.bfloat16
        return torch.float16 if self.device.type == "cuda" else torch.float32

    def autocast(self) -> AbstractContextManager[Any]:
        mixed = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype) if mixed else nullcontext()

    def micro_batches(self, items: np.ndarray) -> list[np.ndarray]:
        """This process's share of `items`, in micro-batches."""
        share = items[self.processes.rank :: self.processes.count]
        size = self.micro_batch or len(items)
        return [share[start : start + size] for start in range(0, len(share), size)]

    def ahead(self, load: Callable[[np.ndarray], Any], parts: Iterable[np.ndarray]) -> Any:
        """A generator of `load(part)`, in order, with a bounded number loaded in advance.

        With readers, `load` must keep off the device: Apple's GPU dies of two threads at once.
        """
        if not self.readers:
            yield from map(load, parts)
        else:
            yield from map_ahead(load, parts, self.readers)

    def infer(
        self,
        forward: Callable[[Any], Tensor],
        load: Callable[[np.ndarray], Any],
        items: np.ndarray,
        width: int,
        advance: Callable[[float], object] = lambda count: None,
    ) -> np.ndarray:
        """`forward(load(...))` as (items, width), shared out and then known to every process."""
        results = torch.zeros(len(items), width, device=self.device)
        parts = self.micro_batches(np.arange(len(items)))
        loaded = self.ahead(load, [items[rows] for rows in parts])
        with torch.no_grad(), closing(loaded):
            for rows, batch in zip(parts, loaded, strict=True):
                with self.autocast():
                    results[torch.from_numpy(rows)] = forward(batch).float()
                advance(len(rows) * self.processes.count)
        return self.processes.total(results).cpu().numpy()
