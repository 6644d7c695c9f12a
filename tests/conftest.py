import os

# Parallel tests already fill the cores, and threads that wait for each other would crawl.
if "PYTEST_XDIST_WORKER" in os.environ:
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        os.environ.setdefault(name, "1")
