"""What each MCP method does, whichever transport and era the request came in."""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from pillion_core.client import listing
from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ServerError
from pillion_core.text import visible
from pillion_runtime.proxy import failures, lists, resources, tool_call
from pillion_runtime.proxy.backend import Backend
from pillion_runtime.proxy.client import Inbound
from pillion_runtime.proxy.hub import Hub
from pillion_runtime.proxy.relay import Relay

Result = Mapping[str, object]


class Offer(NamedTuple):
    capabilities: dict[str, dict[str, bool]]
    instructions: str

    def fields(self) -> Result:
        return {name: value for name, value in self._asdict().items() if value}


async def answer(hub: Hub, inbound: Inbound) -> Result:
    if inbound.method == "tools/call":
        return await tool_call.answer(hub, inbound)
    handler = _HANDLERS.get(inbound.method)
    if handler is None:
        raise not_found(inbound.method)
    await hub.admit(inbound)
    return await handler(hub, inbound)


def not_found(method: str) -> RpcError:
    return RpcError(wire.METHOD_NOT_FOUND, f"Method not found: {visible(method, limit=100)}")


async def describe(hub: Hub, inbound: Inbound) -> Offer:
    """The capabilities and instructions of the servers in the client's scope, taken together."""
    if hub.plan is None:
        await hub.await_plan()
    if hub.plan is not None:
        await hub.admit(inbound)
    backends = lists.backends_for(hub, inbound, listing.TOOLS)
    await lists.connected(backends)
    whole = lists.backends_for(hub, inbound, listing.PROMPTS)
    capabilities: dict[str, dict[str, bool]] = {"tools": {"listChanged": True}}
    for name in ("prompts", "resources"):
        if any(backend.offers(name) for backend in whole):
            capabilities[name] = {"listChanged": True}
    if any(backend.offers("resources", "subscribe") for backend in whole):
        capabilities["resources"]["subscribe"] = True
    for name, among in (("completions", whole), ("logging", backends)):
        if any(backend.offers(name) for backend in among):
            capabilities[name] = {}
    # A restricted server's instructions would speak of hidden tools, and are not pinned.
    texts = [
        link.instructions
        if inbound.client.route
        else f"## {backend.grant.server.name}\n\n{link.instructions}"
        for backend in whole
        if (link := backend.primary.last_link) and link.instructions
    ]
    return Offer(capabilities, "\n\n".join(texts))


async def subscribe(hub: Hub, inbound: Inbound, backend: Backend, uris: list[str]) -> None:
    relay = Relay(inbound, backend, hub.settings.retry)

    async def attempt() -> None:
        await (await relay.upstream()).notices.subscribe(inbound.client, uris)

    try:
        await relay.persist(attempt)
    except ServerError as error:
        raise failures.as_rpc_error(backend, error) from None


async def _list(hub: Hub, inbound: Inbound) -> Result:
    result = await lists.answer(hub, inbound)
    kind = lists.KINDS[inbound.method]
    # Legacy clients often list without looking at capabilities, so they get an empty list.
    if inbound.client.is_modern and kind is not listing.TOOLS and not result[kind.field]:
        backends = lists.backends_for(hub, inbound, kind)
        if not any(backend.offers(kind.capability) for backend in backends):
            raise not_found(inbound.method)
    return result


async def _forward(hub: Hub, inbound: Inbound, backend: Backend, **changed: object) -> Fields:
    relay = Relay(inbound, backend, hub.settings.retry)
    try:
        return await relay.exchange({**inbound.params, **changed}, relay.send)
    except ServerError as error:
        raise failures.as_rpc_error(backend, error) from None


async def _find_prompt(hub: Hub, inbound: Inbound, name: str) -> tuple[Backend, str]:
    service = await lists.owner(hub, inbound, listing.PROMPTS, name)
    if service and not service.grant.is_restricted:
        service.check_required(inbound.overrides)
        backend = service.backend(inbound.overrides)
        if inbound.client.route:
            return backend, name
        for max_age in (None, lists.MISS_SECONDS):
            for _, catalog in await lists.current(
                [backend], inbound.client, listing.PROMPTS, max_age
            ):
                if name in catalog.own_names:
                    return backend, catalog.own_names[name]
        if error := backend.upstream(inbound.client).error:
            raise failures.as_rpc_error(backend, error)
    raise RpcError(wire.INVALID_PARAMS, f"Unknown prompt: {visible(name, limit=200)}")


async def _get_prompt(hub: Hub, inbound: Inbound) -> Result:
    backend, name = await _find_prompt(hub, inbound, inbound.text("name"))
    return await _forward(hub, inbound, backend, name=name)


async def _read_resource(hub: Hub, inbound: Inbound) -> Result:
    uri = inbound.text("uri")
    return await _forward(hub, inbound, await resources.owner(hub, inbound, uri), uri=uri)


async def _complete(hub: Hub, inbound: Inbound) -> Result:
    reference = wire.strict_object(inbound.params.get("ref", wire.NULL), "ref")
    if wire.read(reference, "type", str) == "ref/prompt":
        backend, name = await _find_prompt(hub, inbound, inbound.text("name", reference))
        reference["name"] = wire.raw(name)
    else:
        backend = await resources.owner(hub, inbound, inbound.text("uri", reference))
    return await _forward(hub, inbound, backend, ref=reference)


async def _subscribe(hub: Hub, inbound: Inbound) -> Result:
    uri = inbound.text("uri")
    await subscribe(hub, inbound, await resources.owner(hub, inbound, uri), [uri])
    return {}


async def _unsubscribe(hub: Hub, inbound: Inbound) -> Result:
    uri = inbound.text("uri")
    for backend in hub.backends(inbound.client):
        for upstream in backend:
            upstream.notices.unsubscribe(inbound.client, uri)
    return {}


LEGACY_ONLY = ("resources/subscribe", "resources/unsubscribe")
_HANDLERS: dict[str, Callable[[Hub, Inbound], Awaitable[Result]]] = {
    **dict.fromkeys(lists.KINDS, _list),
    "prompts/get": _get_prompt,
    "resources/read": _read_resource,
    "completion/complete": _complete,
    "resources/subscribe": _subscribe,
    "resources/unsubscribe": _unsubscribe,
}
