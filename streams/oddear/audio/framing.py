"""Tells from a container's own byte counts whether its end is missing.

FFmpeg takes a truncated WAV or Ogg file for a shorter whole one, and cannot tell the length that
a recorder left unset from a true one.
"""

import os
import re
from typing import BinaryIO, Literal

from oddear.errors import BadAudioError

Extent = Literal["whole", "cut", "unset"]

_LONGEST_OGG_PAGE = 65_307
_MOST_CHUNKS = 1_000
_CHUNK_OR_TAG = re.compile(rb"\0?([\w ]{4}|ID3|TAG)")


def extent(file: BinaryIO) -> Extent | None:
    """`None` for a container that is not measured in bytes. Leaves the file anywhere."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    magic = file.read(4)
    if size == 0:
        raise BadAudioError("it is empty")
    if magic == b"RIFX":
        raise BadAudioError("big-endian WAV (RIFX) is not read; save it as ordinary WAV or FLAC")
    if magic in (b"RIFF", b"RF64", b"BW64"):
        return _chunk_extent(file, size, b"data", "little")
    if magic == b"FORM":
        return _chunk_extent(file, size, b"SSND", "big")
    if magic == b"OggS":
        return _page_extent(file, size)
    return None


def _chunk_extent(
    file: BinaryIO, size: int, wanted: bytes, order: Literal["little", "big"]
) -> Extent | None:
    position, long_length = 12, None
    for _ in range(_MOST_CHUNKS):
        file.seek(position)
        head = file.read(24)
        name, length = head[:4], int.from_bytes(head[4:8], order)
        position += 8
        if name == b"ds64":
            long_length = int.from_bytes(head[16:24], order)
        elif name == wanted:
            if (long_length is None and _is_placeholder(length)) or long_length == 0:
                return "unset"
            stated = long_length or length
            # Some writers state the whole file's length where the audio's belongs.
            if position + stated > size and stated not in (size, size - 8):
                return "cut"
            return "unset" if wanted == b"data" and _goes_on(file, position + stated) else "whole"
        position += length + length % 2
        if position >= size:
            break
    return None


def _is_placeholder(length: int) -> bool:
    """Recorders that cannot seek back write 0, or about the most that 31 or 32 bits hold."""
    return length == 0 or 0x7EFF_FF00 <= length <= 0x8000_0000 or length >= 0xFFFF_FF00


def _goes_on(file: BinaryIO, end: int) -> bool:
    """A recorder that was killed leaves the length that it last wrote, and more audio after it."""
    file.seek(end)
    rest = file.read(2**16)
    return len(rest.rstrip(b"\0")) > 1_024 and not _CHUNK_OR_TAG.match(rest)


def _page_extent(file: BinaryIO, size: int) -> Extent:
    """Many live encoders never mark their last page, so only half a page is evidence."""
    file.seek(max(0, size - _LONGEST_OGG_PAGE))
    tail = file.read()
    page = tail[max(0, tail.rfind(b"OggS\0")) :]
    if len(page) < 27:
        return "cut"
    segments = page[26]
    return "cut" if len(page) < 27 + segments + sum(page[27 : 27 + segments]) else "whole"
