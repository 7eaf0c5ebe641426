"""The console takes from a log only calls' lines, as `json` reads them, and no arguments."""

import json
import re
from datetime import datetime

import msgspec

from pillion_cli.console import call_log

SEEDS = (
    b'{"time":"2026-12-30T09:14:07.412903Z","message":"tool call","server":"a","tool":"b",'
    b'"outcome":"refused","attempts":1,"duration_ms":0.21,"reason":"a rule refused it"}',
    b'{"message":"tool call","time":"0001-01-01T00:00:00+00:00","outcome":"success",'
    b'"duration_ms":1,"held_ms":null}',
)
WORDS = (b"\\u001b", b"\\u202e", b"\\ud800", b"+23:59", b"9999", b"1e999", b"null", b'"tool":"",')
MAX_INPUT = 400
PRIVATE = "an argument's value"


def check(data: bytes) -> None:
    call = call_log.parse(data, "team", "pod")
    if call is None:
        return
    line = json.loads(data.decode(errors="replace"), strict=False)
    assert line["message"] == "tool call"
    assert (call.server, call.duration_ms) == (line.get("server"), float(line["duration_ms"]))
    assert (call.outcome == "ok") == (line["outcome"] in ("success", "ok"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}\+00:00", call.at)
    datetime.fromisoformat(call.at)
    assert (call.tool + (call.reason or "")).isprintable()
    msgspec.json.encode(call)
    audited = b'{"arguments":{"reason":"%b"},%b' % (PRIVATE.encode(), data.lstrip()[1:])
    assert call_log.parse(audited, "team", "pod") == call
