"""Reads several videos at once, a bounded way ahead of whoever takes their frames."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress

from surg.extract.decode.process import STOP, THREADS
from surg.threads import cpu_threads

MAX_READERS = 32  # each has a decoder process, which holds some frames of full size
READ_AHEAD = 16  # pieces for each reader; one is up to 16 frames, or 2.4 MB


def read_ahead[Piece](
    readings: Sequence[Callable[[Callable[[Piece], None]], None]],
) -> Generator[Piece]:
    """Yield what the `readings` emit. Each one's pieces keep their order, among others' pieces."""
    cores = cpu_threads()
    readers = max(1, min(cores, len(readings), MAX_READERS))
    # Twice a fair share, so that the last videos can use the cores that the others have left.
    decoding_threads = min(cores, 2 * cores // readers)
    waiting = deque(readings)
    pieces: queue.Queue[Piece | BaseException | None] = queue.Queue(READ_AHEAD * readers)
    stop = threading.Event()

    def emit(piece: Piece) -> None:
        pieces.put(piece)
        if stop.is_set():
            raise CancelledError

    def next_reading() -> Callable[[Callable[[Piece], None]], None] | None:
        with suppress(IndexError):
            return waiting.popleft()
        return None

    def read() -> None:
        STOP.set(stop)
        THREADS.set(decoding_threads)
        try:
            while reading := next_reading():
                reading(emit)
            pieces.put(None)
        except BaseException as error:
            pieces.put(error)

    threads = [threading.Thread(target=read, daemon=True) for _ in range(readers)]
    for thread in threads:
        thread.start()
    try:
        for _ in threads:  # each ends with a None
            while (piece := _take(pieces)) is not None:
                if isinstance(piece, BaseException):
                    raise piece
                yield piece
    finally:
        stop.set()
        # Make room, so that they can unwind and drop their drafts.
        while any(thread.is_alive() for thread in threads):
            with suppress(queue.Empty):
                pieces.get(timeout=0.02)


def _take[Piece](pieces: queue.Queue[Piece]) -> Piece:
    while True:  # on Windows, Ctrl-C cannot end a wait that has no timeout
        with suppress(queue.Empty):
            return pieces.get(timeout=0.2)
