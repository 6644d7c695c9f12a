"""Users' names: as printable text, and in order."""

import os
import re
import unicodedata


def clean_name(name: str) -> str:
    """A file name as the same printable text on every system."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def natural_key(name: str) -> list[str | int]:
    """A sort key that ignores case, and puts T2 before T10."""
    pieces = re.split(r"(\d{1,18})", name.casefold())  # text, number, text and so on
    return [int(piece) if piece.isdecimal() else piece for piece in pieces]
