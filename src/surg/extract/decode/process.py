"""Decoder processes: one for each video being read, kept for the next, ended if they stall.

They are plain subprocesses, because a Dask worker may not start `multiprocessing` children.
A request is a line of JSON. So is each reply, followed by the pixels that it announces.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from surg.errors import SurgError
from surg.progress import log
from surg.threads import cpu_threads
from surg.video import Video

STALL_SECONDS = 60  # without a sign of progress
REPAIR = "If it plays elsewhere, convert it with `ffmpeg -i FILE new.mp4` and use that."

Reply = tuple[dict[str, Any], bytearray]

# Ctrl-C reaches only the main thread. Another thread puts here the event that ends its decoding.
STOP: ContextVar[threading.Event | None] = ContextVar("stop", default=None)
# A thread that reads beside others puts here its share of the cores.
THREADS: ContextVar[int | None] = ContextVar("threads", default=None)


class _Decoder:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            # -P: a file in the current folder must not pass for one of our imports.
            [sys.executable, "-P", "-m", "surg.extract.decode.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        )
        self.stalled = False

    def send(self, request: dict[str, Any]) -> None:
        assert self.process.stdin
        with suppress(OSError):  # it has died, which `receive` reports
            self.process.stdin.write(json.dumps(request, default=str).encode() + b"\n")
            self.process.stdin.flush()

    def receive(self) -> Reply | None:
        """The next reply, or None if the process died or had to be ended."""
        replies: Any = self.process.stdout
        with self._watched():
            line = replies.readline()
            if not line.endswith(b"\n"):
                return None
            reply = json.loads(line)
            pixels = bytearray(reply.pop("bytes"))
            return (reply, pixels) if replies.readinto(pixels) == len(pixels) else None

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:  # closes the pipes and waits
            pass

    @contextmanager
    def _watched(self) -> Iterator[None]:
        answered, stop = threading.Event(), STOP.get() or threading.Event()

        def watch() -> None:
            # Counted in ticks, so that a suspended job does not wake up to a timeout.
            for _ in range(STALL_SECONDS):
                if answered.wait(1):
                    return
                if stop.is_set():
                    break
            self.stalled = True
            self.process.kill()

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            answered.set()
        if stop.is_set():
            raise CancelledError


_idle: dict[int, list[_Decoder]] = {}  # by process id: a fork must not share its parent's


def ask(task: str, video: Video, options: dict[str, Any]) -> Generator[Reply]:
    """Yield a decoder's replies. Leaving early ends the process."""
    fields = {**vars(video), "files": [str(path.absolute()) for path in video.files]}
    decoder = _idle_decoder() or _Decoder()
    reusable = False
    try:
        threads = THREADS.get() or cpu_threads()
        decoder.send({"task": task, "video": fields, "threads": threads, **options})
        while received := decoder.receive():
            reply = received[0]
            if "done" in reply:
                reusable = True
                if reply["error"]:
                    raise SurgError(reply["error"])
                return
            if "warning" in reply:
                log.warning("%s", reply["warning"])
            elif reply:  # an empty one is a sign of progress
                yield received
        fault = f"made no progress for {STALL_SECONDS} s" if decoder.stalled else "crashed"
        raise SurgError(f"{video.title} cannot be read: the decoder {fault}. {REPAIR}")
    finally:
        if reusable:
            _idle.setdefault(os.getpid(), []).append(decoder)
        else:
            decoder.stop()


def _idle_decoder() -> _Decoder | None:
    """A kept decoder that is still alive, if there is one."""
    idle = _idle.get(os.getpid(), [])
    while True:
        try:
            decoder = idle.pop()  # in one step, as other threads take from the list too
        except IndexError:
            return None
        if decoder.process.poll() is None:
            return decoder
        decoder.stop()


@atexit.register
def stop_idle_decoders() -> None:
    for decoder in _idle.pop(os.getpid(), []):
        decoder.stop()
