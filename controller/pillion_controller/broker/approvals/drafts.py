"""From a sidecar's request to the ToolApproval that records it."""

import hashlib
import math
import re

import msgspec

from pillion_controller.broker.identity import Pod
from pillion_controller.broker.refusal import Refused
from pillion_core import shown_arguments
from pillion_core.broker_api import MAX_ARGUMENT_BYTES, Request
from pillion_core.mcp import json_shape
from pillion_core.text import visible
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.tool_approval import HeldCall, UserName

MAX_DEPTH = 64


def held_call(
    pod: Pod, agent: str | None, request: Request, now: float, user: UserName | None = None
) -> HeldCall:
    asked = request.server, request.tool, request.arguments, request.proceeds_on_timeout
    parts = [pod.uid, *asked, request.scope, *((user.issuer, user.subject) if user else ())]
    parts += [request.agent, request.query] if request.agent or request.query else []
    fingerprint = hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
    server, tool = (_shown(name) for name in (request.server, request.tool))
    if len(tool) > 256 or len(server) > 320:
        raise Refused("too-large", "the name of the tool or of its server is too long to show")
    return HeldCall(
        pod=pod.name,
        pod_uid=pod.uid,
        service_account=pod.service_account,
        agent=agent,
        query=_shown(request.query)[:253] or None,
        user=user,
        server=server,
        tool=tool,
        arguments=_showable(request.arguments),
        deadline=timestamp(math.ceil(now + request.timeout_seconds)),
        on_timeout="proceed" if request.proceeds_on_timeout else "reject",
        fingerprint=fingerprint,
    )


def name(call: HeldCall, number: int, now: float) -> str:
    """The name of the request that follows `number` equal ones.

    Replicas that get equal calls at once choose the same name, so only one of them creates it. The
    minute is spelt out in it, so a name that someone has read never comes to mean another call.
    """
    words = "-".join(re.findall("[a-z0-9]+", call.tool.lower()))[:40].rstrip("-") or "call"
    digest = hashlib.sha256(f"{call.fingerprint} {number}".encode()).hexdigest()
    return f"{words}-{int(now // 60) % 16**6:06x}{digest[:5]}"


def _shown(name: str) -> str:
    """kubectl prints these names as they are stored."""
    return visible(shown_arguments.escaped(name))


def _showable(arguments: str) -> str:
    # Escaping only lengthens the text, so one that is too long already need not be escaped.
    shown = shown_arguments.escaped(arguments[: MAX_ARGUMENT_BYTES + 1])
    if len(data := shown.encode()) > MAX_ARGUMENT_BYTES:
        raise Refused(
            "too-large",
            f"its arguments are over {MAX_ARGUMENT_BYTES >> 10} KiB, which is too much to show to "
            "a person; make smaller calls",
        )
    if json_shape.deeper_than(data, MAX_DEPTH):
        raise Refused("too-large", f"its arguments are nested more than {MAX_DEPTH} levels deep")
    try:
        if shown_arguments.indented(arguments).startswith("{"):
            return shown
    except ValueError:
        pass
    raise Refused("invalid", "its arguments are not a JSON object")
