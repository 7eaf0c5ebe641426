"""The controller's process: its HTTP server, its election and its shutdown."""

import asyncio
import contextlib
import functools
import os
import signal
import socket
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from pillion_controller.leading import lead
from pillion_controller.machinery import listening, metrics, own_token, process
from pillion_controller.machinery.events import Events
from pillion_controller.machinery.leader import Election
from pillion_controller.oauth.login_api.router import router
from pillion_controller.probing.hooks import Context
from pillion_controller.render.identity import Platform
from pillion_core import __version__, log
from pillion_core.errors import PillionError
from pillion_core.runner import RunnerSettings
from pillion_kube.client.api import Kube
from pillion_kube.client.kubeconfig import in_cluster, load
from pillion_kube.resources.kinds import MCP_SERVER
from pillion_kube.resources.mcpserver import MCPServer

DEFAULT_PORT = 7413
# Name lookups run in threads, and one that hangs must not hold up the others.
_RESOLVER_THREADS = 128
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Settings:
    """The flags of `pillion controller`."""

    port: int | None = None
    namespaces: tuple[str, ...] = ()
    allow_loopback: bool = False
    leader_election: bool = True
    callback_url: str | None = None
    # As NAMESPACE/NAME:PORT.
    api_service: str | None = None
    runner: RunnerSettings | None = None
    broker_ca: Path | None = None
    verifies_users: bool = False


async def run(settings: Settings) -> None:
    process.configure()
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_RESOLVER_THREADS))
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    async with contextlib.AsyncExitStack() as stack:
        kube = Kube(load(), "pillion-controller")
        kube.on_write = lambda kind: metrics.WRITES.labels(kind.name).inc()
        stack.push_async_callback(kube.close)
        await _serve(kube, stack.enter_context(_listen(settings.port)), settings, stop)


async def _serve(
    kube: Kube, listener: socket.socket, settings: Settings, stop: asyncio.Event
) -> None:
    events, synced = Events(kube), asyncio.Event()

    def emit(server: MCPServer, reason: str, message: str, warning: bool = True) -> None:
        events.emit(MCP_SERVER, server.metadata, reason, message, warning)

    context = Context(
        kube,
        emit,
        # Only the leader probes. It learns of a login through the token Secret.
        reprobe=lambda server: None,
        allow_loopback=settings.allow_loopback,
        callback_url=settings.callback_url,
        namespaces=settings.namespaces,
        runner=settings.runner,
        broker_ca=settings.broker_ca,
        platform=Platform(
            has_broker=settings.broker_ca is not None,
            verifies_users=settings.verifies_users,
            api_audiences=own_token.api_audiences(),
        ),
    )
    port = listener.getsockname()[1]
    term = functools.partial(lead, context, events, _login_api(settings, port), synced)
    election = Election(kube, _own_namespace(), _identity())
    application = _application(context, lambda: synced.is_set() or election.is_standing_by)
    server = listening.Server(application)
    log.info("starting", version=__version__, port=port)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(server.serve([listener]))
        work = [
            tasks.create_task(events.run()),
            tasks.create_task(election.run(term) if settings.leader_election else term()),
        ]
        await stop.wait()
        server.should_exit = True
        for task in work:
            task.cancel()


def _application(context: Context, is_ready: Callable[[], bool]) -> FastAPI:
    application = FastAPI(openapi_url=None)
    application.include_router(router(context))

    @application.get("/healthz")
    async def health() -> Response:
        return Response("ok\n", media_type="text/plain")

    @application.get("/readyz")
    async def readiness() -> Response:
        text, code = ("ok", 200) if is_ready() else ("waiting for the API server", 503)
        return Response(f"{text}\n", code, media_type="text/plain")

    @application.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return application


def _listen(port: int | None) -> socket.socket:
    try:
        return listening.listen(DEFAULT_PORT if port is None else port)
    except PillionError:
        # Another controller on this machine has the port. The Lease lets only one work.
        if port is None and not in_cluster():
            return listening.listen(0)
        raise


def _login_api(settings: Settings, port: int) -> str:
    if settings.api_service is None:
        return f"http://127.0.0.1:{port}"
    namespace, _, service = settings.api_service.partition("/")
    return f"/api/v1/namespaces/{namespace}/services/{service}/proxy"


def _own_namespace() -> str:
    if name := os.environ.get("POD_NAMESPACE"):
        return name
    return _OWN_NAMESPACE.read_text().strip() if in_cluster() else "default"


def _identity() -> str:
    # A restarted container has its pod's name again, and resumes its own Lease without waiting.
    return os.environ.get("POD_NAME") or f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
