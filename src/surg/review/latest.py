"""Slow work that is kept between requests, and redone in the background."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


class Latest[T]:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._wanted: tuple[object, Callable[[], T]]
        self._done_for: object = None
        self._outcome: Future[T] | None = None
        self.is_busy = False

    def get(self, key: object, work: Callable[[], T], patience: float | None) -> T | None:
        """What `work` gives or raises, which is redone when `key` is new.

        After `patience` seconds it is the outcome before, if there was one.
        """
        with self._changed:
            self._wanted = key, work
            if not self.is_busy and key != self._done_for:
                self.is_busy = True
                threading.Thread(target=self._catch_up, daemon=True).start()
            self._changed.wait_for(lambda: not self.is_busy, patience)
            outcome = self._outcome
            if not outcome or (self.is_busy and outcome.exception()):
                return None
        return outcome.result()

    @property
    def last(self) -> T | None:
        outcome = self._outcome
        return outcome.result() if outcome and not outcome.exception() else None

    def _catch_up(self) -> None:
        while True:
            key, work = self._wanted
            outcome = Future[T]()
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)
            with self._changed:
                self._done_for, self._outcome = key, outcome
                if key == self._wanted[0]:
                    self.is_busy = False
                    self._changed.notify_all()
                    return
