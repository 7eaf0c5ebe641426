"""Lines of a sidecar's log, as calls. The local console's tests feed it a real proxy's."""

import json

import pytest

from pillion_cli.console import call_log

LINE = {
    "time": "2026-12-30T10:14:07+01:00",
    "message": "tool call",
    "server": "github",
    "tool": "push\u202e",
    "outcome": "failed",
    "duration_ms": 3,
    "reason": "cannot reach https://example.test/mcp?key=private",
    "arguments": {"text": "private"},
    "a_later_field": 1,
}


def parse(**changes):
    return call_log.parse(json.dumps(LINE | changes).encode(), "team", "pod")


def test_a_call_keeps_its_outcome_and_time_and_nothing_private_or_invisible():
    call = parse()
    assert (call.outcome, call.at) == ("failed", "2026-12-30T09:14:07.000000+00:00")
    assert "private" not in repr(call)
    assert call.tool.isascii()


@pytest.mark.parametrize("change", [{"message": "request"}, {"time": "soon"}, {"outcome": None}])
def test_another_line_is_no_call(change):
    assert parse(**change) is None


def test_a_line_that_was_cut_is_no_call():
    line = json.dumps(LINE).encode()
    assert not any(call_log.parse(line[:length], "team", "pod") for length in range(len(line)))
