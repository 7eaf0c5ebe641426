"""However a model's stream is cut, its events and counts are the same, and the key is taken out."""

import base64
import re
import zlib

from benchmarks.fuzz.inputs import APART, pieces
from pillion_runtime.proxy.models import answers, frames
from pillion_runtime.proxy.models.frames import Frame
from pillion_runtime.proxy.models.usage import Usage

KEY = b"sk-0123456789"
SEEDS = (
    b'data: {"choices":[{"d":"sk-0123456789"}]}\r\n\r\n'
    b'data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2}}\r\n\r\ndata: [DONE]',
    b'{"type":"message_start","message":{"usage":{"input_tokens":3,"cache_read_input_tokens":1}}}'
    b'\xff{"type":"delta",\n"usage":{"output_tokens":5},"text":"sk-0123456789"}',
    b'{"usage":{"inputTokens":1}}\xff\x01a\x07\x00\x01b\x01c\x04\x00\x00\x00\x01',
)
WORDS = (KEY, APART, b"\n", b"\r", b"data:", b'"usage":', b"null", b"-1", b"\\u0073", b"\\ud800")
MAX_INPUT = 500
CHUNK = {b":message-type": b"event", b":event-type": b"chunk"}


def check(data: bytes) -> None:
    sizes = data[-5:]
    for hides_usage in (False, True):
        whole = _relayed(answers.Events, hides_usage, [data])
        cut = _relayed(answers.Events, hides_usage, [*pieces(data, sizes)])
        assert (_events(cut[0]), cut[1]) == (_events(whole[0]), whole[1])
        if not hides_usage and b"sk-" not in data and b"\\" not in data:
            assert whole[0] == data

    payloads = data.split(APART)[:4]
    wrapped = [Frame(CHUNK, b'{"bytes":"%b"}' % base64.b64encode(each)) for each in payloads]
    stream = b"".join(frame.encode() for frame in wrapped)
    for as_events in (False, True):
        whole = _relayed(answers.Frames, as_events, [stream])
        assert _relayed(answers.Frames, as_events, [*pieces(stream, sizes)]) == whole
        if as_events:
            # No payload can end its event early, and so pass for another.
            assert all(len(event) == 2 for event in _events(whole[0]))
        else:
            passed = [*iter(lambda rest=bytearray(whole[0]): frames.take(rest), None)]  # noqa: B008
            assert len(passed) == len(payloads)
            assert not any(KEY in base64.b64decode(each.payload[10:-2]) for each in passed)
    _check_damage(stream, data)


def _relayed(kind: type, option: bool, chunks: list[bytes]) -> tuple[bytes, Usage]:
    usage = Usage()
    stream = kind(usage, answers.Cleaner([KEY.decode()], 200), option)
    passed = b"".join(map(stream.feed, [*filter(None, chunks), b""]))
    assert KEY not in passed
    assert min(usage.input, usage.output, usage.cached) >= 0
    return passed, usage


def _events(stream: bytes) -> list[list[bytes]]:
    blocks = re.sub(rb"\r\n?", b"\n", stream).split(b"\n\n")
    return [lines for block in blocks if (lines := [*filter(None, block.split(b"\n"))])]


def _check_damage(stream: bytes, data: bytes) -> None:
    """A stream with a changed byte or a missing end is never taken for whole."""
    at = sum(data) % len(stream)
    for damaged in (stream[:at] + bytes([stream[at] ^ 1]) + stream[at + 1 :], stream[:-1]):
        try:
            _relayed(answers.Frames, False, [damaged])
        except frames.Damaged:
            continue
        raise AssertionError("the damage went unnoticed")
    # Checksums would keep the fuzzer's own bytes from ever reaching the reader of headers.
    headers = data.rpartition(APART)[2]
    lengths = (len(headers) + 16).to_bytes(4) + len(headers).to_bytes(4)
    try:
        frame = frames.take(bytearray(_summed(_summed(lengths) + headers)))
    except frames.Damaged:
        return
    assert frames.take(bytearray(frame.encode())) == frame


def _summed(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)
