"""Score surgical skill and recognise surgical workflow in video."""

from types import FunctionType

import lazy_loader

from surg.threads import sleep_when_idle

sleep_when_idle()

# Names load on first use, so that `surg --help` and `surg.open_cache` never import torch.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Every public function checks its arguments."""
    found = _load(name)
    if isinstance(found, FunctionType):
        from surg.arguments import checked

        found = globals()[name] = checked(found)
        found.__module__ = __name__  # where pickle looks for it
    return found
