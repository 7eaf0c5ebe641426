"""Recent calls, read from the lines that a sidecar logs anyway (docs/audit.md).

The sidecar keeps no history for this, so it costs a pod nothing and shows its agent nothing.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal

import msgspec

from pillion_cli.console import shared_views, views
from pillion_core import conventions
from pillion_core.text import visible
from pillion_kube.client.api import Kube, KubeError, path_of
from pillion_kube.resources import kinds

MAX_LINES = 200
# That many lines fit, even with the 8 KiB of arguments that an audited server's may hold.
MAX_BYTES = 4 << 20


class _Line(msgspec.Struct):
    """The documented fields that the console shows. Arguments are never read."""

    message: Literal["tool call"]
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    outcome: str
    duration_ms: float
    server: str | None = None
    tool: str | None = None
    reason: str | None = None
    attempts: int = 1
    agent: str | None = None
    query: str | None = None
    held_ms: float | None = None


_decode = msgspec.json.Decoder(_Line).decode


def parse(line: bytes, namespace: str, pod: str) -> views.Call | None:
    """The call that the line records, or None for any other line."""
    try:
        found = _decode(line)
        # Every time has the same form, so that calls can be sorted by its text.
        at = found.time.astimezone(UTC).isoformat(timespec="microseconds")
    except (ValueError, OverflowError, RecursionError):
        return None
    return views.Call(
        at=at,
        namespace=namespace,
        pod=pod,
        server=found.server,
        tool=visible(found.tool or ""),
        outcome="ok" if found.outcome == "success" else found.outcome,
        duration_ms=found.duration_ms,
        reason=found.reason and shared_views.sentence(found.reason),
        attempts=found.attempts,
        agent=found.agent,
        query=found.query,
        held_ms=found.held_ms,
    )


async def read_pod(kube: Kube, namespace: str, pod: str) -> list[views.Call]:
    """The calls among the sidecar's last lines, newest first. It needs `get` on pods/log."""
    asked = {"container": conventions.SIDECAR_NAME, "tailLines": MAX_LINES, "limitBytes": MAX_BYTES}
    path = path_of(kinds.POD, namespace, pod, "log")
    async with kube.open("GET", path, {"Accept": "*/*"}, params=asked) as response:
        body = await response.read()
    if response.status != 200:
        said = _message(body) or f"the API server answered {response.status}"
        raise KubeError(f"cannot read the log of pod {pod}: {said}", response.status, said)
    calls = (parse(line, namespace, pod) for line in reversed(body.splitlines()))
    return [call for call in calls if call]


def _message(status: bytes) -> str:
    try:
        return visible(str(msgspec.json.decode(status, type=dict)["message"]), limit=400)
    except (ValueError, KeyError, RecursionError):
        return ""
