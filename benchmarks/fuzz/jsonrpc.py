"""A message is refused cleanly, or means to the proxy what it means to Python's own `json`."""

import json
from typing import Any

from pillion_core.mcp import wire

SEEDS = (
    b'{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":"a","arguments":{"n":1e400}}}',
    b'[{"jsonrpc":"2.0","method":"m"},{"jsonrpc":"2.0","id":"\\u00e9","result":{"a":[null]}}]',
    b'{"jsonrpc":"2.0","id":1,"error":{"code":-1,"message":"\\ud83d","data":"\xe2\x80\xa8"}}',
    b'\xef\xbb\xbf {"jsonrpc":"2.0","id":-7,'
    b'\r\n"result":{"a":"\\\\\\"[",\n"b":{"\\ud83d\\ude00":1}}}',
    b'{"jsonrpc":"2.0","method":"m","params":{"a":' + b"[" * 197 + b'"]"' + b"]" * 197 + b"}}",
)
WORDS = (
    *(b'"id":', b'"method":', b'"params":', b'"result":', b'"error":', b'"name":', b'"Name":'),
    *(b"null", b"{}", b"[[[", b"]]]", b"\\ud800", b"\\udc00", b"\\\\", b'\\"', b"\xc2\x85"),
)
MAX_INPUT = 1000


class Pairs(list[tuple[str, Any]]):
    """An object with its keys as they were written, repeated ones too."""


def exact(data: bytes) -> Any:
    def number(text: str) -> tuple[str]:
        return (text,)

    text = data.decode("utf-8-sig")
    return json.loads(text, object_pairs_hook=Pairs, parse_int=number, parse_float=number)


def depth(value: Any) -> int:
    if not isinstance(value, list):
        return 0
    children = [item for _, item in value] if isinstance(value, Pairs) else value
    return 1 + max(map(depth, children), default=0)


def check(data: bytes) -> None:
    _check_as_agents(data)
    _check_as_servers(data)


def _check_as_agents(data: bytes) -> None:
    try:
        parsed = wire.parse_from_agent(data)
    except wire.Malformed as refusal:
        assert "error" in dict(exact(wire.response(wire.ABSENT, refusal)))
        return
    whole = exact(data)
    assert depth(whole) <= wire.MAX_DEPTH
    messages, originals = (parsed, whole) if isinstance(parsed, list) else ([parsed], [whole])
    for message, pairs in zip(messages, originals, strict=True):
        original = _unambiguous(pairs)
        assert message.method == original.get("method")
        assert (exact(bytes(message.id)) if message.id else None) == original.get("id")
        for part in ("params",) if message.method is not None else ("result", "error"):
            fields = getattr(message, part)
            relayed = exact(wire.one_line(wire.encode(fields)))
            assert relayed == original.get(part)
            _unambiguous(relayed or [])


def _check_as_servers(data: bytes) -> None:
    try:
        messages = wire.parse_from_server(data)
    except wire.Malformed:
        return
    for message in messages:
        try:
            outcome: wire.Fields | wire.RpcError = message.outcome()
        except wire.RpcError as error:
            outcome = error
        line = wire.one_line(wire.response(wire.raw(1), outcome))
        assert len(line.decode().splitlines()) == 1
        assert dict(exact(line))["id"] == ("1",)


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    assert len({key.casefold() for key, _ in pairs}) == len(pairs)
    return dict(pairs)
