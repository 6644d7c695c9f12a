"""A digest of a user's function, and of all their code and constants that it reaches.

It is taken from the compiled code. That is what really runs, even in a notebook or after the file
was edited, and it leaves out comments, layout and the rest of the script.
"""

import dis
import importlib.util
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from surg.files import digest

_LIBRARIES = (
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
    *map(Path, [*site.getsitepackages(), site.getusersitepackages()]),
    Path(__file__).parents[2],  # surg itself
)
_BOOKKEEPING = {"__module__", "__dict__", "__weakref__", "__doc__", "__firstlineno__", "_abc_impl"}


def code_digest(function: Any) -> str:
    named = function.func if isinstance(function, partial) else function
    package = str(getattr(named, "__module__", "")).partition(".")[0]
    return digest(_Walk(package).describe(function))


def stable_repr(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def is_users_file(name: str) -> bool:
    return not name.startswith("<frozen") and not any(map(Path(name).is_relative_to, _LIBRARIES))


class _Walk:
    """Describes values as JSON. A library's code is only named, unless it is in `package`."""

    def __init__(self, package: str) -> None:
        self._package = None if package in ("torch", "surg") else package
        self._seen: dict[int, Any] = {}  # holds the values, so that no id is used twice

    def describe(self, value: Any) -> Any:
        if isinstance(value, str | bytes | int | float | None):
            return repr(value)
        if isinstance(value, tuple):
            return [self.describe(item) for item in value]
        if id(value) in self._seen:
            return "again"
        self._seen[id(value)] = value
        match value:
            case list():
                return [self.describe(item) for item in value]
            case set() | frozenset():
                return sorted(map(stable_repr, value))
            case Mapping():
                return [[stable_repr(key), self.describe(item)] for key, item in value.items()]
            case partial():
                keywords = sorted(value.keywords.items())
                return self.describe((value.func, value.args, *keywords))
            case MethodType():
                return self.describe((value.__func__, value.__self__))
            case staticmethod() | classmethod():
                return self.describe(value.__func__)
            case property():
                return self.describe(value.fget)
            case FunctionType():
                return self._function(value)
            case type():
                return self._class(value)
            case ModuleType():
                return value.__name__
        return self._instance(value)

    def _is_users(self, module_name: str) -> bool:
        module = sys.modules.get(module_name)
        if not module or module_name == "__main__" or self._is_package(module_name):
            return True
        file = getattr(module, "__file__", None)
        return bool(file) and is_users_file(str(file))

    def _is_package(self, module_name: str) -> bool:
        return module_name.partition(".")[0] == self._package

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        wrapped = getattr(function, "__wrapped__", None)
        if not is_users_file(code.co_filename) and not self._is_package(function.__module__ or ""):
            return [function.__qualname__, self.describe(wrapped)]
        names = sorted({name for inner in _nested(code) for name in inner.co_names})
        reached = [*_enclosed(function), *_globals(function), *self._imported(code)]
        for value in reached:  # grows, as in `models.nets.Net`
            if isinstance(value, ModuleType) and self._is_users(value.__name__):
                members = (vars(value)[name] for name in names if name in vars(value))
                reached += [new for new in members if not any(new is old for old in reached)]
        defaults = function.__defaults__, function.__kwdefaults__
        return [[*map(_instructions, _nested(code))], self.describe((*defaults, *reached))]

    def _imported(self, code: CodeType) -> Iterator[ModuleType]:
        """The user's modules that the function imports when it is called."""
        for step in (step for inner in _nested(code) for step in dis.get_instructions(inner)):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError, ValueError):  # calling the function will say so
                    spec = importlib.util.find_spec(step.argval)
                    if spec and spec.has_location and is_users_file(str(spec.origin)):
                        yield importlib.import_module(step.argval)

    def _class(self, kind: type) -> Any:
        if not self._is_users(kind.__module__):
            return f"{kind.__module__}.{kind.__qualname__}"
        members = {name: item for name, item in vars(kind).items() if name not in _BOOKKEEPING}
        return self.describe((kind.__bases__, members))

    def _instance(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):
            value = value.detach().cpu().double().numpy()
        if isinstance(value, np.ndarray):
            return digest(value.tolist() if value.dtype.kind in "biuf" else str(value.tolist()))
        is_network = torch and isinstance(value, torch.nn.Module)
        has_state = is_network or hasattr(value, "__wrapped__")
        if has_state or self._is_users(type(value).__module__):
            return self.describe((type(value), getattr(value, "__dict__", stable_repr(value))))
        return stable_repr(value)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[str]:
    def shown(argument: Any) -> str:
        if isinstance(argument, frozenset):  # its order changes from one process to the next
            return repr(sorted(map(repr, argument)))
        return "code" if isinstance(argument, CodeType) else repr(argument)

    steps = [f"{step.opname} {shown(step.argval)}" for step in dis.get_instructions(code)]
    return [*code.co_varnames, *steps]


def _enclosed(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            yield cell.cell_contents


def _globals(function: FunctionType) -> list[Any]:
    steps = (step for code in _nested(function.__code__) for step in dis.get_instructions(code))
    names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    known = sorted(names & function.__globals__.keys() - {"__name__"})
    return [function.__globals__[name] for name in known]
