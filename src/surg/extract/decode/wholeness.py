"""Whether a file holds all the bytes that its container announces.

FFmpeg plays what there is of a half-copied file and reports success, so we look for ourselves.
"""

import struct
from pathlib import Path
from typing import BinaryIO

MP4_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"skip", b"uuid", b"mfra")
MATROSKA = (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67")  # the header and the segment
TS_PACKET_SIZES = (188, 192, 204)


def announced_size(path: Path) -> int | None:
    """Where the last top-level part of an MP4, AVI or Matroska file ends, if the file says."""
    end = 0
    with path.open("rb") as file:
        while length := _part_length(file):
            end = file.seek(min(end + length, 2**40))
    return end if end and length is not None else None


def ends_mid_packet(path: Path) -> bool:
    """An MPEG transport stream announces no length, but is made of equal packets."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 3 * max(TS_PACKET_SIZES), 0))
        tail = file.read()
    # Each packet has a sync byte; in the 192-byte kind, four bytes come before it.
    return not any(
        tail[-back::-size][:3] == b"\x47" * 3
        for size, back in zip(TS_PACKET_SIZES, (188, 188, 204), strict=True)
    )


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
