"""`tools/call`: finds the tool, applies policy and limits, relays the call and accounts for it."""

import asyncio
import math
import time
from typing import TYPE_CHECKING

from pillion_core.client import listing
from pillion_core.client.connection import Request
from pillion_core.mcp import param_headers, protocol, revisions, wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import ServerError, StaleSchema
from pillion_core.text import visible
from pillion_runtime.proxy import call_log, failures, lists, resources, tracing
from pillion_runtime.proxy.catalog import Catalog, Tool
from pillion_runtime.proxy.client import Inbound
from pillion_runtime.proxy.failures import Refused
from pillion_runtime.proxy.hub import Hub
from pillion_runtime.proxy.overrides import OverrideRefused
from pillion_runtime.proxy.relay import Relay
from pillion_runtime.proxy.service import Service

if TYPE_CHECKING:
    from opentelemetry.trace import Span

# Below the limits of the whole proxy, so that a stuck server leaves room for the others.
MAX_CALLS_PER_SERVER = 256
MAX_BYTES_PER_SERVER = 24 << 20
_TRUE = wire.raw(True)
_RETRY_RESULTS = {"success": "success", "tool_error": "success", "timeout": "exhausted"}


class Rejected(RpcError):
    """The proxy's own refusal of a call, as opposed to a server's error."""


class UnknownTool(Rejected):
    def __init__(self, name: str, why: str = "") -> None:
        super().__init__(wire.INVALID_PARAMS, f"Unknown tool: {visible(name, limit=200)}{why}")


async def answer(hub: Hub, inbound: Inbound) -> Fields:
    name = inbound.text("name")
    try:
        await hub.admit(inbound)
        arguments = inbound.params.get("arguments", wire.NULL)
        if not wire.is_object(arguments) and arguments != wire.NULL:
            raise RpcError(wire.INVALID_PARAMS, "The arguments of a tool call must be an object")
        service = await lists.owner(hub, inbound, listing.TOOLS, name)
        if service is None:
            raise UnknownTool(name, _why_withheld(hub, inbound, name))
    except RpcError:
        call_log.add(None, name[:200], "refused", 0, 0)
        raise
    call = ToolCall(inbound, service, name, hub)
    result = await call.run()
    resources.remember_links(hub, call.backend, result)
    return result


def _why_withheld(hub: Hub, inbound: Inbound, name: str) -> str:
    grants = hub.plan.grants if hub.plan else {}
    for server in hub.owners(inbound.client, name):
        if server in grants and (reason := grants[server].server.withheld):
            return f" (server {server} is withheld: {reason})"
    return ""


class ToolCall(Relay):
    def __init__(self, inbound: Inbound, service: Service, name: str, hub: Hub) -> None:
        super().__init__(inbound, service.backend(inbound.overrides), hub.settings.retry)
        self._service = service
        self._name = name
        self._tool: Tool | None = None
        self._is_queued = False

    def on_retry(self) -> None:
        self._service.metrics.count_retry("transient_error")

    def is_unsafe_write(self) -> bool:
        return self._tool is not None and self._tool.is_unsafe_write

    async def run(self) -> Fields:
        service, started, outcome = self._service, time.perf_counter(), "cancelled"
        seconds = service.grant.server.tool_call_timeout
        span = tracing.start(self.inbound, service.name, self.trace_headers)
        service.calls += 1
        service.request_bytes += self.inbound.http.size
        self.backend.calls += 1
        try:
            if seconds is None:
                result = await self._call()
            else:
                async with asyncio.timeout(seconds):
                    result = await self._call()
            outcome = "tool_error" if result.get("isError") == _TRUE else "success"
            return result
        except TimeoutError:
            outcome = "timeout"
            return self._failure(self._timed_out())
        except ServerError as error:
            outcome = "refused" if isinstance(error, Refused) else "failed"
            return self._failure(error)
        except RpcError as error:
            is_own = isinstance(error, Rejected | OverrideRefused | wire.Malformed)
            outcome = "refused" if is_own else "protocol_error"
            raise
        finally:
            service.calls -= 1
            service.request_bytes -= self.inbound.http.size
            self.backend.calls -= 1
            self._account(outcome, time.perf_counter() - started, span)

    async def _call(self) -> Fields:
        service, limiter = self._service, self._service.limiter
        service.check_required(self.inbound.overrides)
        if service.calls > MAX_CALLS_PER_SERVER or service.request_bytes > MAX_BYTES_PER_SERVER:
            raise Refused(
                f"this pod may have {MAX_CALLS_PER_SERVER} calls to it in flight, "
                f"of {MAX_BYTES_PER_SERVER >> 20} MiB together"
            )
        tool = self._tool = self._at_hand() or await self.persist(self._find)
        if tool.mirrored and self.inbound.client.is_modern:
            self._check_param_headers(tool)
        self._is_queued = True
        await limiter.enter()
        self._is_queued = False
        try:
            if wait := limiter.count(time.monotonic()):
                raise Refused(
                    f"this pod may make {limiter.limits.calls_per_minute} calls a minute; "
                    f"try again in {math.ceil(wait)} s"
                )
            self.restart_budget()
            return await self.exchange({**self.inbound.params, "name": tool.name}, self._send)
        finally:
            limiter.leave()

    def _at_hand(self) -> Tool | None:
        """The usual case, which needs no word with the server."""
        grant = self._service.grant
        catalog = self.backend.upstream(self.inbound.client).catalogs.get(listing.TOOLS)
        if catalog is None or (grant.depends_on_definitions and catalog.is_stale):
            return None
        tool = self._look_up(catalog)
        return None if tool is None or grant.refusal(tool) else tool

    async def _find(self) -> Tool:
        upstream, grant = await self.upstream(), self._service.grant
        catalog = upstream.catalogs.get(listing.TOOLS)
        tool = self._look_up(catalog) if catalog else None
        if (
            catalog is None
            or (tool is None and time.monotonic() - catalog.fetched > lists.MISS_SECONDS)
            or (grant.depends_on_definitions and catalog.is_stale)
        ):
            tool = self._look_up(await upstream.fresh(listing.TOOLS))
        if tool is None and self.inbound.client.route and not grant.is_restricted:
            # A server may have tools that it does not list.
            tool = Tool(self._name, {}, from_modern=False)
        if tool is None or self._service.grant.refusal(tool):
            raise UnknownTool(self._name)
        return tool

    def _look_up(self, catalog: Catalog) -> Tool | None:
        own = self._name if self.inbound.client.route else catalog.own_names.get(self._name, "")
        return catalog.tools.get(own)

    async def _send(self, request: Request) -> Fields:
        try:
            return await self._send_checked(request)
        except StaleSchema:
            await (await self.upstream()).fresh(listing.TOOLS)
            self._tool = await self._find()
            return await self._send_checked(request)

    async def _send_checked(self, request: Request) -> Fields:
        # The config may have changed while the call was queued or backing off.
        tool = self._tool
        if tool is None or self._service.grant.refusal(tool):
            raise UnknownTool(self._name)
        if tool.mirrored:
            arguments = self.inbound.params.get("arguments")
            request.param_headers = param_headers.derive(tool.mirrored, arguments)
        return await self.send(request)

    def _check_param_headers(self, tool: Tool) -> None:
        for name, path in tool.mirrored.items():
            sent = self.inbound.http.headers.get(name.lower().encode())
            value = param_headers.argument(self.inbound.params.get("arguments"), path)
            if not param_headers.agrees(sent if sent is None else sent.decode("latin-1"), value):
                message = f"The header {name} does not match the argument {'.'.join(path)}"
                raise Rejected(protocol.HEADER_MISMATCH, message)

    def _timed_out(self) -> ServerError:
        limit = f"its toolCallTimeout of {self.backend.grant.server.tool_call_timeout or 0:g} s"
        if self._is_queued:
            return ServerError(f"{limit} ran out in the queue for maxConcurrentCalls")
        return ServerError(f"the call timed out at {limit}; the outcome is unknown")

    def _failure(self, error: ServerError) -> Fields:
        result = failures.as_result(self.backend, error, self.attempts)
        return revisions.result(result, self.inbound.method, self.inbound.client.version)

    def _account(self, outcome: str, seconds: float, span: "Span | None") -> None:
        service, tool = self._service, (self._tool.name if self._tool else self._name)[:200]
        if not self.backend.is_closed:
            service.metrics.count_call(outcome, seconds)
            if self.attempts > 1:
                usual = _RETRY_RESULTS.get(outcome, "permanent_error")
                service.metrics.count_retry("exhausted" if self.is_exhausted else usual)
        if span:
            tracing.end(span, tool, outcome, self.attempts)
        call_log.add(service.name, tool, outcome, self.attempts, seconds)
