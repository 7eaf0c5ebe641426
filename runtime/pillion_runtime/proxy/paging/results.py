"""Takes a long result apart, and builds the parts that stand for it, without I/O."""

import codecs
from collections.abc import Callable, Iterator

import msgspec
from msgspec import Raw

from pillion_core import conventions
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields
from pillion_runtime.proxy.paging.text import Text

# What stands between the texts of two content items.
_BETWEEN = "\n"
_SLICE_BYTES = 64 << 10


def cut(result: Fields, limit: int, keep: Callable[[Text], str]) -> Fields:
    """The result itself if it fits, or else its first part. `keep` gives a text its id."""
    content, structured = (result.get(key, wire.NULL) for key in ("content", "structuredContent"))
    if len(content) <= limit and len(structured) <= limit:
        return result
    strings, others = _split(content)
    text = Text(_joined(strings))
    data = Text([] if _repeats(structured, strings) else _slices(memoryview(structured)))
    if max(text.length, data.length) <= limit:
        return result
    first = {name: value for name, value in result.items() if name != "structuredContent"}
    if not text.length:
        text, data = data, Text([])
    notes, further = [], []
    if text.length > limit:
        identifier = keep(text)
        further.append({"id": identifier, "offset": limit})
        notes.append(_note(identifier, 0, limit, text.length))
    if data.length:
        identifier = keep(data)
        further.append({"id": identifier, "offset": 0})
        notes.append(
            f"[This result's structuredContent, {data.length} characters of JSON, is left out. "
            f"To read it, {_how(identifier, 0)}.]"
        )
    meta = wire.read(result, "_meta", Fields) or {}
    first["_meta"] = wire.raw({**meta, conventions.RESULT_META: further[0]})
    first["content"] = wire.raw([_block(text.read(0, limit)), *others, *map(_block, notes)])
    return first


def part(text: Text, identifier: str, offset: int, limit: int) -> Fields:
    """A later part. Only the last has no `_meta`."""
    end = min(offset + limit, text.length)
    texts = text.read(offset, limit), _note(identifier, offset, end, text.length)
    fields = {"content": wire.raw([_block(each) for each in texts])}
    if end < text.length:
        fields["_meta"] = wire.raw({conventions.RESULT_META: {"id": identifier, "offset": end}})
    return fields


def _split(content: Raw) -> tuple[list[Raw], list[object]]:
    """The items' texts, as JSON strings, and what is left of the items without them."""
    if content == wire.NULL:
        return [], []
    blocks = wire.decode(content, list[Fields])
    if blocks is None:
        # It is malformed, or has too many items to decode. Its JSON is then its text.
        return [wire.raw(str(content, "utf-8", "replace"))], []
    strings: list[Raw] = []
    others: list[object] = []
    for block in blocks:
        resource = wire.read(block, "resource", Fields)
        string = (resource or block).get("text", wire.NULL)
        if memoryview(string)[0] != ord('"'):
            others.append(block)
            continue
        strings.append(string)
        if resource and "uri" in resource:
            link = {key: resource[key] for key in ("uri", "mimeType") if key in resource}
            others.append(link | {"type": wire.raw("resource_link"), "name": link["uri"]})
    return strings, others


def _joined(strings: list[Raw]) -> Iterator[str]:
    for place, string in enumerate(strings):
        if place:
            yield _BETWEEN
        yield from _unescaped(string)


def _slices(data: memoryview) -> Iterator[str]:
    """A whole text is never decoded at once: with one emoji, 16 MiB of it would take 64."""
    pieces = (data[start : start + _SLICE_BYTES] for start in range(0, len(data), _SLICE_BYTES))
    return codecs.iterdecode(map(bytes, pieces), "utf-8", "replace")


def _unescaped(string: Raw) -> Iterator[str]:
    """The text of a JSON string. An escape that a slice ends in is left for the next slice."""
    if len(string) <= _SLICE_BYTES and (text := wire.decode(string, str)) is not None:
        yield text
        return
    rest = ""
    for piece in _slices(memoryview(string)[1:-1]):
        piece, rest = rest + piece, ""
        while (text := wire.decode(Raw(f'"{piece}"'.encode()), str)) is None:
            piece, rest = piece[:-1], piece[-1] + rest
        yield text


def _repeats(structured: Raw, strings: list[Raw]) -> bool:
    """Whether it is the text again: as JSON, or under one key, which is how SDKs give a string."""
    if structured == wire.NULL:
        return True
    members = list((wire.decode(structured, Fields) or {}).values())
    if len(members) == 1 and strings in (members, wire.decode(members[0], list[Raw])):
        return True
    if len(strings) != 1:
        return False
    try:
        return _compact(b"".join(map(str.encode, _unescaped(strings[0])))) == _compact(structured)
    except (ValueError, RecursionError):
        return False


def _compact(json: bytes | Raw) -> bytes:
    return msgspec.json.format(json, indent=-1)


def _note(identifier: str, start: int, end: int, length: int) -> str:
    place = f"characters {start} to {end} of {length}"
    if end == length:
        return f"[This is the last part of the result: {place}.]"
    return f"[This result is cut: {place}. To read on, {_how(identifier, end)}.]"


def _how(identifier: str, offset: int) -> str:
    return f'call {conventions.READ_RESULT_TOOL} with id "{identifier}" and offset {offset}'


def _block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
