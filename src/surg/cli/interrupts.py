"""Makes Ctrl-C stop a command, whatever a library does with the exception.

Python drops one that is raised in a finaliser, as matplotlib and h5py have many of. Extension
modules turn it into errors of their own, and a bare `except` hides it.
"""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def insistent_ctrl_c() -> Iterator[None]:
    """After Ctrl-C, the block ends soon, and always with KeyboardInterrupt."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # as in a background job, which is to ignore it
        return
    pressed, running = False, True
    report = sys.unraisablehook

    class Interrupt(KeyboardInterrupt):
        def __del__(self) -> None:
            if running:  # it was dropped. From another thread, or it would be raised right here
                _thread.start_new_thread(press_again, ())

    def press_again() -> None:
        if running:
            _thread.interrupt_main()

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise Interrupt

    def report_others(dropped: Any) -> None:
        if not isinstance(dropped.exc_value, Interrupt):
            report(dropped)

    sys.unraisablehook = report_others
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        running = False
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = report
        if pressed:
            raise KeyboardInterrupt
