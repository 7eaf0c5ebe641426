"""Adds a call's arguments to its log line, as `spec.pillion.audit.arguments` asks.

Credentials are taken out first, also for the digest, against which a guess could be tested.
"""

from collections.abc import Iterable, Iterator

from msgspec import Raw

from pillion_core import credentials
from pillion_core.mcp import redaction, wire
from pillion_core.mcp.redaction import Redactor
from pillion_core.mcp.wire import Fields, Message
from pillion_runtime.proxy.caller import Call
from pillion_runtime.proxy.policy.selection import Grant
from pillion_runtime.proxy.telemetry import logged_arguments
from pillion_runtime.proxy.telemetry.call_log import Line


def add(
    line: Line,
    call: Call,
    grant: Grant,
    arguments: Raw,
    redactors: Iterable[Redactor],
    secret_names: tuple[str, ...] = (),
) -> None:
    """`secret_names` are the fixed arguments whose values came from a Secret."""
    if not wire.is_object(arguments):
        return
    if secret_names:
        fields = wire.decode(arguments, Fields) or {}
        masks = {name: redaction.MARK for name in secret_names if name in fields}
        arguments = wire.raw({**fields, **masks})
    own = Redactor()
    own.learn("call", set(_secrets(call, grant)))
    data = _redacted(arguments, [own, *redactors])
    if grant.server.audit_arguments == "full":
        shown = logged_arguments.whole(data)
        line.arguments = shown or logged_arguments.cut(data)
        if shown:
            return
        line.arguments_bytes = len(data)
    line.arguments_sha256 = logged_arguments.digest(data)


def _secrets(call: Call, grant: Grant) -> Iterator[str]:
    """What a model may have come by, and repeated in an argument."""
    server = grant.server
    yield from credentials.secrets(server, credentials.headers_for(server, grant.headers))
    for given in call.overrides.values():
        yield from credentials.secrets(server, dict(given))
    for entries in (grant.tools or {}).values():
        yield from (entry.fixed[name] for entry in entries for name in entry.secret)
    if server.secret_url:
        yield server.url
    if call.user_jwt:
        yield call.user_jwt


def _redacted(arguments: Raw, redactors: Iterable[Redactor]) -> bytes:
    message, data = Message(params={"": arguments}), bytes(arguments)
    for redactor in redactors:
        redactor.messages([message], data)
    assert message.params
    return bytes(message.params[""])
