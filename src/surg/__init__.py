"""Score surgical skill and recognise surgical workflow in video."""

import lazy_loader

from surg.threads import sleep_when_idle

sleep_when_idle()

# Names load on first use, so that `surg --help` and `surg.open_cache` never import torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
