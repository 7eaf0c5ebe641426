"""Arguments that pass mean one thing to rules, to any server, to an approver and in the log."""

import json

from benchmarks.fuzz.inputs import strict_json
from pillion_core import shown_arguments
from pillion_core.config import Rule
from pillion_core.mcp import wire
from pillion_core.mcp.tool import Tool
from pillion_runtime.proxy.policy.arguments import Reader, Unfit
from pillion_runtime.proxy.telemetry import logged_arguments

SEEDS = (
    b'{"path":"a:b","count":1,"options":{"kind":[{"x":1.50}]}}',
    b'{"path":"\\u202e\xe2\x80\xa8", "owner":"me","count":"5"}',
    b'{"count":2,"path":"p"}',
)
WORDS = (
    *(b'"path":1,', b'"Path":1,', b'"p\\u0061th":1,', b'"OWNER":1,', b'"Kind":1,', b"\\u0000"),
    *(b'"\xe2\x84\xaaind":1,', b'"option\xc5\xbf":1,', b"\\u003a", b"1e400", b"9" * 20, b"\x7f"),
)
MAX_INPUT = 300
TYPES = {"path": {"type": "string"}, "count": {"type": "integer"}, "options": {}}
TOOL = Tool("t", {"inputSchema": wire.raw({"type": "object", "properties": TYPES})}, True)
RULES = [Rule('args.path == "a" && args.count < 3 && args.options.kind == 1')]
READERS = [(Reader(TOOL, RULES, (), fixed), fixed) for fixed in ({}, {"owner": "fixed"})]


def check(data: bytes) -> None:
    try:
        message = b'{"jsonrpc":"2.0","id":1,"method":"m","params":{"arguments":%b}}' % data
        given = wire.parse_from_agent(message).params["arguments"]
    except (wire.Malformed, KeyError, TypeError):
        return
    if bytes(given)[:1] != b"{":
        return
    for reader, fixed in READERS:
        try:
            read = reader.read(given)
        except Unfit as refusal:
            assert str(refusal).isprintable()
            continue
        sent = strict_json(read.data, object_pairs_hook=_unambiguous)
        assert sent == read.values == json.loads(bytes(given)) | fixed
        assert all(key in TYPES for key in sent if key.casefold() in TYPES)
        assert "path" in read.doubts or isinstance(sent.get("path"), str | None)
        assert "count" in read.doubts or type(sent.get("count")) in (int, float, type(None))
        _check_shown(read.data)


def _unambiguous(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for fold in (str.casefold, str.upper):
        assert len({fold(key) for key, _ in pairs}) == len(pairs)
    return dict(pairs)


def _check_shown(data: bytes) -> None:
    shown, logged = shown_arguments.indented(data.decode()), bytes(logged_arguments.whole(data))
    assert shown.replace("\n", "").isprintable()
    assert logged.decode().isprintable()
    exact = [json.loads(each, parse_float=str) for each in (data, shown, logged)]
    assert exact[0] == exact[1] == exact[2]
    cut = bytes(logged_arguments.cut(data))
    assert len(cut) <= logged_arguments.MAX_BYTES
    assert isinstance(json.loads(cut), dict)
