"""However a server's output is cut, the bridge reads the same lines, and blames the right call."""

import json

from benchmarks.fuzz.inputs import pieces
from pillion_runtime.bridge import stdout
from pillion_runtime.bridge.child.lines import EXCERPT_BYTES, Lines, TooLong

SEEDS = (
    b'Starting...{"jsonrpc":"2.0","id":3,"result":{"id":4}}\r\n\n{"level":"info"}\nrest',
    b'{"result":{"a":"' + b"x" * 600 + b'"},"jsonrpc":"2.0","id":"5"}\n{"jsonrpc":"2.0","id":6,',
)
WORDS = (b"\n", b'"jsonrpc":"2.0"', b'"id":9', b'"id":9}', b'"result":', b'"method":"m"', b'{"')
MAX_INPUT = 1500
LIMIT = 2 * EXCERPT_BYTES


def _ends(line: bytes) -> TooLong:
    return TooLong(line[:EXCERPT_BYTES], line[-EXCERPT_BYTES:])


def check(data: bytes) -> None:
    lines = Lines(LIMIT)
    got = [line for piece in pieces(data, data[-5:]) for line in lines.feed(piece)] + lines.flush()
    plain = data.removesuffix(b"\n").split(b"\n") if data else []
    assert got == [_ends(line) if len(line) > LIMIT else line for line in plain]
    for line in got:
        found = stdout.read(line)
        if isinstance(found, stdout.Unreadable):
            assert str(found.id).encode() in data

    # Whatever a result holds, it is the answer's own id that counts.
    text = data.decode(errors="ignore")
    result = {"result": {"id": 8, "text": text, "last": {"id": 9}}}
    version, own = {"jsonrpc": "2.0"}, {"id": 7}
    for answer in (version | own | result, version | result | own, result | version | own):
        whole = json.dumps(answer).encode()
        for banner in (b"", b"Ready. "):
            [message] = stdout.read(banner + whole)
            assert json.loads(bytes(message.result["text"])) == text
        assert stdout.read(_ends(whole)).id == 7
        # A server that dies as it writes leaves any part of the line.
        for length in range(max(len(whole) - 40, 0), len(whole)):
            found = stdout.read(whole[:length])
            assert found == [] or found.id == 7
