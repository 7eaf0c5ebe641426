"""The loopback port's application: checks where a request is from, and routes it."""

import json
import re

from msgspec import Raw

from pillion_core import log
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Message, RpcError
from pillion_core.text import visible
from pillion_runtime.proxy.caller import OWN_HEADERS, meta_of
from pillion_runtime.proxy.calls import unrouted
from pillion_runtime.proxy.endpoints import plain, status
from pillion_runtime.proxy.endpoints.legacy import SESSION_HEADER, LegacyEndpoint
from pillion_runtime.proxy.endpoints.modern import VERSION_HEADER, ModernEndpoint, status_of
from pillion_runtime.proxy.http.exchange import (
    JSON,
    MAX_HEADER_BYTES,
    Gone,
    Http,
    HttpError,
)
from pillion_runtime.proxy.servers.config_file import ConfigFile
from pillion_runtime.proxy.servers.registry import ServerRegistry
from pillion_runtime.proxy.servers.server import Server

_LOOPBACK = rb"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?"
_HOST = re.compile(_LOOPBACK, re.IGNORECASE)
_ORIGIN = re.compile(rb"https?://" + _LOOPBACK, re.IGNORECASE)
_ROUTE = re.compile(r"(?:/servers/([^/]+))?/(?:mcp|sse)(?:/+(tools/list|tools/call))?/?")
_MODELS = "/models/"
_SINGLE = (b"host", b"origin", b"mcp-", *OWN_HEADERS)


class App:
    """Owns the endpoints of the loopback port."""

    def __init__(self, registry: ServerRegistry, config_file: ConfigFile) -> None:
        self._registry = registry
        self._config_file = config_file
        self._running = registry.sidecar.running
        self._legacy = LegacyEndpoint(registry)
        self._modern = ModernEndpoint(registry)

    @property
    def session_count(self) -> int:
        return len(self._legacy.callers) + len(self._modern.subscriptions)

    def servers(self) -> list[Server]:
        return list(self._registry.servers.values())

    async def drain(self) -> None:
        """Refuses new requests, lets those in flight finish, then ends the streams."""
        await self._running.drain()
        self.end_sessions()

    def end_sessions(self) -> None:
        self._legacy.callers.end_all()
        for subscription in self._modern.subscriptions:
            subscription.end()

    async def __call__(self, http: Http) -> None:
        try:
            _check_source(http)
            await self.route(http)
        except RpcError as error:
            await _refuse(http, error)
        except Gone:
            pass
        except Exception as error:
            log.bug("a request failed", error)
            await _refuse(http, HttpError(500, "The proxy failed; its log says where"))
        finally:
            http.allowance.release()

    async def route(self, http: Http) -> None:
        verb, match = http.method, _ROUTE.fullmatch(http.path)
        if match is None:
            await self._serve_page(http, http.path.rstrip("/"))
            return
        route, plain_method = match.groups()
        if route is not None and not self._registry.has_route(route):
            raise HttpError(404, f"This pod has no server named {visible(route, limit=80)}")
        if plain_method:
            allow(verb, ("POST", "GET") if plain_method == "tools/list" else ("POST",))
            await plain.post(self._registry, http, route, plain_method)
        elif verb == "POST":
            await self._post(http, route)
        else:
            allow(verb, ("POST",) if _has_modern_header(http) else ("GET", "POST", "DELETE"))
            await (self._legacy.get if verb == "GET" else self._legacy.delete)(http, route)

    async def _post(self, http: Http, route: str | None) -> None:
        if not http.headers.get(b"content-type", JSON).lower().startswith(JSON):
            raise HttpError(415, "The Content-Type must be application/json")
        body = wire.parse_from_agent(await http.body())
        try:
            if not _is_modern(http, body):
                await self._legacy.post(http, route, body)
            elif isinstance(body, Message):
                await self._modern.post(http, route, body)
            else:
                raise wire.Malformed(f"Protocol version {protocol.MODERN} has no batches")
        except RpcError as error:
            messages = body if isinstance(body, list) else [body]
            unrouted.turned_away(self._registry, http, route, messages, error)
            await _refuse(http, error, body.id if isinstance(body, Message) else wire.ABSENT)

    async def _serve_model(self, http: Http, path: str) -> None:
        from pillion_runtime.proxy.models import relay

        registry = self._registry
        if registry.plan is None:
            await registry.await_plan()
        models = registry.plan.models if registry.plan else None
        await relay.serve(http, path, models, registry.sidecar.network, self._running)

    async def _serve_page(self, http: Http, path: str) -> None:
        if path.startswith(_MODELS):
            await self._serve_model(http, path.removeprefix(_MODELS))
            return
        if path not in ("/status", "/agent"):
            raise HttpError(404, "No such path; MCP is at /mcp and /servers/NAME/mcp")
        allow(http.method, ("GET",))
        if path == "/status":
            code, page = 200, status.report(self._registry, self._config_file)
        else:
            code, page = await status.agent(self._registry, http.root_path)
        await http.respond(code, json.dumps(page, indent=2).encode() + b"\n")


async def _refuse(http: Http, error: RpcError, identifier: Raw = wire.ABSENT) -> None:
    if not http.started:
        headers = error.headers if isinstance(error, HttpError) else ()
        await http.respond(
            status_of(error), wire.one_line(wire.response(identifier, error)), headers
        )


def allow(verb: str, allowed: tuple[str, ...]) -> None:
    if verb not in allowed:
        listed = ", ".join(allowed)
        raise HttpError(405, f"This path takes {listed}", ((b"allow", listed.encode()),))


def _check_source(http: Http) -> None:
    """Keeps web pages out, which reach loopback from a browser that the agent drives."""
    if sum(map(len, http.headers.values())) > MAX_HEADER_BYTES:
        raise HttpError(400, f"The headers are larger than {MAX_HEADER_BYTES >> 10} KiB")
    if http.repeated and any(name.startswith(_SINGLE) for name in http.repeated):
        raise wire.Malformed("A routing header appears twice", protocol.HEADER_MISMATCH)
    origin = http.headers.get(b"origin")
    if origin is not None and not _ORIGIN.fullmatch(origin):
        raise HttpError(403, "The Origin is not allowed: only loopback is")
    if not _HOST.fullmatch(http.headers.get(b"host", b"")):
        raise HttpError(421, "The Host is not allowed: use 127.0.0.1 or localhost")


def _has_modern_header(http: Http) -> bool:
    version = http.header(VERSION_HEADER)
    return version is not None and version not in protocol.LEGACY


def _is_modern(http: Http, body: Message | list[Message]) -> bool:
    """The version header tells, but for two mistakes that deserve their own era's answer."""
    if isinstance(body, list):
        return _has_modern_header(http)
    if _has_modern_header(http):
        return body.method != "initialize" or "_meta" in (body.params or {})
    if SESSION_HEADER in http.headers or http.query:
        return False
    return body.method != "initialize" and protocol.VERSION_KEY in meta_of(body)
