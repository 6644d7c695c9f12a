"""How many cores this process may keep busy, and how it shares them."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator

SPINS = 1000  # some microseconds, which bridge the gap between two of a network's operations


def cpu_threads() -> int:
    """OMP_NUM_THREADS, which torch obeys too; else what affinity and a container's quota allow."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal() and int(setting):
        return int(setting)
    from dask.system import CPU_COUNT

    return CPU_COUNT


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map` on several threads, which work a little ahead of the consumer and no further."""
    from concurrent.futures import Future, ThreadPoolExecutor

    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def sleep_when_idle() -> None:
    """Keep OpenMP's and OpenBLAS's threads from spinning while they wait for each other.

    On a busy machine, a thread that spins takes the core from the one that it waits for, and torch
    runs many times slower. A user's own choice of these variables stands.
    """
    if {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"} & os.environ.keys():
        return
    os.environ |= {"GOMP_SPINCOUNT": str(SPINS), "KMP_BLOCKTIME": "0"}
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # as a power of two, in cycles
    if "torch" in sys.modules and sys.platform == "linux":  # which has read them already
        threading.Thread(target=_keep_idle_team, daemon=True).start()


def _keep_idle_team() -> None:
    """GNU OpenMP all but stops spinning once it has more threads than the machine has cores."""
    import torch
    from threadpoolctl import threadpool_limits

    torch.get_num_threads()  # sets this thread's team to its usual size, once
    threadpool_limits((os.cpu_count() or 1) + 1, user_api="openmp")  # for this thread alone
    torch.ones(2**16, device="cpu")  # large enough to start the team
    threading.Event().wait()
