"""JSON-RPC on the wire. Values stay raw JSON, so numbers and unknown fields pass unchanged.

A request from an agent is read strictly, because a server may read an ambiguous one differently
than the proxy did. A server's message is read leniently, because it only has to be understood.
"""

import codecs
import itertools
import json
import re
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from pillion_core.errors import ExpectedError
from pillion_core.mcp import json_shape, protocol

MAX_MESSAGE_BYTES = 16 << 20
MAX_DEPTH = 200
MAX_KEYS = 256
# In JSON that is decoded. Arguments and results are not, so they may have more.
MAX_VALUES = 250_000

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

Fields = dict[str, Raw]
NULL = Raw(b"null")
ABSENT = Raw()
_VERSION = Raw(b'"2.0"')

_T = TypeVar("_T")
encode = msgspec.json.Encoder().encode


class RpcError(ExpectedError):
    """A JSON-RPC error. `status` is the HTTP status that it calls for, where there is a choice."""

    def __init__(self, code: int, message: str, data: object = None, status: int = 200) -> None:
        super().__init__(message)
        self.code, self.message, self.data, self.status = code, message, data, status

    def body(self) -> dict[str, object]:
        error = {"code": self.code, "message": self.message}
        return error if self.data is None else {**error, "data": self.data}


class Malformed(RpcError):
    """The bytes are not a message that may be acted on."""

    def __init__(self, message: str, code: int = INVALID_REQUEST) -> None:
        super().__init__(code, message, status=400)


class Message(msgspec.Struct, gc=False):
    """A request, a notification or a response."""

    id: Raw = ABSENT
    method: str | None = None
    params: Fields | None = None
    result: Fields | None = None
    error: Fields | None = None

    def outcome(self) -> Fields:
        """A response's result, or its error as an exception."""
        if self.error is None:
            return self.result or {}
        raise self.failure()

    def failure(self) -> RpcError:
        error = self.error or {}
        code, message = read(error, "code", int), read(error, "message", str) or "Unknown error"
        return RpcError(INTERNAL_ERROR if code is None else code, message, error.get("data"))


class _Key:
    """An object's key that equals no other, so that a repeated one survives decoding."""

    __slots__ = ("text",)

    def __init__(self, _: type, text: str) -> None:
        self.text = text


class _Outline(msgspec.Struct):
    """A message's objects, for counting their keys."""

    params: dict[_Key, Raw] | None = None
    result: dict[_Key, Raw] | None = None
    error: dict[_Key, Raw] | None = None


def _check_keys(data: bytes | Raw, kind: type, what: str) -> None:
    """Stops at the first key too many, where the usual decoder would build them all."""
    count = itertools.count(1)

    def counted(kind: type, text: str) -> _Key:
        if next(count) > MAX_KEYS:
            raise Malformed(f"{what} has more than {MAX_KEYS} keys")
        return _Key(kind, text)

    msgspec.json.decode(data, type=kind, dec_hook=counted)


_decoders: dict[type, Callable[[Raw], Any]] = {}
_decode_keys = msgspec.json.Decoder(dict[_Key, Raw], dec_hook=_Key).decode
_decode_fields = msgspec.json.Decoder(Fields).decode
_decode_batch = msgspec.json.Decoder(list[Raw]).decode
_decode_messages = msgspec.json.Decoder(Message | list[Message]).decode
_decode_lines = msgspec.json.Decoder(Message).decode_lines
_KNOWN_KEYS = frozenset(
    ("jsonrpc", "id", "method", "params", "result", "error", "name", "arguments", "uri", "_meta")
)
# No two of these differ only in case.
_USUAL_KEYS = _KNOWN_KEYS.union(protocol.ENVELOPE_KEYS)
_ID = re.compile(rb'".{0,1024}"|-?\d{1,128}', re.DOTALL)
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|\\)", re.IGNORECASE)
# Three line separators, and what stands in for bytes that are not UTF-8.
_UNSAFE = "\x85\u2028\u2029\ufffd"
# A smaller message cannot hold enough keys to matter.
_COUNTED_FROM_BYTES = 1 << 20
_SLICE_BYTES = 64 << 10


def raw(value: object) -> Raw:
    return Raw(encode(value))


def read(fields: Mapping[str, Raw], key: str, kind: type[_T]) -> _T | None:
    """A field's value, or None if it is absent or of another type."""
    value = fields.get(key)
    return None if value is None else decode(value, kind)


def decode(value: Raw, kind: type[_T]) -> _T | None:
    """The value, or None if it is of another type."""
    if len(value) > MAX_VALUES and json_shape.wider_than(bytes(value), MAX_VALUES):
        return None
    try:
        found: _T = (_decoders.get(kind) or _decoder(kind))(value)
    except (ValueError, RecursionError):
        return None
    return found


def read_object(fields: Mapping[str, Raw], key: str) -> Fields | None:
    """Like `read`, for an object that may hold any number of values, as a result may."""
    value = fields.get(key, NULL)
    try:
        if len(value) > MAX_VALUES:
            _check_keys(value, dict[_Key, Raw], key)
        return _decode_fields(value)
    except (Malformed, ValueError, RecursionError):
        return None


def _decoder(kind: type) -> Callable[[Raw], Any]:
    return _decoders.setdefault(kind, msgspec.json.Decoder(kind).decode)


def is_object(value: Raw) -> bool:
    return memoryview(value)[0] == ord("{")


def plain(value: object) -> Any:
    """Ordinary Python values in place of raw ones."""
    return json.loads(encode(value).decode(errors="replace"))


def checked_json(data: bytes) -> bytes:
    """An agent's body, if it is UTF-8 and within the nesting limit."""
    if not data.isascii():
        try:
            data = data.decode("utf-8-sig").encode()
        except UnicodeDecodeError:
            raise Malformed("The body is not UTF-8", PARSE_ERROR) from None
    if json_shape.deeper_than(data, MAX_DEPTH):
        raise Malformed(f"The body is nested more than {MAX_DEPTH} levels deep")
    return data


def strict_object(data: bytes | Raw, what: str, known: Container[str] = _KNOWN_KEYS) -> Fields:
    """Refuses keys that repeat or differ only in case: servers disagree on which one counts."""
    try:
        if len(data) > MAX_VALUES:
            _check_keys(data, dict[_Key, Raw], what)
        elif Raw(encode(usual := _decode_fields(data))) == Raw(data):
            # Most clients write compact JSON. If that comes back the same, no key was repeated.
            if not _USUAL_KEYS.issuperset(usual):
                _check_case([*usual], what, known)
            return usual
        pairs = _decode_keys(data)
    except msgspec.ValidationError:
        raise Malformed(f"{what} must be a JSON object") from None
    except (ValueError, RecursionError) as error:
        raise Malformed(f"{what} is not valid JSON: {error}", PARSE_ERROR) from None
    fields = {key.text: value for key, value in pairs.items()}
    if len(fields) != len(pairs) or not _USUAL_KEYS.issuperset(fields):
        _check_case([key.text for key in pairs], what, known)
    return fields


def _check_case(keys: list[str], what: str, known: Container[str]) -> None:
    if len(keys) > MAX_KEYS:
        raise Malformed(f"{what} has more than {MAX_KEYS} keys")
    seen = set()
    for key in keys:
        folded = key.casefold()
        if folded in seen or (folded != key and folded in known):
            raise Malformed(f"{what} has the key {folded[:80]!r} twice or in another letter case")
        seen.add(folded)


def parse_from_agent(data: bytes) -> Message | list[Message]:
    data = checked_json(data)
    if data[:1] == b"{" or not data.lstrip().startswith(b"["):
        return _strict_message(data)
    if json_shape.wider_than(data, MAX_VALUES):
        raise Malformed(f"A batch holds up to {MAX_VALUES} values")
    try:
        items = _decode_batch(data)
    except ValueError as error:
        raise Malformed(f"The batch is not valid JSON: {error}", PARSE_ERROR) from None
    if not 0 < len(items) <= MAX_KEYS:
        raise Malformed(f"A batch holds 1 to {MAX_KEYS} messages")
    return [_strict_message(item) for item in items]


def _strict_message(data: bytes | Raw) -> Message:
    fields = strict_object(data, "The message")
    if fields.get("jsonrpc") != _VERSION:
        raise Malformed('The message needs "jsonrpc": "2.0"')
    identifier = fields.get("id", ABSENT)
    if identifier and not _ID.fullmatch(identifier):
        raise Malformed("The id must be an integer, or a string of up to 1024 bytes")
    if "method" in fields:
        if (method := read(fields, "method", str)) is None:
            raise Malformed("The method must be a string")
        params = fields.get("params", NULL)
        return Message(
            identifier, method, None if params == NULL else strict_object(params, "params")
        )
    if not identifier or ("result" in fields) == ("error" in fields):
        raise Malformed("The message needs a method, or an id with one of result and error")
    if "error" in fields:
        return Message(identifier, error=strict_object(fields["error"], "error"))
    return Message(identifier, result=strict_object(fields["result"], "result"))


def parse_from_server(data: bytes) -> list[Message]:
    try:
        try:
            return _lenient_messages(data)
        except ValueError:
            # JavaScript servers cut strings inside a surrogate pair, which is no Unicode text.
            mended = _ESCAPE.sub(lambda m: b"\\ufffd" if m[1] else m[0], data)
            return _lenient_messages(mended.removeprefix(codecs.BOM_UTF8), or_lines=True)
    except (ValueError, RecursionError):
        raise Malformed("The message is not JSON-RPC", PARSE_ERROR) from None


def _lenient_messages(data: bytes, *, or_lines: bool = False) -> list[Message]:
    if len(data) > _COUNTED_FROM_BYTES and data.count(b",") > MAX_VALUES:
        _check_keys(data, _Outline, "The message")
    try:
        decoded: Message | list[Message] = _decode_messages(data)
    except msgspec.DecodeError:
        # Some servers put several messages in one body or event, a line each.
        if not or_lines or data.count(b"\n") > MAX_KEYS or not data.strip():
            raise
        decoded = _decode_lines(data)
    return decoded if isinstance(decoded, list) else [decoded]


def request(identifier: object, method: str, params: Mapping[str, object]) -> bytes:
    return encode({"jsonrpc": "2.0", "id": identifier, "method": method, "params": params})


def notification(method: str, params: Mapping[str, object] | None = None) -> bytes:
    message = {"jsonrpc": "2.0", "method": method}
    return encode({**message, "params": params} if params else message)


def response(identifier: Raw, outcome: Mapping[str, object] | RpcError) -> bytes:
    if isinstance(outcome, RpcError):
        return encode({"jsonrpc": "2.0", "id": identifier or NULL, "error": outcome.body()})
    return encode({"jsonrpc": "2.0", "id": identifier, "result": outcome})


def one_line(data: bytes) -> bytes:
    """The same JSON as valid UTF-8, with nothing that a careless reader takes for a line end."""
    if not data.isascii() and any(char in text for text in _decoded(data) for char in _UNSAFE):
        data = b"".join(map(_escaped, _decoded(data)))
    if b"\n" in data or b"\r" in data:
        data = data.translate(None, b"\r\n")
    return data


def _decoded(data: bytes) -> Iterator[str]:
    """In slices, because one emoji makes a whole string take four bytes for each character."""
    slices = (data[start : start + _SLICE_BYTES] for start in range(0, len(data), _SLICE_BYTES))
    return codecs.iterdecode(slices, "utf-8", "replace")


def _escaped(text: str) -> bytes:
    for char in _UNSAFE[:-1]:
        text = text.replace(char, f"\\u{ord(char):04x}")
    return text.encode()
