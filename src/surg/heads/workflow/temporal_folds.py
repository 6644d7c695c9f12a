"""Trains folds side by side, a process to a core. One fold's small products cannot use two."""

import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import psutil
from joblib import Parallel, delayed

from surg.device import resolve_device
from surg.heads.contract import Fitted
from surg.heads.workflow.frames import WorkflowJob
from surg.threads import cpu_threads

LEAST_JOBS = 4  # fewer do not repay the seconds in which a process starts
PROCESS_BYTES, FEATURE_COPIES = 10**9, 2  # what one process holds

Train = Callable[[WorkflowJob], Iterable[Fitted]]


def side_by_side(train: Train, jobs: Sequence[WorkflowJob]) -> Iterator[Fitted]:
    """The same results, in the same order, as one job after another would give."""
    processes = _processes(jobs)
    if processes < 2:
        return chain.from_iterable(map(train, jobs))
    # Each process reads the cache for itself, so nothing that is loaded travels.
    light = (replace(job, inputs=job.inputs.of(job.inputs.videos)) for job in jobs)
    pool = Parallel(
        processes, return_as="generator", max_nbytes=None,
        initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN),  # the parent ends them
    )  # fmt: skip
    return chain.from_iterable(pool(delayed(_all_of)(train, job) for job in light))


def _processes(jobs: Sequence[WorkflowJob]) -> int:
    hardware, inputs = jobs[0].hardware, jobs[0].inputs
    if len(jobs) < LEAST_JOBS or hardware.joined or resolve_device(hardware.device) != "cpu":
        return 1
    features = sum(steps.features.nbytes for steps in inputs.steps.values())
    room = psutil.virtual_memory().available // (PROCESS_BYTES + FEATURE_COPIES * features)
    return min(cpu_threads(), len(jobs), room)


def _all_of(train: Train, job: WorkflowJob) -> list[Fitted]:
    return list(train(job))
