"""However a stream is cut into chunks, the parser agrees with a plain reading of the whole."""

import itertools
import re

from pillion_core.mcp import sse

# The first byte sets the size limit, and the next three the lengths of the chunks.
SEEDS = (
    b"\xff\x1b\x02\x03event: message\r\ndata: {}\r\n\r\ndata: 2\n\n",
    b"\xff\x01\x02\x03event: message\r\nid: 7\r\ndata: {}\r\n\r\n",
    b"\x02\x00\x09\x40\xef\xbb\xbfdata\rdata:b\r\r: comment\n\nretry: 10\nid\n\n",
    b"\x01\x10\x20\x30data: " + b"x" * 900 + b"\ndata: y\n\nid: 1\ndata: z\n\n",
    b"\x00\x10\x20\x30event: " + b"x" * 900 + b"\ndata: y\n\n",
)
WORDS = (b"data:", b"data: ", b"event:", b"id:", b"retry:", b"\r\n", b"\n\n", b"\xef\xbb\xbf")
MAX_INPUT = 3000


def events_of(stream: bytes) -> list[tuple[bytes, bytes]]:
    """By the HTML standard, but for events with no data, which mean nothing in MCP."""
    events, name, data = [], b"", list[bytes]()
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        field, _, value = line.partition(b":")
        if not line:
            if joined := b"\n".join(data):
                events.append((name or b"message", joined))
            name, data = b"", []
        elif field == b"event":
            name = value.removeprefix(b" ")
        elif field == b"data":
            data.append(value.removeprefix(b" "))
    return events


def check(data: bytes) -> None:
    if len(data) < 4:
        return
    limit, stream = 2 * sse.EXCERPT_BYTES + data[0] * 4, data[4:]
    parser, events, position = sse.Parser(limit), [], 0
    for length in itertools.cycle(byte + 1 for byte in data[1:4]):
        if position >= len(stream):
            break
        events += parser.feed(stream[position : position + length])
        position += length

    expected = events_of(stream)
    assert len(events) == len(expected)
    for event, (name, content) in zip(events, expected, strict=True):
        assert event.oversized == (len(content) > limit)
        if event.oversized:
            assert len(event.data) <= 2 * sse.EXCERPT_BYTES
        else:
            assert event.data == content
            # A name that takes the event past the limit may be dropped.
            assert event.name == name or len(name) + len(content) > limit
    # It goes into a request header.
    assert parser.last_id is None or parser.last_id.isprintable()
