"""Imports the code that a user's own surg.toml names. Nothing else ever names code."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from surg.files import digest
from surg.heads.custom.faults import CodeFault, blaming
from surg.heads.custom.origin import LOCAL_MODULE
from surg.study.settings import FILE_NAME


def import_function(reference: str, root: Path, table: str) -> Callable[..., Any]:
    """ "module:function", from the study's folder or else from wherever Python finds it."""
    module_name, _, name = reference.partition(":")
    place = f"{root / FILE_NAME}, [{table}]"
    # For what that module imports in turn. Another study's modules must not be found.
    sys.path[:] = [entry for entry in sys.path if not isinstance(entry, _StudyFolder)]
    sys.path.append(_StudyFolder(root))
    importlib.invalidate_caches()
    path = root.joinpath(*module_name.split(".")).with_suffix(".py")
    with blaming(f"{place}: importing {reference}"):
        module = _from_file(path) if path.is_file() else importlib.import_module(module_name)
        function = attrgetter(name)(module)
    if not callable(function):
        raise CodeFault(f"{place}: {reference} is not a function. Name one.")
    return function


def _from_file(path: Path) -> ModuleType:
    """Afresh and under a name of its own, as two studies may each have a `model.py`."""
    name = f"{path.stem}{LOCAL_MODULE}{digest(str(path))}"
    spec = spec_from_file_location(name, path, loader=_Uncached(name, str(path)))
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class _StudyFolder(str):
    """An entry of `sys.path` that surg put there."""


class _Uncached(SourceFileLoader):
    """Python's cached bytecode misses an edit that keeps the size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)
