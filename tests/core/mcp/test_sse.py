from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from pillion_core.mcp import sse

LINE = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1).map(str.encode)
CUTS = st.lists(st.integers(0, 3000))


def feed(parser, stream, cuts):
    edges = [0, *sorted(cut % (len(stream) + 1) for cut in cuts), len(stream)]
    return [event for start, end in pairwise(edges) for event in parser.feed(stream[start:end])]


@given(
    st.lists(st.lists(LINE, min_size=1)),
    st.sampled_from([b"\n", b"\r", b"\r\n"]),
    CUTS,
    st.booleans(),
)
def test_events_are_the_same_whatever_the_line_ends_and_chunks(events, end, cuts, bom):
    lines = [b"id: 0", b"data:", b""]
    for data in events:
        lines += [b": comment", b"event:note", *(b"data: " + line for line in data), b""]
    stream = b"\xef\xbb\xbf" * bom + b"".join(line + end for line in lines)
    parser = sse.Parser(1 << 20)
    assert feed(parser, stream, cuts) == [sse.Event(b"note", b"\n".join(data)) for data in events]
    assert (parser.last_id, parser.pending) == ("0", 0)


@given(st.sampled_from([b"", b"event: message\n"]), LINE, st.sampled_from([b"\n", b"\r\n"]))
def test_a_reply_of_one_chunk_is_read_as_it_is_byte_by_byte(name, data, end):
    stream = name + b"data: " + data + end * 2
    whole = sse.Parser(1 << 20).feed(stream)
    assert whole == feed(sse.Parser(1 << 20), stream, range(len(stream))) == [(b"message", data, 0)]


@given(st.integers(990, 3000), CUTS)
def test_an_event_over_the_limit_keeps_its_ends_and_spoils_no_other(size, cuts):
    data = b"<" + b"x" * (size - 2) + b">"
    big, after = feed(sse.Parser(1000), sse.frame(data) + sse.frame(b"next"), cuts)
    assert big.oversized == (size > 1000)
    assert big.data == (data[:256] + data[-256:] if big.oversized else data)
    assert after == sse.Event(b"message", b"next")


def test_an_id_counts_once_its_event_is_whole():
    parser = sse.Parser(100)
    parser.feed(b"id: 1\nretry: 250\n\nid: 2\ndata: half")
    assert (parser.last_id, parser.retry_seconds) == ("1", 0.25)
