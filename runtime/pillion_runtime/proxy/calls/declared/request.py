"""From a call's arguments to the HTTP request of its Tool."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from yarl import URL

from pillion_core import headers as header_rules
from pillion_core.client.http.dialing import basic_login
from pillion_core.client.http.origin import Origin
from pillion_core.config import DeclaredTool
from pillion_core.http_tools import url
from pillion_core.http_tools.body import INPUT, Body
from pillion_core.templates import MissingValue, TemplateError
from pillion_core.text import visible
from pillion_runtime.proxy.calls.errors import Refused
from pillion_runtime.proxy.calls.routed import RoutedCall

# Of the headers that MCP's transports set themselves, those that are a Tool's to choose.
_OF_CONTENT = ("accept", "content-type", "content-language")


class HttpRequest(NamedTuple):
    """One request, ready to be sent."""

    method: str
    url: URL
    headers: dict[str, str]
    body: bytes | None


def of(
    call: RoutedCall, tool: DeclaredTool, arguments: Mapping[str, object], origin: Origin
) -> HttpRequest:
    """Refuses arguments that cannot fill their places, in words that the model can act on."""
    headers, body = _headers(call), None
    schema = tool.definition.get("inputSchema", {})
    optional = set(schema.get("properties", ())) - set(schema.get("required", ()))
    try:
        path, _, query = url.fill(tool.path, arguments, optional).partition("?")
        if tool.body is not None:
            template = Body(tool.body, headers.get("content-type"))
            body = template.fill(arguments, tool.parameters)
            headers |= {"content-type": template.content_type} if template.content_type else {}
    except MissingValue as error:
        name = visible(".".join(error.path).removeprefix(f"{INPUT}."), limit=80)
        raise Refused(f'the call was not sent: it needs the argument "{name}"') from None
    except TemplateError as error:
        raise Refused(f"the call was not sent: {error}") from None
    if not body and tool.method in ("PUT", "PATCH"):
        headers["content-length"] = "0"
    _hide_secrets(call, tool, origin)
    # Already encoded, so that the library neither decodes an escape nor resolves a segment.
    address = URL(f"{origin.url.origin()}{path}{'?' if query else ''}{query}", encoded=True)
    return HttpRequest(tool.method, address, headers, body)


def _headers(call: RoutedCall) -> dict[str, str]:
    target = call.account.target
    headers = {"accept-encoding": "gzip", **call.trace_headers}
    if login := basic_login(URL(target.server.url)):
        headers["authorization"] = login
    return headers | {
        name.lower(): value
        for name, value in target.headers.items()
        if name.lower() in _OF_CONTENT or not header_rules.is_framing(name)
    }


def _hide_secrets(call: RoutedCall, tool: DeclaredTool, origin: Origin) -> None:
    """An API may echo the URL or the body, with a Secret's value as it was encoded there."""
    values = [tool.parameters[name] for name in tool.secret]
    values += (call.terms.fixed[name] for name in call.terms.secret)
    forms = {form for it in values for form in (it, quote(it, safe=""), quote_plus(it))}
    origin.redactors[0].learn(f"{call.server.name} {call.tool_name} request", forms)
