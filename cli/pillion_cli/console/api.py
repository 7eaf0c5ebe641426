"""The routes under `api/`, which turn a Source's answers and errors into JSON."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec
from aiohttp import web

from pillion_cli.console import sidecars, views, wire
from pillion_cli.console.shared_views import sentence
from pillion_cli.console.source import Invalid, NotFound, Source
from pillion_cli.console.workers import Busy, Workers
from pillion_core.broker_api import MAX_REASON_LENGTH
from pillion_core.errors import PillionError
from pillion_kube.client.api import KubeError

MAX_BODY_BYTES = 4 << 20
MAX_STREAMS = 32
MAX_REQUESTS = 32
MAX_TRIALS = 4
LOOK_SECONDS = 0.25
HEARTBEAT_SECONDS = 10.0

_Body = TypeVar("_Body")
_KINDS = {
    400: "invalid",
    401: "token",
    403: "forbidden",
    404: "missing",
    405: "invalid",
    413: "limit",
    428: "confirm",
    429: "limit",
}
_STATUSES = {Invalid: 400, NotFound: 404, sidecars.Unconfirmed: 428, Busy: 429}


def failure(status: int, message: str) -> web.Response:
    return _json({"error": message, "kind": _KINDS.get(status, "failed")}, status)


def refusal(error: PillionError) -> web.Response:
    status = _STATUSES.get(type(error), 409)
    if isinstance(error, KubeError) and error.status in (403, 404):
        status = error.status
    return failure(status, sentence(str(error)))


class Api:
    """The handlers for one Source."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._workers = Workers(MAX_REQUESTS, "requests")
        # Held calls have workers of their own, so that the decision on one always finds a worker.
        self._trials = Workers(MAX_TRIALS, "tried calls")
        self._streams = 0

    def routes(self, prefix: str) -> list[web.RouteDef]:
        source, named = self._source, "{namespace}/{name}"

        def reading(path: str, read: Callable[[str, str], object]) -> web.RouteDef:
            async def handle(request: web.Request) -> web.Response:
                return await self._answer(lambda: read(*_names(request)))

            return web.get(f"{prefix}/{path}", handle)

        return [
            web.get(f"{prefix}/live", self._live, allow_head=False),
            web.get(f"{prefix}/overview", self._overview),
            web.get(f"{prefix}/calls", self._calls),
            reading(f"servers/{named}", source.server),
            reading(f"servers/{named}/changes", source.changes),
            reading(f"servers/{named}/login", source.login),
            reading(f"pods/{named}", self._pod),
            reading(f"approvals/{named}", source.held_call),
            reading(f"queries/{named}", source.query),
            web.post(f"{prefix}/check", self._check),
            web.post(f"{prefix}/approvals/{named}", self._decide),
            web.post(f"{prefix}/servers/{named}/changes", self._accept),
            web.post(f"{prefix}/servers/{named}/login", self._log_in),
            web.post(f"{prefix}/pods/{named}/call", self._try),
        ]

    async def _answer(self, work: Callable[[], object]) -> web.Response:
        answer = await self._workers.run(work)
        return _json({} if answer is None else answer)

    async def _overview(self, request: web.Request) -> web.Response:
        return await self._answer(self._source.overview)

    async def _live(self, request: web.Request) -> web.StreamResponse:
        if self._streams >= MAX_STREAMS:
            raise Busy(f"the console is open in {MAX_STREAMS} tabs already; close one")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        self._streams += 1
        try:
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                await self._follow(response)
        finally:
            self._streams -= 1
        return response

    async def _follow(self, response: web.StreamResponse) -> None:
        """Sends whole sections, so a slow page skips states and nothing queues up for it."""
        sent, sent_at = None, 0.0
        while True:
            now = await asyncio.to_thread(self._source.overview)
            sections = wire.changed(sent, now)
            if sections or time.monotonic() - sent_at > HEARTBEAT_SECONDS:
                await response.write(b"data: " + wire.encode(sections) + b"\n\n")
                sent_at = time.monotonic()
            sent = now
            await asyncio.sleep(LOOK_SECONDS)

    async def _calls(self, request: web.Request) -> web.Response:
        namespace, pod = (request.query.get(name) or None for name in ("namespace", "pod"))
        if pod and not namespace:
            raise Invalid("a pod needs its namespace")
        return await self._answer(lambda: self._source.calls(namespace, pod))

    def _pod(self, namespace: str, name: str) -> views.PodDetail:
        with self._source.sidecar(namespace, name) as sidecar:
            return sidecars.pod_detail(sidecar, self._source.known_tools(namespace))

    async def _check(self, request: web.Request) -> web.Response:
        await _body(request, dict)
        return await self._answer(self._source.check)

    async def _decide(self, request: web.Request) -> web.Response:
        decision = await _body(request, views.Decision)
        if len(decision.reason) > MAX_REASON_LENGTH:
            raise Invalid(f"the reason is longer than {MAX_REASON_LENGTH} characters")
        return await self._answer(lambda: self._source.decide(*_names(request), decision))

    async def _accept(self, request: web.Request) -> web.Response:
        shown = await _body(request, views.Acceptance)
        return await self._answer(lambda: self._source.accept(*_names(request), shown))

    async def _log_in(self, request: web.Request) -> web.Response:
        await _body(request, dict)
        return await self._answer(lambda: self._source.log_in(*_names(request)))

    async def _try(self, request: web.Request) -> web.Response:
        trial = await _body(request, views.Trial)

        def call() -> views.Result:
            with self._source.sidecar(*_names(request)) as sidecar:
                return sidecars.attempt(sidecar, trial)

        return _json(await self._trials.run(call))


def _names(request: web.Request) -> tuple[str, str]:
    return request.match_info["namespace"], request.match_info["name"]


async def _body(request: web.Request, shape: type[_Body]) -> _Body:
    # No form can send this type, and another site's script would need a preflight to.
    if request.content_type != "application/json":
        raise Invalid("the body must be application/json")
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"the body is not as expected: {error}") from None


def _json(view: object, status: int = 200) -> web.Response:
    return web.Response(status=status, body=wire.encode(view), content_type="application/json")
