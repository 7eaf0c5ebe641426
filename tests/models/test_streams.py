"""What the relay makes of a stream, however the network has cut it up."""

import contextlib
import itertools

from hypothesis import given
from hypothesis import strategies as st

from pillion_runtime.proxy.models import frames
from pillion_runtime.proxy.models.answers import Cleaner, Events, Frames
from pillion_runtime.proxy.models.usage import Usage
from tests.models.provider import KEY, event, frame

CUTS = st.lists(st.integers(1, 400), max_size=12)
COUNTS = {"usage": {"input_tokens": 4, "cache_read_input_tokens": 5, "output_tokens": 2}}


def through(stream, data, cuts):
    edges = sorted({0, len(data), *(cut for cut in cuts if cut < len(data))})
    parts = (data[start:end] for start, end in itertools.pairwise(edges))
    return b"".join(map(stream.feed, (*parts, b"")))


@given(CUTS, st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_events_lose_the_key_and_nothing_else(cuts, line_end):
    usage = Usage()
    events = b": note\n\n" + event({"text": f"\N{SNOWMAN} {KEY}"}) + event(COUNTS) + b"data: end"
    data = events.replace(b"\n", line_end)
    passed = through(Events(usage, Cleaner([KEY], 200), hides_usage=True), data, cuts)
    assert passed == data.replace(KEY.encode(), b"[redacted]")
    assert (usage.input, usage.cached, usage.output) == (9, 5, 2)


@given(CUTS)
def test_frames_lose_the_key_even_inside_base64(cuts):
    usage = Usage()
    data = frame({"type": "a", "text": KEY}) + frame({"type": "b", **COUNTS})
    passed = through(Frames(usage, Cleaner([KEY], 200), as_events=False), data, cuts)
    events = through(Frames(Usage(), Cleaner([], 200), as_events=True), passed, cuts)
    assert events == event({"type": "a", "text": "[redacted]"}) + event({"type": "b", **COUNTS})
    assert usage.output == 2


@given(st.binary(max_size=40), st.binary(max_size=40), st.booleans())
def test_any_frame_is_read_or_called_damaged(headers, payload, as_events):
    size = (16 + len(headers) + len(payload)).to_bytes(4) + len(headers).to_bytes(4)
    raw = frames._with_checksum(frames._with_checksum(size) + headers + payload)
    chunk = frames.Frame({b":message-type": b"event", b":event-type": b"chunk"}, payload).encode()
    for data in (raw, chunk):
        stream = Frames(Usage(), Cleaner([KEY], 200), as_events)
        with contextlib.suppress(frames.Damaged):
            stream.feed(data)
            assert not stream.pending


@given(st.sampled_from(["-1", "1e99", '"7"', "[]", "9" * 40, "null"]))
def test_a_count_that_is_no_count_is_left_out(value):
    usage = Usage()
    usage.note(b'{"usage": {"prompt_tokens": %b}}' % value.encode())
    assert usage.input == 0


def test_a_placeholder_key_stays_in_an_answer_but_not_in_an_error():
    assert Cleaner(["ollama"], 200)(b"run ollama") == b"run ollama"
    assert Cleaner(["ollama"], 401)(b"bad ollama") == b"bad [redacted]"
