"""Metrics, intervals, predictions for new videos, and the report."""

import lazy_loader

# Names load on first use: a metric needs neither the study nor a plotting library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
