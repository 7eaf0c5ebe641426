"""Per-run overrides: headers that an agent supplies for one request, by server.

Anything doubtful refuses the request, since going on would use the server's shared credential.
"""

from collections.abc import Mapping

from msgspec import Raw

from pillion_core import credentials, headers
from pillion_core.config import Overrides, ServerConfig
from pillion_core.mcp import wire
from pillion_core.mcp.wire import RpcError
from pillion_core.text import visible

MAX_BYTES = 32 << 10

# A server's headers, in lower case and in order: equal overrides are equal values.
Headers = tuple[tuple[str, str], ...]
RunOverrides = Mapping[str, Headers]


class OverrideRefused(RpcError):
    """A request's overrides are malformed, not allowed, or not enough."""

    def __init__(self, problem: str) -> None:
        super().__init__(wire.INVALID_PARAMS, f"Override refused: {problem}")


def parse(*sources: bytes | Raw | None) -> RunOverrides:
    """Merges the sources that are present. The last wins."""
    merged: dict[str, dict[str, str]] = {}
    for source in sources:
        if source is not None:
            for server, values in _read(bytes(source)).items():
                merged.setdefault(server, {}).update(values)
    return {server: tuple(sorted(values.items())) for server, values in merged.items()}


def _read(data: bytes) -> dict[str, dict[str, str]]:
    if len(data) > MAX_BYTES:
        raise OverrideRefused(f"it is larger than {MAX_BYTES >> 10} KiB")
    try:
        servers = {
            server: wire.strict_object(values, "a server's entry", known=())
            for server, values in wire.strict_object(
                wire.checked_json(data), "it", known=()
            ).items()
        }
    except wire.Malformed as error:
        raise OverrideRefused(
            f'{error.message}; it must look like {{"server": {{"Header": "value"}}}}'
        ) from None
    if not servers or not all(servers.values()):
        raise OverrideRefused("it is empty; leave it out to use the server's own credential")
    return {
        server: {name.lower(): _value(server, name, fields) for name in fields}
        for server, fields in servers.items()
    }


def _value(server: str, name: str, fields: wire.Fields) -> str:
    value = (wire.read(fields, name, str) or "").strip()
    problem = headers.problem(name, value) if value else "the value must be a string, not empty"
    if not problem and (headers.is_framing(name) or headers.is_routing(name)):
        problem = "it routes or frames the request, which no run may change"
    if problem:
        # A name that is not valid may well be a credential in the wrong place.
        shown = "a header" if headers.problem(name, "") else f"header {name}"
        raise OverrideRefused(f"{shown} for {visible(server, limit=80)}: {problem}")
    return value


def refusal(server: ServerConfig, given: Headers) -> str | None:
    """Why the server does not let a run set these headers."""
    rules = server.overrides
    allowed = {name.strip().lower() for name in (*rules.allow, *rules.require)}
    for name, _ in given:
        if name not in allowed and "*" not in allowed:
            return (
                f"{server.name} does not let a run set {name}; "
                "its spec.pillion.overrides.allow lists the headers that it does"
            )
    if not (given and credentials.has_own(server, dict(given))):
        return None
    if server.identity:
        return (
            f"{server.name} takes no credential from a run, "
            f"because its oauth.mode is {server.identity.mode}"
        )
    if credentials.has_key_in_address(server):
        return (
            f"the address of {server.name} holds a shared key, so the server could act as either; "
            "move that key to a header, or name it in spec.pillion.overrides.keep"
        )
    return None


def check(server: ServerConfig, given: Headers) -> None:
    """Refuses a call whose run sets a header that it may not, or lacks one that it must."""
    if given and (problem := refusal(server, given)):
        raise OverrideRefused(problem)
    if server.overrides.require and (lacking := missing(server.overrides, given)):
        raise OverrideRefused(f"{server.name} requires each run to set {', '.join(lacking)}")


def missing(rules: Overrides, given: Headers) -> list[str]:
    """The required headers that the run did not set."""
    return [name for name in rules.require if name.strip().lower() not in dict(given)]
