"""Fills in what a check cannot see, so that the controller's rendering gets past it.

A pull request seldom holds its Secrets, and a check of a cluster does not read them.
"""

import base64
import copy
import re
from collections.abc import Iterable

from pillion_cli.checks import sources
from pillion_cli.checks.objects import Objects
from pillion_cli.checks.sources import Source
from pillion_controller.render import run, scope
from pillion_core import runner
from pillion_core.conventions import API_VERSION
from pillion_kube.resources import kinds
from pillion_kube.resources.base import NAME_PATTERN
from pillion_kube.resources.kinds import MCP_SERVER, SECRET, SERVICE, TOOL, Json, Key, Kind

_TEXT = "unseen"
# Nothing connects to it, and its name can never resolve.
_URL = "https://unseen.invalid/mcp"
_SPECS: dict[Kind, Json] = {
    MCP_SERVER: {"address": {"value": _URL}},
    TOOL: {"type": "builtin", "builtin": {"name": "noop"}},
    kinds.AGENT: {},
    kinds.MODEL: {
        "provider": "openai",
        "model": {"value": _TEXT},
        "config": {"openai": {"baseUrl": {"value": _URL}, "apiKey": {"value": _TEXT}}},
    },
}
KINDS = tuple(_SPECS)


def is_name(text: str) -> bool:
    return len(text) <= 253 and re.fullmatch(NAME_PATTERN, text) is not None


def for_resource(objects: Objects, kind: Kind, key: Key, spec: Json | None = None) -> None:
    """One of `KINDS`."""
    body = {"apiVersion": API_VERSION, "kind": kind.name, "metadata": _metadata(*key)}
    objects.stand_in(kind, body | {"spec": spec or _SPECS[kind]})


def namespace_body(name: str) -> Json:
    """A Namespace that keeps none of its servers from being started."""
    return {"metadata": {"name": name, "labels": {runner.RUN_LABEL: "enabled"}}}


def for_shared_server(objects: Objects, key: Key, user: str) -> None:
    earlier = objects.get(MCP_SERVER, *key) or {}
    users = [*earlier.get("spec", {}).get("pillion", {}).get("shareWith", ()), user]
    for_resource(objects, MCP_SERVER, key, _SPECS[MCP_SERVER] | {"pillion": {"shareWith": users}})


def foreign_servers(objects: Objects, namespace: str) -> list[Key]:
    """The MCPServers of other namespaces that this one imports, or that its Tools refer to."""
    keys = scope.imports(objects, namespace)[0]
    for tool in objects.real(TOOL, namespace):
        reference = (tool["spec"].get("mcp") or {}).get("mcpServerRef") or {}
        if (reference.get("namespace") or namespace) != namespace:
            keys.append((reference["namespace"], reference["name"]))
    return list(dict.fromkeys(keys))


def for_sources(objects: Objects, namespaces: Iterable[str]) -> None:
    """Makes each reference to a Secret, a ConfigMap or a Service resolve."""
    names = list(namespaces)
    found = (each for name in names for each in sources.in_namespace(objects, name))
    # All are judged before any is filled in, since two fields can refer to one key.
    lacking = [each for each in found if _is_lacking(objects, each[2])]
    for kind, body, source in sorted(lacking, key=lambda each: _is_address(each[2])):
        if ".tls.ca." in source.field:
            # No made-up text passes for a certificate, and no check depends on the CA.
            trimmed = copy.deepcopy(objects.get(kind, *kinds.key_of(body)) or body)
            trimmed["spec"].get("pillion", {}).pop("tls", None)
            objects.put(kind, trimmed)
        elif source.kind is SERVICE:
            _add_port(objects, source)
        elif not source.field.endswith(".tokenSecretRef"):
            _add_key(objects, source)
    for name in names:
        for server in objects.real(MCP_SERVER, name):
            if ((server.get("spec") or {}).get("pillion") or {}).get("run"):
                _for_started(objects, server)


def _is_lacking(objects: Objects, source: Source) -> bool:
    found = objects.get(source.kind, source.namespace, source.name)
    if found is None or source.kind is SERVICE:
        return True
    return source.key not in (None, *(found.get("data") or {}), *(found.get("binaryData") or {}))


def _is_address(source: Source) -> bool:
    return source.field.startswith("spec.address.") or ".baseUrl." in source.field


def _add_key(objects: Objects, source: Source) -> None:
    body = _present(objects, source)
    text = _URL if _is_address(source) else _TEXT
    value = _encoded(text) if source.kind is SECRET else text
    added = {source.key: value} if source.key else {}
    objects.stand_in(source.kind, body | {"data": (body.get("data") or {}) | added})


def _add_port(objects: Objects, source: Source) -> None:
    """The first port that fits is used, so one at the end changes nothing that resolved."""
    body, wanted = _present(objects, source), str(source.written.get("port") or "").strip()
    ports = [*body.get("spec", {}).get("ports", ()), {"name": wanted, "port": 80}]
    objects.stand_in(SERVICE, body | {"spec": body.get("spec", {}) | {"ports": ports}})


def _present(objects: Objects, source: Source) -> Json:
    empty = {"kind": source.kind.name, "metadata": _metadata(source.namespace, source.name)}
    return objects.get(source.kind, source.namespace, source.name) or empty


def _for_started(objects: Objects, server: Json) -> None:
    """The Service and the key that the controller makes for a stdio server."""
    namespace, name = kinds.key_of(server)
    owner = {"kind": MCP_SERVER.name, "name": name, "uid": server["metadata"].get("uid") or ""}
    metadata = _metadata(namespace, runner.object_name(name))
    metadata |= {"labels": {runner.SERVER_LABEL: runner.short_name(name)}}
    metadata |= {"ownerReferences": [owner]}
    objects.stand_in(SERVICE, {"metadata": metadata})
    objects.stand_in(SECRET, {"metadata": metadata, "data": {run.KEY: _encoded(_TEXT * 8)}})


def _metadata(namespace: str, name: str) -> Json:
    return {"namespace": namespace, "name": name}


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
