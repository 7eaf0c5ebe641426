"""The webhook's routes."""

import asyncio
import threading

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect

from pillion_core import log
from pillion_core.memory import Allowance, Budget
from pillion_webhook.inject import admission
from pillion_webhook.inject.errors import MalformedError
from pillion_webhook.inject.settings import Settings
from pillion_webhook.serving import metrics

# The longest that the API server ever waits for a webhook.
BODY_SECONDS = 30


class _UnreadableError(Exception):
    """The request's body is too large or too slow. `status` is the HTTP status to answer with."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def build(settings: Settings, draining: threading.Event) -> FastAPI:
    app = FastAPI(openapi_url=None)
    budget = Budget()

    async def review(request: Request, judge: admission.Judge) -> Response:
        with metrics.DURATION.time():
            result, response = await _respond(request, judge, settings, budget)
        metrics.ADMISSIONS.labels(result).inc()
        # The API server would otherwise keep using its connection until this replica is gone.
        # After an error, the rest of the body may be unread.
        if draining.is_set() or response.status_code != 200:
            response.headers["Connection"] = "close"
        return response

    @app.post("/mutate")
    async def mutate(request: Request) -> Response:
        return await review(request, admission.mutate)

    @app.post("/validate")
    async def validate(request: Request) -> Response:
        return await review(request, admission.validate)

    @app.get("/healthz")
    async def health() -> Response:
        return PlainTextResponse("ok\n")

    @app.get("/metrics")
    async def measurements() -> Response:
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)

    return app


async def _respond(
    request: Request, judge: admission.Judge, settings: Settings, budget: Budget
) -> tuple[str, Response]:
    try:
        answer = admission.answer(await _body(request, budget), judge, settings)
    except (MalformedError, _UnreadableError) as error:
        log.warning("invalid request", reason=str(error))
        status = error.status if isinstance(error, _UnreadableError) else 400
        return "invalid", PlainTextResponse(f"{error}\n", status)
    except Exception as error:
        log.bug("admission failed", error)
        return "error", PlainTextResponse("internal error; see the webhook's log\n", 500)
    (log.debug if answer.result == "allowed" else log.info)(
        "admission",
        result=answer.result,
        namespace=answer.request.namespace[:63],
        pod=answer.request.pod_name,
        dryRun=bool(answer.request.dry_run),
        **({"reason": answer.reason} if answer.reason else {}),
    )
    return answer.result, Response(
        msgspec.json.encode(answer.review), media_type="application/json"
    )


async def _body(request: Request, budget: Budget) -> bytes:
    """Reads the body, waiting while other large ones fill the memory budget.

    The budget is released on return: judging never awaits, so only one body is judged at a time.
    """
    limit = admission.MAX_REVIEW_BYTES
    body, allowance = bytearray(), Allowance(budget)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise _UnreadableError(413, f"the body is larger than {limit >> 20} MiB")
                await allowance.cover(len(body), request)
    except (TimeoutError, ClientDisconnect):
        raise _UnreadableError(408, "the body did not arrive whole and in time") from None
    finally:
        allowance.release()
    return bytes(body)
