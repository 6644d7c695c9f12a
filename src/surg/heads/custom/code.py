"""A digest of a user's function, and of their code and constants that it reaches.

It is taken from the compiled code. That is what really runs, even in a notebook or after the file
was edited, and it leaves out comments, layout and the rest of the script.
"""

import argparse
import logging
import re
import sys
from collections.abc import Mapping
from functools import cached_property, partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from surg.files import digest
from surg.heads.custom import bytecode
from surg.heads.custom.origin import LOCAL_MODULE, is_users_file, is_users_module

_BOOKKEEPING = {"__module__", "__dict__", "__weakref__", "__doc__", "__firstlineno__", "_abc_impl"}
_READS_EVERYTHING = {"vars", "__dict__", "asdict"}


def code_digest(function: Any) -> str:
    named = function.func if isinstance(function, partial) else function
    description = _Description(str(getattr(named, "__module__", "")).partition(".")[0])
    return digest([description.of(function), description.options_read()])


def stable_repr(value: Any) -> str:
    """Without memory addresses, or the study's place on disk."""
    return re.sub(rf" at 0x[0-9a-fA-F]+|{LOCAL_MODULE}\w+", "", repr(value))


class _Description:
    """Describes values as JSON. A library's code is only named, unless it is in `package`."""

    def __init__(self, package: str) -> None:
        self._package = None if package in ("torch", "surg") else package
        self._seen: dict[int, Any] = {}  # holds the values, so that no id is used twice
        self._words: set[str] = set()  # every name and string in the code so far
        self._options: list[dict[str, Any]] = []  # such as parsed arguments

    def of(self, value: Any) -> Any:
        if isinstance(value, str):
            self._words.add(value)
        if isinstance(value, str | bytes | int | float | None):
            return stable_repr(value)
        if isinstance(value, tuple):
            return [self.of(item) for item in value]
        if id(value) in self._seen:
            return "again"
        self._seen[id(value)] = value
        match value:
            case list():
                return [self.of(item) for item in value]
            case set() | frozenset():
                return sorted(map(stable_repr, value))
            case Mapping():
                return [[stable_repr(key), self.of(item)] for key, item in value.items()]
            case partial():
                return self.of((value.func, value.args, *sorted(value.keywords.items())))
            case MethodType():
                return self.of((value.__func__, value.__self__))
            case staticmethod() | classmethod():
                return self.of(value.__func__)
            case property():
                return self.of(value.fget)
            case cached_property():
                return self.of(value.func)
            case FunctionType():
                return self._function(value)
            case type():
                return self._class(value)
            case ModuleType():
                return self._module(value)
            case logging.Logger():
                return "logger"
        return self._instance(value)

    def options_read(self) -> list[Any]:
        """Of a script's options, only those that the code names: `--fold` is not part of a head."""
        described: dict[tuple[int, str], Any] = {}
        while unread := [
            (number, name)
            for number, options in enumerate(self._options)
            for name in options
            if (number, name) not in described and self._words & {name, *_READS_EVERYTHING}
        ]:
            for number, name in unread:  # an option may be a class, which names further options
                described[number, name] = self.of(self._options[number][name])
        return sorted(described.items())

    def _is_users(self, module_name: str) -> bool:
        return self._is_package(module_name) or is_users_module(module_name)

    def _is_package(self, module_name: str) -> bool:
        return module_name.partition(".")[0] == self._package

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        if not is_users_file(code.co_filename) and not self._is_package(function.__module__ or ""):
            return [function.__qualname__, self.of(getattr(function, "__wrapped__", None))]
        self._words |= bytecode.words(code)
        reached = [*bytecode.variables(function), *bytecode.imported(function, self._is_users)]
        if "globals" in bytecode.words(code):
            reached += [
                v for v in function.__globals__.values() if isinstance(v, type | FunctionType)
            ]
        defaults = function.__defaults__, function.__kwdefaults__
        return [bytecode.instructions(code), self.of((*defaults, *reached))]

    def _module(self, module: ModuleType) -> Any:
        """All of a user's module counts, as the code may pick from it by name."""
        if not self._is_users(module.__name__):
            return module.__name__
        members = sorted(item for item in vars(module).items() if not item[0].startswith("__"))
        return self.of(tuple(members))

    def _class(self, kind: type) -> Any:
        if not self._is_users(kind.__module__):
            return f"{kind.__module__}.{kind.__qualname__}"
        members = {name: item for name, item in vars(kind).items() if name not in _BOOKKEEPING}
        return self.of((kind.__bases__, members))

    def _instance(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.jit.ScriptFunction | torch.jit.ScriptModule):
            return value.code
        if torch and isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value):
            value = value.detach().cpu().double().numpy()
        if isinstance(value, np.ndarray):
            return digest(str(value.tolist()))
        if (torch and isinstance(value, torch.nn.Module)) or hasattr(value, "__wrapped__"):
            return self.of((type(value), getattr(value, "__dict__", None)))
        is_record = isinstance(value, argparse.Namespace | SimpleNamespace)
        if hasattr(value, "__dict__") and (is_record or self._is_users(type(value).__module__)):
            self._options.append(dict(vars(value)))
            return self.of(type(value))
        return stable_repr(value)
