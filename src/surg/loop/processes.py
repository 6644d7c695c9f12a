"""The processes that train one model together: one, or those that `torchrun` started."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import torch
import torch.distributed as dist

from surg.errors import SurgError
from surg.progress import progress

PATIENCE = timedelta(hours=24)  # the others wait while the first process fills the cache


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes files and shows progress."""
        return self.rank == 0

    def progress(
        self, title: str, total: int, unit: str
    ) -> AbstractContextManager[Callable[[float], object]]:
        return progress(title, total, unit) if self.leads else nullcontext(lambda count: None)

    def wait(self) -> None:
        if self.count > 1:
            dist.barrier()

    def total(self, values: torch.Tensor) -> torch.Tensor:
        """`values`, replaced by their sum over all processes."""
        if self.count > 1:
            dist.all_reduce(values)
        return values

    def from_leader(self, work: Callable[[], Any]) -> Any:
        """The result of `work`, which the leader alone does. It travels as JSON."""
        text = bytearray(json.dumps(work() if self.leads else None).encode())
        size = torch.tensor(len(text), device=self.device)
        self.follow_leader([size])
        if not self.leads:
            text = bytearray(int(size))
        data = torch.frombuffer(text, dtype=torch.uint8).to(self.device)
        self.follow_leader([data])
        return json.loads(data.cpu().numpy().tobytes())

    def follow_leader(self, tensors: Iterable[torch.Tensor]) -> None:
        if self.count > 1:
            for tensor in tensors:
                dist.broadcast(tensor, 0)


@contextmanager
def join_processes(device: str) -> Iterator[Processes]:
    """Meet the other processes of a `torchrun` job, if there are any."""
    count = int(os.environ.get("WORLD_SIZE", "1"))
    if count == 1:
        yield Processes(torch.device(device))
        return
    local_device = _local_device(device, int(os.environ["LOCAL_RANK"]))
    if os.environ.get("LOCAL_WORLD_SIZE") == str(count):  # one machine needs no network
        for name, addresses in psutil.net_if_addrs().items():
            if any(address.address == "127.0.0.1" for address in addresses):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
                os.environ.setdefault("NCCL_SOCKET_IFNAME", name)
    backend = "nccl" if device == "cuda" and dist.is_nccl_available() else "gloo"
    dist.init_process_group(backend, timeout=PATIENCE)
    try:
        yield Processes(local_device, dist.get_rank(), count)
    finally:
        dist.destroy_process_group()


def _local_device(device: str, local_rank: int) -> torch.device:
    if device == "cpu":
        return torch.device("cpu")
    if device != "cuda":
        raise SurgError("Processes cannot share an Apple GPU. Run surg without torchrun.")
    gpus = torch.cuda.device_count()
    if local_rank >= gpus:
        raise SurgError(
            f"torchrun started more processes than this machine has GPUs. "
            f"Give it --nproc-per-node {gpus}."
        )
    torch.cuda.set_device(local_rank)
    return torch.device("cuda", local_rank)
