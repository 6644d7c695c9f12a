"""Spreads jobs over dask.distributed workers, which write straight to the shared cache."""

import logging
import os
import queue
import signal
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

import dask
from distributed import Client, Future, KilledWorker, Nanny, Scheduler, SpecCluster
from distributed.client import ClosedClientError

from surg.device import may_have_gpu
from surg.errors import SurgError
from surg.extract.job import ExtractionJob, WorkItem
from surg.extract.models import Models
from surg.extract.pipeline import VideoOutcome, run_job, steps
from surg.threads import cpu_threads

CONNECT_SECONDS = 15
VIDEOS_PER_TASK = 8  # at most: enough for decoding to overlap the model, few enough to redo
GONE = "The scheduler has gone. Finished videos are kept: run the command again."

_models = Models()  # of a worker process, filled by its first task


class Cluster:
    def __init__(self, client: Client, cache_dir: Path, patience: float) -> None:
        self._client = client
        self._marker = cache_dir / "zarr.json"
        self._patience = patience

    def run(
        self, job: ExtractionJob, items: Sequence[WorkItem], advance: Callable[[float], object]
    ) -> Generator[VideoOutcome]:
        try:
            yield from self._run(job, items, advance)
        except (CancelledError, ClosedClientError, OSError) as error:
            if getattr(error, "errno", None):  # a disk's fault; Dask's own have no number
                raise
            raise SurgError(GONE) from None

    def _run(
        self, job: ExtractionJob, items: Sequence[WorkItem], advance: Callable[[float], object]
    ) -> Generator[VideoOutcome]:
        workers = self._ready_workers()
        items = sorted(items, key=_bytes_on_disk, reverse=True)
        self._check_workers(items[0].video.files[:1])
        size = max(1, min(VIDEOS_PER_TASK, len(items) // (8 * workers)))
        finished: queue.Queue[Future] = queue.Queue()
        tasks = {}
        for start in range(0, len(items), size):
            group = items[start : start + size]
            task = self._client.submit(
                _work, job, group, self._marker, version("surg"), pure=False, priority=-start
            )
            tasks[task] = group
            task.add_done_callback(finished.put)
        try:
            while tasks:
                try:
                    task = finished.get(timeout=2)
                except queue.Empty:
                    self._ready_workers()
                    continue
                group = tasks.pop(task)
                yield from _outcomes(task, group)
                advance(steps(job, group))
        finally:
            if self._client.status == "running":
                self._client.cancel(list(tasks))

    def _ready_workers(self) -> int:
        deadline = time.monotonic() + self._patience
        while self._client.status == "running":
            if workers := len(self._client.nthreads()):
                return workers
            if time.monotonic() > deadline:
                raise SurgError(
                    f"No worker joined the scheduler at {self._client.scheduler.address} within "
                    f"{self._patience:g} s. Start workers, or allow longer with --wait. "
                    "Finished videos are kept."
                )
            time.sleep(0.2)
        raise SurgError(GONE)

    def _check_workers(self, files: Sequence[Path]) -> None:
        # Plain library functions, which run whatever surg a worker has or lacks.
        for worker, found in self._client.run(version, "surg", on_error="return").items():
            _require_version(worker, found if isinstance(found, str) else "none", version("surg"))
        for path in (self._marker, *files):
            for worker, visible in self._client.run(os.path.exists, str(path)).items():
                _require_visible(worker, path, visible)


def _bytes_on_disk(item: WorkItem) -> int:
    return sum(file.stat().st_size for file in item.video.files)


def _outcomes(task: Future, group: Sequence[WorkItem]) -> list[VideoOutcome]:
    try:
        return task.result()
    except KilledWorker:
        cause = "every worker that took it died. Give workers more memory or time, and run again."
        return [VideoOutcome(item.video.id, f"{item.video.id}: {cause}") for item in group]


def _work(
    job: ExtractionJob, items: Sequence[WorkItem], marker: Path, expected: str
) -> list[VideoOutcome]:
    # Checked again here, because workers may join at any time.
    _require_version("that joined late", version("surg"), expected)
    _require_visible("that joined late", marker, marker.exists())
    return list(run_job(job, items, _models, lambda _: None))


def _require_version(worker: str, found: str, expected: str) -> None:
    if found != expected:
        raise SurgError(
            f"The worker {worker} has surg version {found}, and this is {expected}. "
            "Install the same version everywhere."
        )


def _require_visible(worker: str, path: Path, visible: bool) -> None:
    if not visible:
        raise SurgError(
            f"The worker {worker} cannot see {path}. "
            "Put the study and its videos at the same path on every machine."
        )


@contextmanager
def connect(
    cache_dir: Path, *, workers: int | None, scheduler: str | None, device: str, patience: float
) -> Iterator[Cluster]:
    """Join the cluster at `scheduler`, or start `workers` local processes."""
    with ExitStack() as stack:
        target = scheduler or stack.enter_context(_local_cluster(workers or 1, device))
        try:
            client = Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SurgError(
                f"No Dask scheduler answers at {scheduler}: {error}. "
                "Give the address that `dask scheduler` prints, as tcp://HOST:8786."
            ) from None
        stack.callback(client.close)
        yield Cluster(client, cache_dir, patience)


def dask_setup(worker: object) -> None:
    """Dask runs this in each local worker, which leaves Ctrl-C to the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _gpus(device: str) -> list[str]:
    """Only counted. To try one here would hold it, where its worker may need it for itself."""
    if device not in ("auto", "cuda") or not may_have_gpu():
        return []
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))


@contextmanager
def _local_cluster(workers: int, device: str) -> Iterator[SpecCluster]:
    threads = str(max(1, cpu_threads() // workers))
    environments = [{"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}] * workers
    if gpus := _gpus(device):
        environments = [
            {**environment, "CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]}
            for number, environment in enumerate(environments)
        ]
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    worker = {**loopback, "nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL}
    worker["preload"] = [__name__]
    settings = {
        "distributed.nanny.pre-spawn-environ": {},  # would pin this process to one thread too
        "distributed.scheduler.worker-saturation": 1.0,  # no task waits behind a long video
        "distributed.worker.profile.enabled": False,
    }
    with (
        dask.config.set(settings),
        SpecCluster(
            scheduler={"cls": Scheduler, "options": {**loopback, "port": 0}},
            workers={
                number: {"cls": Nanny, "options": {**worker, "env": environment}}
                for number, environment in enumerate(environments)
            },
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster
