"""Tells what a line of a server's standard output is, without I/O.

The protocol allows only messages there, but servers also print banners and logs, some of them JSON.
"""

import re
from typing import NamedTuple

import msgspec

from pillion_core.mcp import wire
from pillion_core.mcp.wire import Message
from pillion_runtime.bridge.child.lines import EXCERPT_BYTES, TooLong

_MARK = b'"jsonrpc"'
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID = rb'"id"\s*:\s*"?(\d{1,18})"?'
# Only an id that comes before or after everything else is surely the message's own.
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%b\s*,\s*)?%b\s*," % (_VERSION, _ID))
_ID_LAST = re.compile(rb"%b\s*(?:,\s*%b\s*)?\}\s*$" % (_ID, _VERSION))
_RESPONSE = re.compile(rb'\s*\{(?:\s*"(?:jsonrpc|id)"\s*:[^,]*,)*\s*"(?:result|error)"')


class Unreadable(NamedTuple):
    """An answer that cannot be passed on, so its request must fail or it would wait for ever."""

    id: int
    # Continues "the server's answer ...".
    problem: str


def read(line: bytes | TooLong) -> list[Message] | Unreadable:
    """The line's messages. A line that has none is meant for people."""
    if isinstance(line, TooLong):
        return _unreadable(*line, f"is larger than the limit of {wire.MAX_MESSAGE_BYTES >> 20} MiB")
    # The mark is nearly always at one end, and looking there first spares reading a long line.
    if _MARK not in line[-EXCERPT_BYTES:] and _MARK not in line:
        return []
    try:
        return wire.parse_from_server(line)
    except wire.Malformed:
        pass
    # A banner with no line end runs into the next message. Only a response is taken from such a
    # line, because servers also log the requests that they receive.
    if (start := line.find(b'{"')) > 0 and _RESPONSE.match(line, start):
        try:
            return wire.parse_from_server(line[start:])
        except wire.Malformed:
            return []
    # A line that stops early may end with an id from inside its result, which is another call's.
    end = b"" if _stops_early(line) else line[-EXCERPT_BYTES:]
    return _unreadable(line[:EXCERPT_BYTES], end, "is not valid JSON-RPC")


def _stops_early(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except (ValueError, RecursionError) as error:
        return "truncated" in str(error)
    return False


def _unreadable(start: bytes, end: bytes, problem: str) -> list[Message] | Unreadable:
    found = _RESPONSE.match(start) and (_ID_FIRST.match(start) or _ID_LAST.search(end))
    return Unreadable(int(found[1]), problem) if found else []
