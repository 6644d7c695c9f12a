"""Writing with HDF5, which crashes the process if one of its writes fails (h5py/h5py#914)."""

import io
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import h5py


def write_hdf5[Result](
    path: Path, fill: Callable[[h5py.File, Callable[[], None]], Result]
) -> Result:
    """Run `fill(file, check)`. It must call `check` often, which raises once it should stop."""

    def write() -> Result:
        try:
            with h5py.File(sink, "w") as file:
                return fill(file, sink.check)
        finally:
            sink.check()

    # Ctrl-C reaches the main thread alone, and so cannot fail a write either.
    with _Sink(path, "w+") as sink, ThreadPoolExecutor(1) as pool:
        try:
            writing = pool.submit(write)
            while not writing.done():  # on Windows, Ctrl-C cannot end a wait that has no timeout
                wait([writing], 0.2)
            return writing.result()
        finally:
            sink.failure = CancelledError()


class _Sink(io.FileIO):
    """Keeps its first failure for `check`, and from then on only pretends to write."""

    failure: Exception | None = None

    def check(self) -> None:
        if self.failure:
            raise self.failure

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)  # which would keep HDF5's buffer in sight
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0
