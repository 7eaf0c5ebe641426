"""`/status` and `/agent`: what the proxy knows, without asking any server."""

import time
from typing import Any

import msgspec

from pillion_core.client import listing
from pillion_core.client.listing import Kind
from pillion_core.mcp import names
from pillion_runtime.proxy import failures
from pillion_runtime.proxy.catalog import Catalog
from pillion_runtime.proxy.config_file import ConfigFile
from pillion_runtime.proxy.hub import Hub
from pillion_runtime.proxy.service import Service

Page = dict[str, Any]


def report(hub: Hub, file: ConfigFile) -> Page:
    selection = hub.settings.selection
    age = None if file.loaded_at is None else round(time.monotonic() - file.loaded_at, 1)
    return {
        "config": {"revision": file.revision, "ageSeconds": age, "error": file.error},
        "selection": {"servers": selection.names, "agent": selection.agent},
        "problems": hub.plan.problems if hub.plan else [hub.why_no_plan],
        "servers": servers(hub),
        "resourceClashes": _clashes(hub),
    }


async def agent(hub: Hub) -> tuple[int, Page]:
    if hub.settings.selection.agent is None:
        return 404, {"error": "This pod has no pillion.dev/agent annotation"}
    if hub.plan is None:
        await hub.await_plan()
    if hub.plan is None or hub.plan.agent is None:
        return 503, {"error": hub.plan.problems[0] if hub.plan else hub.why_no_plan}
    return 200, {"name": hub.plan.agent.name, "prompt": hub.plan.agent.prompt}


def servers(hub: Hub) -> list[Page]:
    return [
        {
            "name": name,
            "source": grant.server.source or name,
            "state": "withheld",
            "reason": grant.server.withheld,
            "protocolVersion": None,
            "transport": None,
            "tools": [],
            "withheldTools": [],
            "limits": msgspec.to_builtins(grant.server.limits),
            **(_live(hub.services[name]) if name in hub.services else {}),
        }
        for name, grant in (hub.plan.grants if hub.plan else {}).items()
    ]


def _live(service: Service) -> Page:
    backend, grant = service.shared, service.grant
    link, error = backend.primary.last_link, backend.primary.error
    catalog = _newest(service, listing.TOOLS)
    page: Page = {
        "state": "unreachable" if error else "ready" if catalog else "connecting",
        "reason": error and failures.reason(backend, error),
        "protocolVersion": link and link.version,
        "transport": link and link.transport,
        "failingFast": backend.breaker.cause is not None,
        "calls": {"running": service.limiter.running, "queued": service.limiter.queued},
        "requiredOverrides": grant.server.overrides.require,
    }
    if catalog is None:
        return page
    shown = {own: name for name, own in catalog.own_names.items()}
    reasons = {
        own: grant.refusal(tool) or (None if own in shown else _taken(service, own))
        for own, tool in catalog.tools.items()
    }
    for own in sorted((grant.tools or set()) - reasons.keys()):
        reasons[own] = "the Agent names it, but the server does not list it"
    page["tools"] = [{"name": shown[own], "tool": own} for own, why in reasons.items() if not why]
    page["withheldTools"] = [{"tool": own, "reason": why} for own, why in reasons.items() if why]
    return page


def _taken(service: Service, own: str) -> str:
    name = names.prefixed(service.name, own, service.shared.max_name_length)
    return f"another tool has its name, {name}; it is still on the server's own route"


def _newest(service: Service, kind: Kind) -> Catalog | None:
    catalogs = filter(None, (upstream.catalogs.get(kind) for upstream in service.shared))
    return max(catalogs, key=lambda catalog: catalog.fetched, default=None)


def _clashes(hub: Hub) -> list[Page]:
    offers: dict[str, list[str]] = {}
    for service in hub.services.values():
        for kind in () if service.grant.is_restricted else (listing.RESOURCES, listing.TEMPLATES):
            catalog = _newest(service, kind)
            for uri in catalog.items if catalog else ():
                offers.setdefault(uri, []).append(service.name)
    return [
        {"uri": uri, "winner": first, "losers": rest}
        for uri, (first, *rest) in offers.items()
        if rest
    ]
