"""Measures JSON without decoding it, since a few megabytes can stand for millions of objects."""

import itertools
from collections.abc import Iterator

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_SLICE_BYTES = 64 << 10


def deeper_than(data: bytes, levels: int) -> bool:
    if len(data) <= levels or data.count(b"[") + data.count(b"{") <= levels:
        return False
    brackets = itertools.chain.from_iterable(part.replace(b",", b"") for part in _structure(data))
    return any(map(levels.__lt__, itertools.accumulate(map(_STEP.__getitem__, brackets))))


def wider_than(data: bytes, values: int) -> bool:
    """Whether its arrays and objects together have more members than that, beyond their first."""
    return _more_marks_than(data, b",", values)


def larger_than(data: bytes, values: int) -> bool:
    """Whether it has more commas and opening brackets than that: about one for each value."""
    return _more_marks_than(data, b",[{", values)


def _more_marks_than(data: bytes, marks: bytes, limit: int) -> bool:
    if len(data) <= limit or sum(map(data.count, marks)) <= limit:
        return False
    counts = (sum(map(part.count, marks)) for part in _structure(data))
    return any(map(limit.__lt__, itertools.accumulate(counts)))


def _structure(data: bytes) -> Iterator[bytes]:
    """The brackets and commas that are outside strings."""
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    in_string = 0
    for start in range(0, len(marks), _SLICE_BYTES):
        pieces = marks[start : start + _SLICE_BYTES].split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string = (in_string + len(pieces) - 1) % 2
