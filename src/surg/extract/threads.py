"""How many cores this process may keep busy."""

import os


def cpu_threads() -> int:
    """OMP_NUM_THREADS, which torch obeys too; else what affinity and a container's quota allow."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal() and int(setting):
        return int(setting)
    from dask.system import CPU_COUNT

    return CPU_COUNT
