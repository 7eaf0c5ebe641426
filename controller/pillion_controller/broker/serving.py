"""The broker's HTTP: health, and for every other route the caller, the body and the refusals."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from starlette.requests import ClientDisconnect

from pillion_controller.broker import metrics
from pillion_controller.broker.identity import Identities, Pod
from pillion_controller.broker.rates import Rates
from pillion_controller.broker.refusal import Refused
from pillion_core import broker_api, log
from pillion_core.text import visible
from pillion_kube.client.api import KubeError

# Enough for the largest arguments, however they are escaped within the body.
MAX_BODY_BYTES = 8 * broker_api.MAX_ARGUMENT_BYTES
BODY_SECONDS = 10

Handler = Callable[[Pod, Request], Awaitable[msgspec.Struct]]
_Body = TypeVar("_Body", bound=msgspec.Struct)


class Api:
    """The application. A route that is added to it serves only pods that have proved themselves."""

    def __init__(
        self, identities: Identities, is_ready: Callable[[], bool], draining: asyncio.Event
    ) -> None:
        self._identities, self._draining = identities, draining
        self.application = FastAPI(openapi_url=None, redirect_slashes=False)

        @self.application.get("/healthz")
        async def health() -> Response:
            return PlainTextResponse("ok\n")

        @self.application.get("/readyz")
        async def readiness() -> Response:
            if is_ready():
                return PlainTextResponse("ok\n")
            return PlainTextResponse("waiting for the API server\n", 503)

    def add(self, method: str, path: str, handler: Handler, rates: Rates | None = None) -> None:
        """`rates` takes the place of the rate that the other routes share."""

        async def respond(request: Request) -> Response:
            answer = await self._answer(handler, rates, request)
            code = answer.code if isinstance(answer, broker_api.Refusal) else "ok"
            metrics.REQUESTS.labels(code).inc()
            # The sidecar's next request then goes to a replica that stays.
            headers = {"Connection": "close"} if self._draining.is_set() else {}
            status = broker_api.STATUS.get(code, 200)
            return Response(msgspec.json.encode(answer), status, headers, "application/json")

        self.application.add_api_route(path, respond, methods=[method])

    async def _answer(
        self, handler: Handler, rates: Rates | None, request: Request
    ) -> msgspec.Struct:
        address = caller = request.client.host if request.client else ""
        try:
            pod = await self._identities.admit(
                request.headers.get("Authorization", ""), address, rates
            )
            caller = f"{pod.namespace}/{pod.name}"
            return await handler(pod, request)
        except Refused as error:
            # Whoever is over a rate, or has no token, must not be able to fill the log.
            is_noise = error.refusal.code in ("rate-limited", "unauthenticated")
            (log.debug if is_noise else log.info)("refused", caller=caller, reason=str(error))
            return error.refusal
        except KubeError as error:
            log.warning("the API server failed a request", caller=caller, error=str(error))
            cause = f"answered it with {error.status}" if error.status else "does not answer it"
            return broker_api.Refusal("unavailable", f"see the broker's log: Kubernetes {cause}")
        except Exception as error:
            log.bug("a request failed", error, caller=caller)
            return broker_api.Refusal("unavailable", "internal error; see the broker's log")


async def read(request: Request, kind: type[_Body]) -> _Body:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise Refused("too-large", f"the body is over {MAX_BODY_BYTES >> 10} KiB")
        return msgspec.json.decode(body, type=kind)
    except (TimeoutError, ClientDisconnect):
        raise Refused("invalid", f"the body did not arrive in {BODY_SECONDS} s") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refused("invalid", visible(f"the body is not valid: {error}", limit=300)) from None
