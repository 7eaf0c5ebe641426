"""One MCP server, through the official SDK's client.

That client needs care. It must be entered and left by one task, and a transport error cancels that
task, so each session has an owner task that does nothing else. It never opens a new session by
itself. Over HTTP+SSE it does not say when the stream ends, and a refused POST leaves its call
waiting for ever.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from pillion_core import __version__
from pillion_core.text import visible
from pillion_runtime.agent import watched

CONNECT_SECONDS = 10
LIST_SECONDS = 15
MAX_PAGES = 100

_T = TypeVar("_T")


class ServerError(Exception):
    """A request failed. The message holds no URL, header or HTTP body."""

    def __init__(self, message: str, *, code: int | None = None, unsent: bool = False) -> None:
        super().__init__(message)
        self.code = code
        # The server cannot have acted on the request.
        self.unsent = unsent


class _Session:
    """Lasts until it breaks, or until it is retired and its last request has ended."""

    def __init__(self, url: str, http: Callable[[], watched.Http]) -> None:
        self._opened: asyncio.Future[Client | ServerError] = asyncio.Future()
        self._ending = asyncio.Event()
        self._users = 0
        self.retired = False
        self.owner = asyncio.create_task(self._own(url, http))

    async def request(self, send: Callable[[Client], Awaitable[_T]]) -> _T:
        self._users += 1
        try:
            client = await asyncio.shield(self._opened)
            if isinstance(client, ServerError):
                raise client
            statuses = watched.collect_refusals()
            try:
                return await send(client)
            except Exception as error:
                if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                    self.retired = True
                raise _explain(error, statuses) from None
        finally:
            self._users -= 1
            if self.retired:
                self.retire()

    def retire(self) -> None:
        self.retired = True
        if not self._users:
            self._ending.set()
            if not self._opened.done():
                self.owner.cancel()

    def _break(self) -> None:
        self.retired = True
        self._ending.set()

    async def _own(self, url: str, http: Callable[[], watched.Http]) -> None:
        # An entry does not name its transport. The path is a good hint, but only a hint.
        sse_first = urlsplit(url).path.rstrip("/").endswith("/sse")
        errors = []
        try:
            for sse in (sse_first, not sse_first):
                statuses = watched.collect_refusals()
                try:
                    await self._hold(url, http(), sse=sse)
                except Exception as error:
                    errors.append(_explain(error, statuses))
                if self._opened.done() or not {400, 404, 405} & set(statuses):
                    break
        finally:
            self.retired = True
            if not self._opened.done():
                self._opened.set_result(errors[0] if errors else ServerError("it was closed"))

    async def _hold(self, url: str, http: watched.Http, *, sse: bool) -> None:
        async with contextlib.AsyncExitStack() as stack:
            deadline = await stack.enter_async_context(asyncio.timeout(CONNECT_SECONDS))
            if sse:
                transport = sse_client(
                    url,
                    httpx_client_factory=lambda headers=None, timeout=None, auth=None: http,
                    max_sse_event_size=watched.MAX_MESSAGE_BYTES,
                )
            else:
                transport = streamable_http_client(
                    url,
                    http_client=await stack.enter_async_context(http),
                    max_sse_event_size=watched.MAX_MESSAGE_BYTES,
                    keep_open_on_network_error=True,
                )
            client = Client(
                transport,
                mode="legacy" if sse else "auto",
                client_info=types.Implementation(name="pillion-agent", version=__version__),
                # A list depends on the task's overrides, and the model judges results.
                cache=None,
                validate_tool_results=False,
            )
            self._opened.set_result(await stack.enter_async_context(client))
            deadline.reschedule(None)
            if sse:
                http.on_failed_post, http.on_stream_end = self._break, self.retire
            await self._ending.wait()


class Connection:
    def __init__(
        self, url: str, headers: Mapping[str, str] | None = None, *, use_proxies: bool = True
    ) -> None:
        self._url = url
        # With no compression, the bytes that are counted are the bytes that are kept.
        self._headers = {name: value.encode() for name, value in (headers or {}).items()}
        self._headers["Accept-Encoding"] = b"identity"
        self._use_proxies = use_proxies
        self._current: _Session | None = None
        self._sessions: set[_Session] = set()

    async def server_name(self) -> str | None:
        async def read(client: Client) -> str | None:
            return client.server_info.name if client.server_info else None

        return await self._session().request(read)

    async def list_tools(self, meta: Any = None) -> list[types.Tool]:
        async def read_pages(client: Client) -> list[types.Tool]:
            tools: dict[str, types.Tool] = {}
            cursors: list[str | None] = [None]
            async with asyncio.timeout(LIST_SECONDS):
                while len(cursors) <= MAX_PAGES:
                    page = await client.list_tools(cursor=cursors[-1], meta=meta)
                    tools.update((tool.name, tool) for tool in page.tools)
                    if page.next_cursor in cursors:
                        return list(tools.values())
                    cursors.append(page.next_cursor)
            raise ServerError(f"its tool list has more than {MAX_PAGES} pages")

        was_open = self._current is not None and not self._current.retired
        session = self._session()
        try:
            return await session.request(read_pages)
        except ServerError:
            # Restarted servers refuse an old session in many ways, and listing is safe to repeat.
            session.retire()
            if not was_open:
                raise
        return await self._session().request(read_pages)

    async def call_tool(
        self, name: str, arguments: dict[str, Any], meta: Any = None
    ) -> types.CallToolResult:
        def call(client: Client) -> Awaitable[types.CallToolResult]:
            return client.call_tool(name, arguments, meta=meta)

        try:
            return await self._session().request(call)
        except ServerError as error:
            if not error.unsent:
                raise
        return await self._session().request(call)

    async def close(self) -> None:
        owners = [session.owner for session in self._sessions]
        for session in self._sessions:
            session.retire()
        if owners:
            for owner in (await asyncio.wait(owners, timeout=1))[1]:
                owner.cancel()

    def _session(self) -> _Session:
        if self._current is None or self._current.retired:
            session = self._current = _Session(self._url, self._http)
            self._sessions.add(session)
            session.owner.add_done_callback(lambda _: self._sessions.discard(session))
        return self._current

    def _http(self) -> watched.Http:
        return watched.Http(
            headers=[(name.encode(), value) for name, value in self._headers.items()],
            # The task's own time limit bounds a call.
            timeout=httpx2.Timeout(CONNECT_SECONDS, read=None, pool=None),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            trust_env=self._use_proxies,
        )


def _explain(error: BaseException, statuses: list[int]) -> ServerError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    cause = error.__cause__ if isinstance(error, MCPError) and error.__cause__ else error
    if isinstance(error, ServerError):
        return error
    if isinstance(error, SessionNotFoundError):
        return ServerError("the server lost the session", unsent=True)
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return ServerError("cannot connect to the server", unsent=True)
    if isinstance(cause, watched.TooLargeError | httpx2.SSEError):
        return ServerError(f"the reply is malformed, or over {watched.MAX_MESSAGE_BYTES >> 20} MiB")
    if isinstance(error, TimeoutError):
        return ServerError("the server did not answer in time")
    if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
        status = f" (HTTP {statuses[-1]})" if statuses else ""
        return ServerError(visible(error.message, limit=2000) + status, code=error.code)
    if statuses:
        return ServerError(f"the server answered HTTP {statuses[-1]}")
    if isinstance(error, ConnectionClosedError | httpx2.TransportError):
        return ServerError("the connection was lost, so the outcome is unknown")
    return ServerError(f"the server's reply is not valid MCP ({type(error).__name__})")
