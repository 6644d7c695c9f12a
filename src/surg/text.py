"""Putting users' names in order."""

import re


def natural_key(name: str) -> list[str | int]:
    """A sort key that ignores case, and puts T2 before T10."""
    pieces = re.split(r"(\d{1,18})", name.casefold())  # text, number, text and so on
    return [int(piece) if piece.isdecimal() else piece for piece in pieces]
