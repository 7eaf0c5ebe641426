"""Views of what a cluster and a local proxy have in common. It does no I/O."""

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlsplit

from pillion_cli.checks.findings import Finding
from pillion_cli.cluster import definition_diff, pins
from pillion_cli.console import views
from pillion_cli.console.views import Json
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.mcpserver import MCPServer

MAX_DESCRIPTION = 4000
_URL = re.compile(r"""\bhttps?://[^\s"<>]*[^\s"'<>.,;:)`]""", re.IGNORECASE)
_PLAIN_SEGMENT = re.compile(r"[a-z._-]{0,24}|v\d{1,2}")


def address(url: str) -> str:
    """The URL without the parts where services put keys: user, query, and an odd-looking path."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "..."
    path = (each if _PLAIN_SEGMENT.fullmatch(each) else "..." for each in parts.path.split("/"))
    query = "?..." if parts.query else ""
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{'/'.join(path)}{query}"


def sentence(text: str) -> str:
    """A status or an error, with nothing invisible and no key in a URL."""
    return _URL.sub(lambda url: address(url[0]), visible(text, limit=2000))


def tool(
    definition: Json,
    server: str | None = None,
    policy: Iterable[str] = (),
    problem: str | None = None,
) -> views.Tool:
    """From a definition as MCP lists it, whose optional fields may be of any type."""
    hints, schema = definition.get("annotations"), definition.get("inputSchema")
    hints = hints if isinstance(hints, dict) else {}
    read_only = hints.get("readOnlyHint") is True and hints.get("destructiveHint") is not True
    description = str(definition.get("description") or "").replace("\r\n", "\n")
    return views.Tool(
        name=str(definition["name"]),
        server=server,
        description=visible(description, limit=MAX_DESCRIPTION, keep="\n\t"),
        input_schema=schema if isinstance(schema, dict) else None,
        read_only=read_only,
        destructive=not read_only and hints.get("destructiveHint") is not False,
        policy=tuple(policy),
        problem=problem and sentence(problem),
    )


def change(waiting: pins.Change) -> views.Change:
    new = waiting.definition
    return views.Change(
        tool=waiting.tool,
        approved_digest=waiting.approved_digest,
        digest=waiting.digest,
        lines=tuple(definition_diff.lines(waiting.approved, new)) if new else (),
        problem=None if new else pins.refusal(waiting),
    )


def shown_change(waiting: Sequence[pins.Change], shown: views.Acceptance) -> pins.Change:
    """The waiting change that has both of the digests that the person saw."""
    for each in waiting:
        if (each.tool, each.approved_digest, each.digest) == (
            shown.tool,
            shown.approved_digest,
            shown.digest,
        ):
            return each
    raise PillionError(
        f"{shown.tool!r} has changed or been approved since it was shown, so nothing was "
        "accepted; review it again"
    )


def finding(found: Finding) -> views.Finding:
    subject = found.object
    return views.Finding(
        check=found.check,
        namespace=found.namespace,
        result=found.result,
        message=sentence(found.message),
        fix=found.fix and sentence(found.fix),
        object=subject and visible(f"{subject.kind} {subject.name}"),
        file=subject and subject.file and visible(subject.file),
        field=found.field and visible(found.field),
    )


def facts(body: Json) -> tuple[views.Fact, ...]:
    """An MCPServer's settings. A header's value and a command's arguments can be keys."""
    try:
        server = MCPServer.parse(body)
    except InvalidError:
        return ()
    return tuple(
        views.Fact(label=label, value=visible(value, limit=2000))
        for label, value in _facts(server, body["spec"])
        if value
    )


def _facts(server: MCPServer, written: Json) -> Iterator[tuple[str, str | None]]:
    spec, policy = server.spec, server.spec.pillion.tools
    yield "Description", spec.description
    if spec.pillion.run:
        yield "Transport", "stdio"
    else:
        url = server.status.resolved_address or written["address"].get("value")
        yield "Address", url and address(url)
        yield "Transport", "Streamable HTTP" if spec.transport == "http" else "HTTP+SSE"
    yield "Headers", ", ".join(header.name for header in spec.headers)
    if spec.authorization:
        yield "OAuth", "client credentials" if spec.authorization.client_credentials else "login"
    yield "OAuth", spec.pillion.oauth.own_mode
    yield "Pinned", "yes" if policy.pin else None
    yield "Allowed", ", ".join(policy.allow or ())
    yield "Denied", ", ".join(policy.deny)
    yield "Has rules", ", ".join(glob for rule in policy.rules for glob in rule.tools)
    yield "Needs approval", ", ".join(glob for gate in policy.approval for glob in gate.tools)
    yield "Shared with", ", ".join(spec.pillion.share_with)
