"""`surg run` in a process of its own, which can be stopped at any moment and loses nothing."""

import os
import re
import subprocess
import sys
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

from surg.study.times import clock_time

# -P: a file in the current folder must not pass for one of our imports.
COMMAND = [sys.executable, "-P", "-m", "surg", "run"]
FAILED = "The run left something undone. Its last lines say why."
_PROGRESS = re.compile(r".+: (\d+)/(\d+) \[.*\]")


class Running:
    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._lines: deque[str] = deque(maxlen=30)
        self._started, self._outcome = 0.0, ""
        self.ended = 0  # how many runs have

    def start(self) -> None:
        with self._lock:
            if self._process:
                return
            self._lines.clear()
            self._started, self._outcome = time.monotonic(), ""
            self._process = subprocess.Popen(
                [*COMMAND, "--study", str(self._root)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # the results, which hold scores
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
            )
            threading.Thread(target=self._follow, args=[self._process], daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            if self._process:
                self._outcome = "Stopped. Finished work is kept, and the next run goes on from it."
                self._process.terminate()

    def state(self) -> dict[str, Any]:
        lines = list(self._lines)
        counts = _PROGRESS.fullmatch(lines[-1]) if lines else None
        running = f"Running for {clock_time(time.monotonic() - self._started)}."
        return {
            "running": self._process is not None,
            "summary": running if self._process else self._outcome,
            "failed": self._outcome == FAILED,
            "share": int(counts[1]) / max(int(counts[2]), 1) if counts else None,
            "lines": lines,
        }

    def _follow(self, process: subprocess.Popen[str]) -> None:
        with process:
            for line in filter(None, map(str.strip, process.stderr or ())):
                self._lines.append(line)
        with self._lock:
            self._outcome = self._outcome or (FAILED if process.returncode else "The run is done.")
            self.ended += 1
            self._process = None
