"""Views as JSON, and the sections of an overview that a page has yet to be sent."""

import json

import msgspec

from pillion_cli.console import views


def encode(view: object) -> bytes:
    try:
        return msgspec.json.encode(view)
    except UnicodeEncodeError:
        # A server's schema can hold half a surrogate pair, which only an escape can carry.
        return json.dumps(msgspec.to_builtins(view)).encode()


def changed(sent: views.Overview | None, now: views.Overview) -> dict[str, object]:
    """By name, each section that differs from what was sent."""
    sections = {}
    for name in now.__struct_fields__:
        new = getattr(now, name)
        if sent is None or not (new is (old := getattr(sent, name)) or new == old):
            sections[name] = new
    return sections
