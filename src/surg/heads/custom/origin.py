"""Tells a user's code from that of Python, of installed libraries and of surg."""

import site
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

LOCAL_MODULE = "__in_study_"  # follows the name of a module that was loaded from a study's folder
_LIBRARIES = (
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
    *map(Path, [*site.getsitepackages(), site.getusersitepackages()]),
    Path(__file__).parents[2],
)


def is_users_file(name: str) -> bool:
    return not name.startswith("<frozen") and not any(map(Path(name).is_relative_to, _LIBRARIES))


def is_users_module(name: str) -> bool:
    """It need not have been imported. One that cannot be found is a script's or a notebook's."""
    package = name.partition(".")[0]
    if module := sys.modules.get(package):
        spec = getattr(module, "__spec__", None)
    else:
        spec = find_spec(package)
    if package == "__main__" or spec is None:
        return True
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
    return any(is_users_file(str(place)) for place in places)
