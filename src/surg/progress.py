"""Progress on stderr: a bar in a terminal, an occasional plain line in a log."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("surg")


class _Lines:
    """Turns each redraw of a bar into a log line."""

    def write(self, text: str) -> None:
        if text.strip():
            log.info(text.strip())

    def flush(self) -> None:
        pass


@contextmanager
def progress(title: str, total: float | None, unit: str) -> Iterator[Callable[[float], object]]:
    """Yield a function that advances a display of the count, the rate and the time left."""
    unit = f" {unit}"
    if sys.stderr.isatty():
        bar = tqdm(desc=title, total=total, unit=unit, delay=0.5, dynamic_ncols=True, smoothing=0)
    else:
        layout = "{desc}: {n:.0f}/{total_fmt} [{elapsed}, {remaining} left, {rate_fmt}]"
        bar = tqdm(
            desc=title, total=total, unit=unit, file=_Lines(), bar_format=layout, smoothing=0,
            delay=5, mininterval=20, maxinterval=float("inf"), miniters=1, leave=False,
        )  # fmt: skip
    with bar:
        yield bar.update
