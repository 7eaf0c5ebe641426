"""AWS's event streams, in which Bedrock sends a streamed answer.

A frame is its length, its headers' length and a CRC-32 of those two, then the headers, the payload
and a CRC-32 of all before it. Numbers are big-endian.
"""

import struct
import zlib
from typing import NamedTuple

MEDIA_TYPE = "application/vnd.amazon.eventstream"

_PRELUDE = struct.Struct(">III")
_OVERHEAD = _PRELUDE.size + 4
_STRING = 7
# By a header's type. Byte arrays and strings state their own length.
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class Damaged(ValueError):
    """The bytes are not a frame."""


class Frame(NamedTuple):
    """One frame, with those of its headers that are strings. Bedrock sends no others."""

    headers: dict[bytes, bytes]
    payload: bytes

    def encode(self) -> bytes:
        headers = b"".join(
            struct.pack(f">B{len(name)}sBH", len(name), name, _STRING, len(value)) + value
            for name, value in self.headers.items()
        )
        lengths = struct.pack(">II", _OVERHEAD + len(headers) + len(self.payload), len(headers))
        return _with_checksum(_with_checksum(lengths) + headers + self.payload)


def take(pending: bytearray) -> Frame | None:
    """Removes the first frame, if all of it is there."""
    if len(pending) < _PRELUDE.size:
        return None
    size, header_size, checksum = _PRELUDE.unpack_from(pending)
    if zlib.crc32(pending[:8]) != checksum or size < _OVERHEAD + header_size:
        raise Damaged
    if len(pending) < size:
        return None
    whole = bytes(pending[:size])
    del pending[:size]
    if _with_checksum(whole[:-4]) != whole:
        raise Damaged
    start = _PRELUDE.size + header_size
    return Frame(_headers(whole[_PRELUDE.size : start]), whole[start:-4])


def _headers(data: bytes) -> dict[bytes, bytes]:
    headers, at = {}, 0
    while at < len(data):
        name = data[at + 1 : at + 1 + data[at]]
        at += 1 + data[at]
        if at >= len(data):
            raise Damaged
        kind, at = data[at], at + 1
        if (size := _VALUE_BYTES.get(kind)) is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
        if kind == _STRING:
            headers[name] = data[at : at + size]
        at += size
    return headers


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)
