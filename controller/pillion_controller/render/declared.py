"""Turns a Tool of type http or builtin into a server's entry that has that one tool.

So whatever binds an MCP server's tools in a sidecar binds these too.
"""

from typing import Literal

from msgspec.structs import replace

from pillion_controller.render import gates, resolve, tools, values
from pillion_core import config
from pillion_core.http_tools import url
from pillion_core.http_tools.body import INPUT, Body
from pillion_core.mcp import definitions, wire
from pillion_core.templates import TemplateError
from pillion_core.text import visible
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import TOOL, Json
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.parts.duration import seconds
from pillion_kube.resources.parts.http import HttpRequest
from pillion_kube.resources.tool import Tool, ToolSpec

DEFAULT_TIMEOUT_SECONDS = 30.0
MAX_TIMEOUT_SECONDS = 24 * 3600.0

# No object's name has a colon, so these entries take no MCPServer's name.
_PREFIX = "tool:"
# An entry needs an address. Nothing connects to this one, whose name can never resolve.
_NO_ADDRESS = "http://builtin.invalid"
_READS = {"readOnlyHint": True}
_REPLACES = {"readOnlyHint": False, "idempotentHint": True, "destructiveHint": True}
_ACTS = {"readOnlyHint": False, "idempotentHint": False}
_HINTS = {"GET": _READS, "PUT": _REPLACES, "DELETE": _REPLACES, "POST": _ACTS, "PATCH": _ACTS}
_TEXT = {"type": "string"}
_BUILTINS: dict[Literal["noop", "terminate"], Json] = {
    "noop": {"description": "Does nothing, and answers with its arguments."},
    "terminate": {
        "description": "Ends the run. The response is its final answer.",
        "inputSchema": {"properties": {"response": _TEXT}, "required": ["response"]},
    },
}


def in_namespace(lookup: Lookup, namespace: str) -> list[config.ServerConfig]:
    """An entry for each such Tool, listed or not, since a Query may name any of them."""
    entries = []
    for body in filter(tools.is_declared, lookup.all(TOOL, namespace)):
        try:
            entries.append(server(body, lookup))
        except (InvalidError, Unresolved) as error:
            name = body["metadata"]["name"]
            entries.append(replace(_entry(namespace, name), withheld=f"Tool {name}: {error}"))
    return entries


def tool_name(entry: config.ServerConfig) -> str:
    return entry.name.removeprefix(_PREFIX)


def is_meant(reference: config.ToolRef) -> bool:
    return reference.server.startswith(_PREFIX)


def reference(name: str) -> config.ToolRef:
    return config.ToolRef(_PREFIX + name, name)


def server(body: Json, lookup: Lookup) -> config.ServerConfig:
    """Raises InvalidError for what the spec says, and Unresolved for what it refers to."""
    resource = Tool.parse(body)
    (namespace, name), spec, own = resource.key, resource.spec, resource.spec.pillion
    try:
        gate = gates.of(body["spec"].get("approval"))
    except Unresolved as error:
        raise InvalidError(f"spec.{error}") from None
    entry = replace(
        _entry(namespace, name),
        ca=resolve.authority(own.tls.ca, namespace, lookup),
        retry_policy=own.retry.policy,
        sessions="shared",
        overrides=config.Overrides(allow=()),
        tools=config.ToolPolicy(gates=(gate,) if gate else ()),
        limits=config.Limits(own.limits.max_concurrent_calls, own.limits.calls_per_minute),
        audit_arguments=own.audit.arguments or "none",
        max_characters=own.results.max_characters,
    )
    if spec.type == "builtin":
        return replace(entry, url=_NO_ADDRESS, tool=_builtin(name, spec))
    if spec.http is None:
        raise InvalidError("spec.http: a Tool of type http needs it")
    return _with_request(entry, resource, spec.http, lookup)


def _entry(namespace: str, name: str) -> config.ServerConfig:
    return config.ServerConfig(
        _PREFIX + name, source=f"{namespace}/{_PREFIX}{name}", agent_only=True
    )


def _builtin(name: str, spec: ToolSpec) -> config.DeclaredTool:
    """Ark's own Tools are told apart by the object's name, and its samples by `builtin.name`."""
    written = spec.builtin.name.strip().lower() if spec.builtin else name
    for kind in (kind for each in (written, name) for kind in _BUILTINS if kind == each):
        usual = {**_BUILTINS[kind], "annotations": {**_READS, "openWorldHint": False}}
        return config.DeclaredTool(name, _definition(spec, usual), builtin=kind)
    raise InvalidError(
        f'spec.builtin.name: "{visible(written, limit=80)}" is neither noop nor terminate'
    )


def _with_request(
    entry: config.ServerConfig, resource: Tool, http: HttpRequest, lookup: Lookup
) -> config.ServerConfig:
    (namespace, name), method = resource.key, http.method or "GET"
    try:
        origin, path = url.split(http.url)
    except TemplateError as error:
        raise InvalidError(f"spec.http.url: {error}") from None
    sent = resolve.header_values(http.headers, namespace, lookup)
    text = http.body if has_body(http) else None
    parameters, secret = _parameters(http, namespace, lookup) if text else ({}, ())
    needed = _body_arguments(text, sent, parameters) if text else {}
    in_url = url.arguments(path)
    schema = {
        "properties": {name: {} for name in needed} | dict.fromkeys(in_url, _TEXT),
        "required": sorted({*in_url, *(name for name in needed if needed[name])}),
    }
    usual = {"inputSchema": schema, "annotations": _HINTS[method]}
    definition, timeout = _definition(resource.spec, usual), _timeout(http.timeout)
    return replace(
        entry,
        url=origin,
        headers=sent,
        secret_headers=resolve.secret_names(http.headers, sent),
        timeout=min(timeout, DEFAULT_TIMEOUT_SECONDS),
        tool_call_timeout=timeout,
        tool=config.DeclaredTool(name, definition, None, method, path, text, parameters, secret),
    )


def has_body(http: HttpRequest) -> bool:
    """As in Ark, a body is sent only with these methods."""
    return bool(http.body) and http.method in ("POST", "PUT", "PATCH")


def _parameters(
    http: HttpRequest, namespace: str, lookup: Lookup
) -> tuple[dict[str, str], tuple[str, ...]]:
    found, secret = {}, []
    for parameter in http.body_parameters:
        name, source = parameter.name.strip(), parameter.value_from
        if name == INPUT or name in found:
            raise InvalidError(f'spec.http.bodyParameters: the name "{visible(name)}" is taken')
        try:
            value = values.read(source, namespace, lookup) if source else parameter.value
        except Unresolved as error:
            raise Unresolved(f'body parameter "{visible(name)}": {error}') from None
        if value is not None:
            found[name] = value
            secret += [name] if source and source.secret_key_ref else []
    return found, tuple(secret)


def _body_arguments(text: str, sent: dict[str, str], parameters: dict[str, str]) -> dict[str, bool]:
    content_type = next((v for name, v in sent.items() if name.lower() == "content-type"), None)
    try:
        body = Body(text, content_type)
        body.check(parameters)
    except TemplateError as error:
        raise InvalidError(f"spec.http.body: {error}") from None
    return body.arguments()


def _definition(spec: ToolSpec, usual: Json) -> Json:
    """What the Tool says of itself, and the usual for what it leaves out."""
    hints = spec.annotations.to_json() if spec.annotations else {}
    definition = {
        "description": spec.description or usual.get("description", ""),
        "inputSchema": {"type": "object", **(spec.input_schema or usual.get("inputSchema", {}))},
        "annotations": usual["annotations"] | hints,
    }
    try:
        fields = {key: wire.raw(value) for key, value in definition.items()}
        if len(fields["inputSchema"]) > tools.MAX_SCHEMA_BYTES:
            raise definitions.Defect(f"inputSchema is over {tools.MAX_SCHEMA_BYTES >> 10} KiB")
        repaired: Json = wire.plain(definitions.tool(fields, any_output=False))
    except (definitions.Defect, TypeError, UnicodeError) as defect:
        cause = defect if isinstance(defect, definitions.Defect) else "inputSchema is not JSON"
        raise InvalidError(f"spec.{cause}") from None
    return repaired


def _timeout(written: str | None) -> float:
    text = written or "0"
    given = float(text) if text.isdigit() else seconds(text)
    return min(given or DEFAULT_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS)
