"""Answers list requests from the servers' catalogues. A slow server is waited for only briefly."""

import asyncio
import time
from collections.abc import Iterator, Mapping

from pillion_core.client import listing
from pillion_core.client.listing import Kind
from pillion_core.mcp import revisions, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_runtime.proxy import failures
from pillion_runtime.proxy.backend import Backend
from pillion_runtime.proxy.breaker import TRIAL_SECONDS
from pillion_runtime.proxy.catalog import Catalog
from pillion_runtime.proxy.client import Client, Inbound
from pillion_runtime.proxy.hub import Hub
from pillion_runtime.proxy.service import Service
from pillion_runtime.proxy.upstream import Refresh, Upstream

# How long a list waits for a server, counted from when that server was asked. Some clients give
# up after 5 s. The wait is shorter when there is an older list to give, or little hope.
ONLY_WAIT_SECONDS = 4.5
FIRST_WAIT_SECONDS = 2.5
STALE_WAIT_SECONDS = 1.0
FAILING_WAIT_SECONDS = 0.5
# A name that is not in a list this old is worth asking again for.
MISS_SECONDS = 1.0

KINDS = {
    kind.method: kind
    for kind in (listing.TOOLS, listing.PROMPTS, listing.RESOURCES, listing.TEMPLATES)
}


def backends_for(hub: Hub, inbound: Inbound, kind: Kind) -> list[Backend]:
    return [
        service.backend(inbound.overrides)
        for service in hub.in_scope(inbound.client)
        if kind is listing.TOOLS or service.offers_all(inbound.overrides)
    ]


async def current(
    backends: list[Backend], client: Client, kind: Kind, max_age: float | None = None
) -> list[tuple[Backend, Catalog]]:
    """Each backend's list, refreshed if it is stale and the server is quick enough."""
    asked: list[Upstream] = []
    # A server's first answer can show that the client needs another conversation with it.
    while (chosen := [backend.upstream(client) for backend in backends]) != asked:
        is_last = bool(asked)
        asked = chosen
        await _ask(backends, asked, kind, max_age)
        if not any(kind in upstream.catalogs for upstream in asked):
            await _wait_for_any(asked, kind)
        if is_last:
            break
    found = [(backend, backend.catalog(client, kind)) for backend in backends]
    return [(backend, catalog) for backend, catalog in found if catalog and not backend.is_closed]


async def connected(backends: list[Backend]) -> None:
    """Gives servers that have never answered a moment to say what they offer."""
    unknown = [backend for backend in backends if backend.primary.last_link is None]
    await _ask(unknown, [backend.primary for backend in unknown], listing.TOOLS, None)
    if not any(backend.primary.last_link for backend in backends):
        await _wait_for_any([backend.primary for backend in unknown], listing.TOOLS)


async def _ask(
    backends: list[Backend], asked: list[Upstream], kind: Kind, max_age: float | None
) -> None:
    refreshes = [_start(b, u, kind, max_age) for b, u in zip(backends, asked, strict=True)]
    for backend, upstream, refresh in zip(backends, asked, refreshes, strict=True):
        if refresh:
            await _wait(refresh, _patience(backend, upstream, kind))


def _start(
    backend: Backend, upstream: Upstream, kind: Kind, max_age: float | None
) -> Refresh | None:
    now, catalog = time.monotonic(), upstream.catalogs.get(kind)
    if catalog and not catalog.is_stale and (max_age is None or now - catalog.fetched < max_age):
        return None
    if refresh := upstream.refreshing(kind):
        return refresh
    just_failed = upstream.error and now - upstream.failed_at < TRIAL_SECONDS
    return None if just_failed or not backend.breaker.admits(now) else upstream.refresh(kind)


def _patience(backend: Backend, upstream: Upstream, kind: Kind) -> float:
    if backend.primary.error and backend.primary.failed_at:
        return FAILING_WAIT_SECONDS
    known = upstream.catalogs.get(kind)
    return STALE_WAIT_SECONDS if known and not known.announced else FIRST_WAIT_SECONDS


async def _wait(refresh: Refresh, seconds: float) -> None:
    left = refresh.started + seconds - time.monotonic()
    if left > 0 and not refresh.task.done():
        await asyncio.wait([refresh.task], timeout=left)


async def _wait_for_any(asked: list[Upstream], kind: Kind) -> None:
    """With nothing to list yet, a longer wait delays nothing."""
    if running := [r for u in asked if not u.error and (r := u.refreshing(kind))]:
        left = max(refresh.started for refresh in running) + ONLY_WAIT_SECONDS - time.monotonic()
        tasks = [refresh.task for refresh in running]
        await asyncio.wait(tasks, timeout=max(left, 0), return_when=asyncio.FIRST_COMPLETED)


async def answer(hub: Hub, inbound: Inbound) -> Mapping[str, object]:
    kind, client = KINDS[inbound.method], inbound.client
    if wire.read(inbound.params, "cursor", str):
        raise RpcError(wire.INVALID_PARAMS, "Unknown cursor: the proxy gives each list whole")
    backends = backends_for(hub, inbound, kind)
    found = await current(backends, client, kind)
    if client.route is not None and backends and not found:
        error = backends[0].upstream(client).error
        raise failures.as_rpc_error(backends[0], error or failures.STILL_CONNECTING)
    items: Fields = {}
    for backend, catalog in found:
        viewer = (backend.grant, client.route is None, client.is_modern)
        if catalog.view[0] != viewer:
            shown = _items(backend, catalog, kind, client)
            catalog.view = viewer, {name: wire.raw(item) for name, item in shown}
        for name, item in catalog.view[1].items():
            items.setdefault(name, item)
    result = {kind.field: list(items.values())}
    # The catalogues are the cache, and only they hear of a change of config.
    return {**result, **revisions.UNCACHEABLE} if client.is_modern else result


def _items(
    backend: Backend, catalog: Catalog, kind: Kind, client: Client
) -> Iterator[tuple[str, Mapping[str, object]]]:
    renames = client.route is None and kind.key == "name"
    for shown, own in catalog.own_names.items() if renames else ((n, n) for n in catalog.items):
        item = catalog.items[own]
        if kind is listing.TOOLS:
            if backend.grant.refusal(catalog.tools[own]):
                continue
            if catalog.from_modern and not client.is_modern:
                item = revisions.legacy_tool(item)
        yield shown, {**item, "name": shown} if renames else item


async def owner(hub: Hub, inbound: Inbound, kind: Kind, name: str) -> Service | None:
    """The server to ask for a tool or a prompt. The prefix nearly always settles it."""
    client = inbound.client
    services = [hub.services[s] for s in hub.owners(client, name) if s in hub.services]
    if len(services) < 2:
        return services[0] if services else None
    backends = {service.backend(inbound.overrides): service for service in services}
    for ask_again in (False, True):
        if ask_again:
            await current(list(backends), client, kind, MISS_SECONDS)
        for backend, service in backends.items():
            catalog = backend.upstream(client).catalogs.get(kind)
            if catalog and name in catalog.own_names:
                return service
    return services[-1]
