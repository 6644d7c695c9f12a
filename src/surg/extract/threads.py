"""How many cores this process may keep busy."""

import os

import psutil


def cpu_threads() -> int:
    """OMP_NUM_THREADS, which torch obeys too; else the cores that this process is allowed."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal() and int(setting):
        return int(setting)
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
