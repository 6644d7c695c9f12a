"""What the benchmarks share: the machine's name, and the time and memory of a command."""

import platform
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

SURG = [sys.executable, "-m", "surg"]


def cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.processor()
    fields = dict(re.findall(r"^([\w ]+?)\s*: (.*)$", info.read_text(), re.MULTILINE))
    flags = {"avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8"}
    found = sorted(flags & set(fields.get("flags", "").split()))
    return f"{fields.get('model name')} (family {fields.get('cpu family')}; {', '.join(found)})"


def measure(*command: object) -> tuple[float, float]:
    """Run a command to success: its seconds, and the peak megabytes of it and its children."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.05):
                raise SystemExit(f"failed: {command}")
            return time.perf_counter() - start, peak / 1e6
