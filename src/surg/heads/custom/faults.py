"""Errors in a user's own code, as messages that say where they are."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from surg.errors import SurgError
from surg.heads.custom.origin import is_users_file


class CodeFault(SurgError):
    """It stops a training, which goes on past other errors: a script must not miss it."""


@contextmanager
def blaming(what: str) -> Iterator[None]:
    try:
        yield
    except SurgError, BrokenPipeError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at {f.filename}, line {f.lineno}" for f in frames if is_users_file(f.filename)]
        place = lines[-1] if lines else ""
        raise CodeFault(f"{what} failed{place}: {type(error).__name__}: {error}") from error
