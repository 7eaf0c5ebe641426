"""A credential is taken out of a server's answer in any spelling of JSON's, and nothing else is."""

import json

from benchmarks.fuzz.inputs import APART, texts
from pillion_core.mcp import wire
from pillion_core.mcp.redaction import MARK, Redactor

SEEDS = (
    b'/+="\\\xffbefore "\xff\\ after',
    b"\xc3\xa9\xf0\x9f\x98\x80\xff\\\xffu0041",
    *(piece * 40 + b"/" for piece in (b"\\", b'\\"', b"\\u", b"\\u005c")),
)
WORDS = (APART, b"\\", b'"', b"/", b"\t", b"\\u00", b"\xf0\x9f\x98\x80", b"\x7f")
MAX_INPUT = 100


def check(data: bytes) -> None:
    middle, before, after = texts(data, 3)
    # A credential goes in a header, which has no control character but the tab.
    if not middle.replace("\t", "").isprintable() or "K3y" in middle + before + after:
        return
    secret, redactor = f"K3y{middle}Z9z", Redactor()
    redactor.learn("server", [secret])
    text = before + secret + after
    every = "".join(f"\\u{unit}" for unit in text.encode("utf-16-be").hex(" ", 2).upper().split())
    for string in (
        json.dumps(text, ensure_ascii=False),
        json.dumps(text).replace("/", "\\/"),
        f'"{every}"',
    ):
        assert _relayed(redactor, string) == before + MARK + after
        # Tools often answer with JSON inside a text.
        assert "K3y" not in (inner := _relayed(redactor, json.dumps(string)))
        assert MARK in inner
    assert _relayed(redactor, json.dumps(before + after)) == before + after


def _relayed(redactor: Redactor, string: str) -> str:
    data = b'{"jsonrpc":"2.0","id":1,"result":{"a":[%b]}}' % string.encode()
    messages = wire.parse_from_server(data)
    redactor.messages(messages, data)
    return json.loads(wire.encode(messages[0].outcome()))["a"][0]
