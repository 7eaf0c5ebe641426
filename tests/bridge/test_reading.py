"""Splitting a pipe into lines, and telling messages from the rest."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core.mcp import wire
from pillion_runtime.bridge import stdout
from pillion_runtime.bridge.child.lines import EXCERPT_BYTES, Lines, TooLong

LIMIT = 3 * EXCERPT_BYTES
_LINE = st.builds(
    lambda seed, size: (seed.replace(b"\n", b"") * size)[:size],
    st.binary(min_size=1, max_size=7),
    st.sampled_from([0, 1, 9, LIMIT - 1, LIMIT, LIMIT + 1, 3 * LIMIT]),
)
_JSON = st.recursive(
    st.integers(0, 99) | st.text(max_size=200),
    lambda inner: st.dictionaries(st.sampled_from(["id", "jsonrpc", "result", "a"]), inner),
)


def ends(line):
    return TooLong(line[:EXCERPT_BYTES], line[-EXCERPT_BYTES:])


@given(st.lists(_LINE, min_size=1, max_size=6), st.lists(st.integers(0, 6 * LIMIT), max_size=9))
def test_lines_do_not_depend_on_where_the_chunks_end(written, cuts):
    data, lines = b"\n".join(written), Lines(LIMIT)
    edges = [0, *sorted(cuts), None]
    found = [line for span in itertools.pairwise(edges) for line in lines.feed(data[slice(*span)])]
    expected = [ends(line) if len(line) > LIMIT else line for line in written]
    assert found + lines.flush() == (expected if written[-1] else expected[:-1])


@given(st.permutations(["jsonrpc", "id", "result"]), _JSON, st.sampled_from([None, (",", ":")]))
def test_an_answer_that_is_too_long_is_known_by_its_own_id(order, result, separators):
    fields = {"jsonrpc": "2.0", "id": 4711, "result": {"id": 1, "a": result, "b": {"id": 2}}}
    line = json.dumps({key: fields[key] for key in order}, separators=separators).encode()
    assert stdout.read(ends(line + b"\r")).id == 4711


def test_a_line_that_stops_early_is_not_blamed_on_an_id_inside_its_result():
    assert stdout.read(b'{"jsonrpc":"2.0","result":{"row":{"id":9}') == []
    assert stdout.read(b'{"jsonrpc":"2.0","id":7,"result":{"row":{"id":9}').id == 7
    assert stdout.read(b'{"jsonrpc":"2.0","result":{"row":NaN},"id":7}').id == 7


@given(st.lists(st.binary(max_size=4) | st.sampled_from([b'{"', b'"jsonrpc"', b'result":', b"}"])))
def test_no_line_raises(parts):
    assert isinstance(stdout.read(b"".join(parts)), list | stdout.Unreadable)


@pytest.mark.parametrize(
    "line",
    [
        b"Server running on stdio",
        b'{"level": 30, "id": 1, "method": "GET"}',
        b'Received: {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}',
        ends(b'{"jsonrpc": "2.0", "id": 1, "method": "sampling/createMessage", "params": {}}'),
    ],
)
def test_other_output_answers_no_request(line):
    assert stdout.read(line) == []


@pytest.mark.parametrize("before", [b"", b"\xef\xbb\xbf", b"  ", b"Loading..."])
def test_a_response_is_found_after_what_servers_put_before_it(before):
    (message,) = stdout.read(before + b'{"jsonrpc": "2.0", "id": 1, "result": {"a": 1.10}}\r')
    assert wire.encode(message.result) == b'{"a":1.10}'
