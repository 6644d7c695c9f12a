"""What the user brings: settings, videos, sheets, public datasets and splits."""

from surg.study.opening import open_study

__all__ = ["open_study"]
