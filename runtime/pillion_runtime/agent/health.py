"""A worker's probes and metrics. They share its event loop, so a stuck worker fails them."""

import contextlib
from collections.abc import AsyncIterator, Callable

import prometheus_client
from aiohttp import web

from pillion_core.errors import PillionError


@contextlib.asynccontextmanager
async def serve(
    host: str | None, port: int, why_unready: Callable[[], str | None]
) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reason = why_unready()
        return web.Response(text=f"{reason or 'ok'}\n", status=503 if reason else 200)

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": prometheus_client.CONTENT_TYPE_LATEST}
        return web.Response(body=prometheus_client.generate_latest(), headers=headers)

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            raise PillionError(
                f"cannot serve probes on port {port}: {error}; "
                "set AGENT_HEALTH_PORT or AGENT_HEALTH_HOST"
            ) from None
        yield
    finally:
        await runner.cleanup()
