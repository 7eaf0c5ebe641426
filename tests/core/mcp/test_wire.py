import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_core.mcp import json_shape, protocol, wire

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.text('[]{},"\\'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


def depth(value):
    children = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, children), default=0) if isinstance(value, dict | list) else 0


@given(st.integers() | st.text(max_size=50), VALUES, st.sampled_from([None, 1]), st.booleans())
def test_a_request_is_relayed_with_its_values_intact(identifier, value, indent, ascii_only):
    sent = {"jsonrpc": "2.0", "id": identifier, "method": "m", "params": {"arguments": value}}
    message = wire.parse_from_agent(
        json.dumps(sent, indent=indent, ensure_ascii=ascii_only).encode()
    )
    relayed = wire.one_line(wire.request(message.id, message.method, message.params)).decode()
    assert json.loads(relayed) == sent
    assert len(relayed.splitlines()) == 1


@given(st.binary() | VALUES.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_parse_or_are_refused(data):
    for parse in (wire.parse_from_agent, wire.parse_from_server):
        try:
            parse(data)
        except wire.Malformed as error:
            assert error.status == 400
        else:
            assert isinstance(json.loads(data), dict | list)


@given(VALUES, st.integers(wire.MAX_DEPTH - 4, wire.MAX_DEPTH + 1))
def test_depth_is_counted_outside_strings(value, wrappers):
    data = b"[" * wrappers + json.dumps(value).encode() + b"]" * wrappers
    assert json_shape.deeper_than(data, wire.MAX_DEPTH) == (
        wrappers + depth(value) > wire.MAX_DEPTH
    )


def width(value):
    children = list(value.values()) if isinstance(value, dict) else value
    return (
        max(len(children) - 1, 0) + sum(map(width, children))
        if isinstance(value, dict | list)
        else 0
    )


@given(VALUES, st.integers(0, 5), st.sampled_from([0, 65_533, 70_000]))
def test_width_is_counted_outside_strings(value, limit, commas):
    value = ["," * commas, value]
    assert json_shape.wider_than(json.dumps(value).encode(), limit) == (width(value) > limit)


def containers(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + sum(map(containers, value.values() if isinstance(value, dict) else value))


@given(VALUES, st.integers(0, 9))
def test_size_is_counted_outside_strings(value, limit):
    size = width(value) + containers(value)
    assert json_shape.larger_than(json.dumps(value).encode(), limit) == (size > limit)


def test_millions_of_keys_are_refused_but_not_millions_of_relayed_values():
    keys, values = b'"":0,' * 1_000_000 + b'"":0', b"0," * 1_000_000 + b"0"
    with pytest.raises(wire.Malformed, match="256 keys"):
        wire.parse_from_agent(b"{%b}" % keys)
    for data in (b'{"id":1,"result":{%b}}' % keys, b"[%b{}]" % (b"{}," * 1_000_000)):
        with pytest.raises(wire.Malformed):
            wire.parse_from_server(data)
    (message,) = wire.parse_from_server(b'{"id":1,"result":{"rows":[%b]}}' % values)
    assert wire.read(message.result, "rows", list[int]) is None
    assert values in wire.response(message.id, message.result)


@given(st.text() | st.text().map("=?base64?{}?=".format))
def test_any_text_survives_a_header(text):
    header = protocol.to_header(text)
    assert header.isascii() and header.isprintable() and header == header.strip()
    assert protocol.from_header(header) == text
