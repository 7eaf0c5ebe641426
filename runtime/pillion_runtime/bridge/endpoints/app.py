"""The bridge's application: checks who is calling, and routes by protocol era."""

import asyncio
import contextlib
import hmac
import re

from pillion_core import log
from pillion_core.mcp import protocol, wire
from pillion_core.mcp.wire import Fields, Message, RpcError
from pillion_core.memory import Budget
from pillion_runtime.bridge.endpoints import modern
from pillion_runtime.bridge.endpoints.legacy import SESSION_HEADER, LegacyEndpoint
from pillion_runtime.bridge.endpoints.session import Sessions
from pillion_runtime.bridge.link import LISTEN
from pillion_runtime.bridge.pool import Pool
from pillion_runtime.bridge.settings import KEY_VARIABLE, Settings
from pillion_runtime.proxy.http import heap
from pillion_runtime.proxy.http.exchange import JSON, Gone, Http, HttpError

MAX_BYTES_IN_FLIGHT = 64 << 20

_LOOPBACK = re.compile(rb"(?:https?://)?(?:127(?:\.\d+){3}|localhost|\[::1\])(?::\d+)?", re.I)
_DRAIN_POLL_SECONDS = 0.02


class App:
    """Owns the endpoints, and the count of the requests that a shutdown waits for."""

    def __init__(self, settings: Settings, pool: Pool) -> None:
        self.sessions = Sessions(settings, pool)
        self._pool = pool
        self._legacy = LegacyEndpoint(self.sessions)
        self._key = settings.key and settings.key.encode()
        self._is_on_port = settings.address.path is None
        self.budget = Budget()
        self._answering: set[Http] = set()
        self._bytes_in_flight = 0
        self._is_draining = False

    async def drain(self, seconds: float) -> None:
        """Refuses new requests, and gives those in flight that long to finish."""
        self._is_draining = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while any(not http.gone().done() for http in self._answering):
                    await asyncio.sleep(_DRAIN_POLL_SECONDS)

    async def __call__(self, http: Http) -> None:
        try:
            await self._route(http, http.method, http.path.rstrip("/"))
        except RpcError as error:
            await _refuse(http, error)
        except Gone:
            pass
        except Exception as error:
            log.bug("a request failed", error)
            await _refuse(http, HttpError(500, "The bridge failed; its log says where"))
        finally:
            self._answering.discard(http)
            http.allowance.release()
            heap.let_go(http.size)

    async def _route(self, http: Http, verb: str, path: str) -> None:
        if path == "/healthz":
            state = b"stopping" if self._is_draining else b"starting"
            is_up = self._pool.is_ready and not self._is_draining
            text = b"ok\n" if is_up else state + b"\n"
            await http.respond(200 if is_up else 503, text, content_type=b"text/plain")
            return
        self._check_caller(http)
        if path != "/mcp":
            raise HttpError(404, "No such path; MCP is at /mcp")
        if verb == "POST":
            await self._post(http)
        elif verb == "GET" and SESSION_HEADER in http.headers:
            await self._legacy.get(http)
        elif verb == "DELETE" and SESSION_HEADER in http.headers:
            await self._legacy.delete(http)
        else:
            allow = ((b"allow", b"POST"),)
            raise HttpError(405, "This path takes POST, and GET or DELETE in a session", allow)

    def _check_caller(self, http: Http) -> None:
        """A web page can reach loopback, also under a host name of its own."""
        origin = http.headers.get(b"origin")
        if origin is not None and not _LOOPBACK.fullmatch(origin):
            raise HttpError(403, "The Origin is not allowed: only loopback is")
        if self._key:
            scheme, _, key = http.headers.get(b"authorization", b"").partition(b" ")
            if not hmac.compare_digest(key.strip(), self._key) or scheme.lower() != b"bearer":
                raise HttpError(
                    401,
                    f"Send the bridge's {KEY_VARIABLE} as a bearer token",
                    ((b"www-authenticate", b"Bearer"),),
                )
        elif self._is_on_port and not _LOOPBACK.fullmatch(http.headers.get(b"host", b"")):
            raise HttpError(421, "The Host is not allowed: use 127.0.0.1 or localhost")

    async def _post(self, http: Http) -> None:
        if not http.headers.get(b"content-type", JSON).lower().startswith(JSON):
            raise HttpError(415, "The Content-Type must be application/json")
        body = wire.parse_from_agent(await http.body())
        single = body if isinstance(body, Message) else None
        # A call in flight may still need the client's answers and notifications.
        if single is None or (single.method and single.id):
            self._check_room(http)
        self._bytes_in_flight += http.size
        try:
            if not self._pool.is_ready:
                await asyncio.shield(self._pool.first_start)
            if single is None or single.method != LISTEN:
                self._answering.add(http)
            if single and _is_modern(http, single):
                await modern.post(http, single, self._pool)
            else:
                await self._legacy.post(http, body)
        except RpcError as error:
            await _refuse(http, error, single)
        finally:
            self._bytes_in_flight -= http.size

    def _check_room(self, http: Http) -> None:
        if self._is_draining:
            raise HttpError(503, "The bridge is shutting down")
        if self._bytes_in_flight + http.size > MAX_BYTES_IN_FLIGHT:
            limit = MAX_BYTES_IN_FLIGHT >> 20
            raise HttpError(429, f"The requests in flight would pass {limit} MiB")


async def _refuse(http: Http, error: RpcError, request: Message | None = None) -> None:
    if not http.started:
        headers = error.headers if isinstance(error, HttpError) else ()
        response = wire.response(request.id if request else wire.ABSENT, error)
        await http.respond(error.status, wire.one_line(response), headers)


def _is_modern(http: Http, message: Message) -> bool:
    """The version header tells. Without it, so does the body, to get its own era's refusal."""
    version = http.header(modern.VERSION_HEADER)
    if version is not None and version not in protocol.LEGACY:
        is_handshake = message.method == "initialize" and "_meta" not in (message.params or {})
        return not is_handshake and SESSION_HEADER not in http.headers
    if SESSION_HEADER in http.headers or message.method == "initialize":
        return False
    return protocol.VERSION_KEY in (wire.read(message.params or {}, "_meta", Fields) or {})
