"""What the call log keeps of a call's arguments: a digest, or their text within a limit.

Each function takes the text of a JSON object, whose credentials have been taken out.
"""

import hashlib
import json

import msgspec
import rfc8785
from msgspec import Raw

from pillion_core import shown_arguments
from pillion_core.mcp import json_shape, wire
from pillion_core.mcp.wire import Fields

# Container runtimes split a line at 16 KiB, and not every log collector joins it again.
MAX_BYTES = 8 << 10
# The canonical form is made in Python, while other calls wait.
MAX_CANONICAL_BYTES = 1 << 20
MAX_CANONICAL_VALUES = 10_000
_MAX_CUT_ARGUMENTS = 64


def digest(data: bytes) -> str:
    """SHA-256 of the RFC 8785 form, or of the bytes themselves if there is no such form."""
    return hashlib.sha256(_canonical(data) or data).hexdigest()


def whole(data: bytes | Raw, most: int = MAX_BYTES) -> Raw | None:
    """The same value on one line, with nothing hidden in it. None if that is too long."""
    # Megabytes are not copied to find that out.
    if len(data) > MAX_CANONICAL_BYTES:
        return None
    compact = msgspec.json.format(data, indent=-1)
    if len(compact) > most:
        return None
    shown = shown_arguments.escaped(compact.decode()).encode()
    return Raw(shown) if len(shown) <= most else None


def cut(data: bytes) -> Raw:
    """Each argument gets an equal share, so that a long one does not push the others out."""
    fields = [*(wire.decode(Raw(data), Fields) or {}).items()][:_MAX_CUT_ARGUMENTS]
    share = (MAX_BYTES - 1) // max(len(fields), 1)
    members = []
    for name, value in fields:
        key = _shortened(wire.encode(name), share // 2)
        members.append(b"%b:%b" % (key, _shortened(value, share - len(key) - len(":,"))))
    return Raw(b"{%b}" % b",".join(members))


def _shortened(value: bytes | Raw, most: int) -> Raw:
    """The value, or a string that holds the start of its JSON text."""
    shown, length = whole(value, most), most
    while shown is None:
        length = length * 3 // 4
        start = bytes(memoryview(value)[:length]).decode(errors="ignore").removeprefix('"')
        shown = whole(wire.encode(f"{start}..."), most)
    return shown


def _canonical(data: bytes) -> bytes | None:
    if len(data) > MAX_CANONICAL_BYTES or json_shape.larger_than(data, MAX_CANONICAL_VALUES):
        return None
    try:
        return rfc8785.dumps(json.loads(data, object_pairs_hook=_without_repeats))
    except ValueError:
        return None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members
