"""Finds the server that a resource URI belongs to. URIs are not prefixed, so this goes by table.

The first server in order of name wins, among those that list the URI, else have a template for it.
Failing that, it is the one whose result linked to it, or the only one that could have it. A URI
is never tried on one server after another, which would show each the others' business.
"""

import re

from pillion_core.client import listing
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.text import visible
from pillion_runtime.proxy import lists
from pillion_runtime.proxy.backend import Backend
from pillion_runtime.proxy.client import MAX_NAME_LENGTH, Inbound
from pillion_runtime.proxy.hub import Hub

MAX_LINKS = 1000

_EXPRESSION = re.compile(r"\{[^{}]*\}")
_LINK = re.compile(rb'"resource(?:_link)?"')


def fits(template: str, uri: str) -> bool:
    """Whether the template's literal parts occur in the URI, in order. Linear, unlike a regex."""
    first, *rest = _EXPRESSION.split(template)
    if not rest or not uri.startswith(first):
        return uri == template
    position = len(first)
    for literal in rest[:-1]:
        if (position := uri.find(literal, position)) < 0:
            return False
        position += len(literal)
    return uri.endswith(rest[-1], position)


async def owner(hub: Hub, inbound: Inbound, uri: str) -> Backend:
    backends = lists.backends_for(hub, inbound, listing.RESOURCES)
    if inbound.client.route is None:
        await lists.connected(backends)
        backends = [backend for backend in backends if backend.offers("resources")]
    if len(backends) == 1:
        return backends[0]
    for max_age in (None, lists.MISS_SECONDS):
        if found := await _search(hub, inbound, backends, uri, max_age):
            return found
    code = wire.INVALID_PARAMS if inbound.client.is_modern else protocol.LEGACY_RESOURCE_NOT_FOUND
    raise RpcError(code, f"Resource not found: {visible(uri, limit=200)}", {"uri": uri})


async def _search(
    hub: Hub, inbound: Inbound, backends: list[Backend], uri: str, max_age: float | None
) -> Backend | None:
    listed = await lists.current(backends, inbound.client, listing.RESOURCES, max_age)
    for backend, catalog in listed:
        if uri in catalog.items:
            return backend
    templates = await lists.current(backends, inbound.client, listing.TEMPLATES, max_age)
    for backend, catalog in templates:
        if any(template == uri or fits(template, uri) for template in catalog.items):
            return backend
    for backend in backends:
        if backend.grant.server.name == hub.linked_resources.get(uri):
            return backend
    scheme = uri.partition(":")[0] + ":"
    alike = {b for b, c in listed + templates if any(known.startswith(scheme) for known in c.items)}
    return alike.pop() if len(alike) == 1 and max_age is not None else None


def remember_links(hub: Hub, backend: Backend, result: Fields) -> None:
    content = result.get("content")
    if len(hub.services) < 2 or not content or not backend.offers("resources"):
        return
    if not _LINK.search(content):
        return
    for block in wire.read(result, "content", list[Fields]) or ():
        uri = wire.read(wire.read(block, "resource", Fields) or block, "uri", str)
        if uri and len(uri) <= MAX_NAME_LENGTH:
            hub.linked_resources.pop(uri, None)
            hub.linked_resources[uri] = backend.grant.server.name
            if len(hub.linked_resources) > MAX_LINKS:
                del hub.linked_resources[next(iter(hub.linked_resources))]
