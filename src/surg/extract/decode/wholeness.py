"""Whether a file holds all the bytes that its container announces.

FFmpeg plays what there is of a half-copied file and reports success, so we look for ourselves.
"""

import struct
from pathlib import Path
from typing import BinaryIO

MP4_BOXES = b"ftyp styp moov mdat moof mfra sidx meta udta uuid free wide skip".split()
MATROSKA = (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67")  # the header and the segment


def announced_size(path: Path) -> int | None:
    """Where the last top-level part of an MP4, AVI or Matroska file ends, if the file says."""
    end = 0
    with path.open("rb") as file:
        while length := _part_length(file):
            end = file.seek(min(end + length, 2**40))
    return end if end and length is not None else None


def ends_abruptly(path: Path, container: str) -> bool:
    """For streaming formats, which announce no length: whether the ending is missing."""
    if container == "ogg":
        last_page = _tail(path, 2**16).rpartition(b"OggS")[2]
        return len(last_page) < 2 or not last_page[1] & 4  # the end-of-stream flag
    if container == "mpegts":
        # Packets are of one size and hold a sync byte; the 192-byte kind has four bytes before it.
        tail = _tail(path, 3 * 204)
        layouts = ((188, 188), (192, 188), (204, 204))
        return not any(tail[-sync::-size][:3] == b"\x47" * 3 for size, sync in layouts)
    return False


def ends_unwritten(path: Path) -> bool:
    """Some programs reserve a file's space, as zeros, before they copy into it."""
    return not any(_tail(path, 64))


def _tail(path: Path, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - length, 0))
        return file.read()


def _part_length(file: BinaryIO) -> int | None:
    """The length of the part that starts here: 0 if there is none, None if it is open-ended."""
    head = file.read(16).ljust(16, b"\0")
    if head[:4] == b"RIFF":
        (size,) = struct.unpack("<I", head[4:8])
        return 8 + size if 0 < size < 2**32 - 1 else None
    if head[4:8] in MP4_BOXES:
        size, long_size = struct.unpack(">I4xQ", head)
        return (long_size if size == 1 else size) or None
    if head[:4] in MATROSKA and head[4]:
        width = 9 - head[4].bit_length()
        unknown = 2 ** (7 * width) - 1
        size = int.from_bytes(head[4 : 4 + width]) & unknown
        return 4 + width + size if size != unknown else None
    return 0
