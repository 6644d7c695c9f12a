"""What a compiled function does, and which values it reads from outside itself."""

import dis
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
_LOGGING = ("append", "extend", "write", "writerow")


def instructions(code: CodeType) -> list[str]:
    """Without line numbers."""

    def shown(argument: Any) -> str:
        if isinstance(argument, frozenset):  # its order changes from one process to the next
            return repr(sorted(map(repr, argument)))
        return "code" if isinstance(argument, CodeType) else repr(argument)

    arguments = [name for inner in _nested(code) for name in inner.co_varnames]
    return [*arguments, *(f"{step.opname} {shown(step.argval)}" for step in _steps(code))]


def words(code: CodeType) -> set[str]:
    """The names and strings in it."""
    return {step.argval for step in _steps(code) if isinstance(step.argval, str)}


def variables(function: FunctionType) -> list[Any]:
    """The globals and enclosed values that it reads, less the logs and counters that it keeps."""
    steps = _steps(function.__code__)
    read = {step.argval for step in steps if step.opname in _READS}
    kept = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    for step, following in pairwise(steps):
        is_method = following.opname in ("LOAD_METHOD", "LOAD_ATTR")
        if step.opname in _READS and is_method and following.argval in _LOGGING:
            kept.add(step.argval)
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            scope[name] = cell.cell_contents
    return [scope[name] for name in sorted(read - kept - {"__name__"}) if name in scope]


def imported(function: FunctionType, is_wanted: Callable[[str], bool]) -> Iterator[Any]:
    """The modules that it imports when it is called."""
    steps = _steps(function.__code__)
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and (level.argval or is_wanted(step.argval)):
            with suppress(ImportError):  # calling the function will say so
                yield __import__(step.argval, function.__globals__, {}, names.argval, level.argval)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _steps(code: CodeType) -> list[dis.Instruction]:
    steps = (step for inner in _nested(code) for step in dis.get_instructions(inner))
    return [step for step in steps if step.opname != "EXTENDED_ARG"]
