import gc
import multiprocessing
import os

import pytest

# Parallel tests already fill the cores, and threads that wait for each other would crawl.
if "PYTEST_XDIST_WORKER" in os.environ:
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        os.environ.setdefault(name, "1")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports leave millions of lasting objects, which the garbage collector need not walk."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_unconfigure():
    gc.unfreeze()  # or libraries report leaks at exit


@pytest.fixture(scope="session")
def forkserver():
    """A context whose processes begin with the libraries imported, which saves each seconds."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        pytest.skip("This system cannot fork")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "distributed", "surg.extract.features"])
    first = context.Process()  # starts the server, before a library can choose other imports
    first.start()
    first.join()
    return context


@pytest.fixture
def undrawn_timelines(monkeypatch):
    """For tests of a timeline's numbers, as its picture takes longer than all the rest."""
    monkeypatch.setattr("surg.report.timelines.draw_timeline", lambda _, path: path.touch())
