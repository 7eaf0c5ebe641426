"""JSON that may nest far deeper than Python can follow, or hold more values than memory can.

A Tool's schema is free-form. One that is too deep must not stop the list or watch that it is in.
"""

import re

import msgspec

from pillion_core.mcp import json_shape, wire
from pillion_kube.resources.kinds import Json

# Leaves room for the deepest schema that a probe accepts, inside a Tool, inside a list.
MAX_DEPTH = wire.MAX_DEPTH + 16
# In a server's tools. Two bytes of JSON can take a hundred once decoded.
MAX_VALUES = 500_000

_TOKEN = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|([\[{])|([\]}])')
_decode = msgspec.json.Decoder(Json).decode


def count_values(text: bytes) -> int:
    """An upper bound on the JSON's values. It counts punctuation in strings too, to be quick."""
    return sum(map(text.count, (b",", b"[", b"{")))


def decode(data: bytes) -> Json:
    """A list or mapping more than `MAX_DEPTH` levels down comes back as None."""
    if not json_shape.deeper_than(data, wire.MAX_DEPTH):
        return _decode(data)
    kept, start, depth = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token[1]:
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += [data[start : token.start()], b"null"]
        elif token[2]:
            if depth == MAX_DEPTH + 1:
                start = token.end()
            depth -= 1
    return _decode(b"".join([*kept, data[start:]]))
