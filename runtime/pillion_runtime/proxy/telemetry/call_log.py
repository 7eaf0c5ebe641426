"""The log line of each call, whose format is docs/audit.md.

Lines wait until their answers have left, and go out in one write.
"""

import asyncio
import os
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import UNSET, Raw, UnsetType

from pillion_core import conventions, log

MAX_NAME_LENGTH = 200
MAX_REASON_LENGTH = 500

Outcome = Literal[
    "success",
    "task",
    "tool_error",
    "protocol_error",
    "failed",
    "timeout",
    "refused",
    "denied",
    "approval_timeout",
    "cancelled",
]


class Line(msgspec.Struct, gc=False):
    """The fields that differ from call to call. Those that are unset are left out."""

    server: str | None
    tool: str | None
    outcome: Outcome
    attempts: int
    duration_ms: float
    reason: str | None = None
    trace_id: str | None = None
    user: str | None = None
    user_issuer: str | UnsetType = UNSET
    user_name: str | UnsetType = UNSET
    approval: str | None = None
    approval_result: str | UnsetType = UNSET
    decided_by: str | UnsetType | None = UNSET
    held_ms: int | UnsetType = UNSET
    arguments: Raw | UnsetType = UNSET
    arguments_sha256: str | UnsetType = UNSET
    arguments_bytes: int | UnsetType = UNSET


_encode = msgspec.json.Encoder().encode
_waiting: list[tuple[Line, bytes]] = []


def ending(agent: str | None, query: str | None) -> bytes:
    """The end of a line: the fields that are the same for all calls of a pod, Agent or Query."""
    constant = {
        "namespace": os.environ.get(conventions.POD_NAMESPACE_VARIABLE) or None,
        "pod": os.environ.get(conventions.POD_NAME_VARIABLE) or None,
        "service_account": os.environ.get(conventions.SERVICE_ACCOUNT_VARIABLE) or None,
        "agent": agent,
    }
    return b"," + _encode(constant | ({"query": query} if query else {}))[1:]


def write(line: Line, end: bytes, *, is_audited: bool = False) -> None:
    """A server's owner may ask for a record of its calls, which no pod's log level turns off."""
    if is_audited or log.is_enabled("info"):
        if not _waiting:
            asyncio.get_running_loop().call_soon(_flush)
        _waiting.append((line, end))


def _flush() -> None:
    time = _encode(datetime.now(UTC))
    try:
        log.write_encoded(
            [
                b'{"time":%b,"level":"info","message":"tool call",%b%b'
                % (time, _encode(line)[1:-1], end)
                for line, end in _waiting
            ]
        )
    finally:
        _waiting.clear()
