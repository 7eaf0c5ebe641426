"""The broker's process: its parts, its ports, and a shutdown that fails no waiting call."""

import asyncio
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cryptography import x509
from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from pillion_controller.broker import metrics
from pillion_controller.broker.approvals import routes
from pillion_controller.broker.approvals.desk import Desk
from pillion_controller.broker.approvals.notifier import Notifier
from pillion_controller.broker.approvals.store import Store
from pillion_controller.broker.approvals.upkeep import Upkeep
from pillion_controller.broker.identity import Identities
from pillion_controller.broker.queries.service import Queries
from pillion_controller.broker.serving import Api
from pillion_controller.broker.user import Trust
from pillion_controller.broker.users.absent import NoUsers
from pillion_controller.machinery import listening, process
from pillion_controller.machinery.events import Events
from pillion_core import __version__, log
from pillion_core.serving_certificate import ServingCertificate
from pillion_kube.client.api import Kube
from pillion_kube.client.kubeconfig import load
from pillion_kube.resources.kinds import Key

if TYPE_CHECKING:
    from pillion_controller.broker.users.service import Users

# Longer than a sidecar keeps an idle connection, so that no request meets one that is closing.
_KEEP_ALIVE_SECONDS = 120
_CERTIFICATE_POLL_SECONDS = 5
_FOR_STRANGERS: dict[str, Any] = {
    "timeout_keep_alive": _KEEP_ALIVE_SECONDS,
    # A caller's address limits its rate, so no header may stand in for it.
    "proxy_headers": False,
    "server_header": False,
    "ws": "none",
    # Anyone can connect, and only this parser limits the size of a request's headers.
    "http": "h11",
}


@dataclass(frozen=True)
class Settings:
    """The flags of `pillion broker`."""

    port: int
    metrics_port: int | None
    tls_cert: Path
    tls_key: Path
    namespaces: tuple[str, ...]
    drain_seconds: float
    max_open: int
    # In seconds.
    retention: float
    query_lease_seconds: float
    notify_url_file: Path | None
    notify_arguments: bool
    user_issuers: tuple[Trust, ...]
    login_url: str | None
    login_port: int
    key_secret: Key | None
    allow_loopback: bool


async def run(settings: Settings) -> None:
    process.configure()
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    kube = Kube(load(), "pillion-broker")
    try:
        await _serve(kube, settings, stop)
    finally:
        await kube.close()


async def _serve(kube: Kube, settings: Settings, stop: asyncio.Event) -> None:
    certificate = _certificate(settings)
    events = Events(kube, "pillion-broker")
    store = Store(kube, events, settings.namespaces)
    users = _users(kube, settings)
    queries = Queries(kube, settings.namespaces, settings.query_lease_seconds)
    work = [events.run, store.run, Upkeep(kube, store, settings.retention).run, *queries.work]
    if settings.notify_url_file:
        work.append(Notifier(store, settings.notify_url_file, settings.notify_arguments).run)
    identities = Identities(kube, settings.namespaces)
    api = Api(identities, lambda: store.is_ready() and users.is_ready(), stop)
    routes.add(api, Desk(kube, store, users.verify, settings.max_open))
    users.add_routes(api)
    queries.add_routes(api)

    secured = listening.Server(
        api.application,
        ssl_context_factory=lambda *_: certificate.listening_context,
        **_FOR_STRANGERS,
    )
    servers = {secured: listening.listen(settings.port)}
    if users.pages:
        pages = listening.Server(users.pages, **_FOR_STRANGERS)
        servers[pages] = listening.listen(settings.login_port, "--login-port")
    if settings.metrics_port:
        plain = listening.Server(_metrics_application())
        servers[plain] = listening.listen(settings.metrics_port, "--metrics-port")
    log.info("starting", version=__version__, port=servers[secured].getsockname()[1])
    async with asyncio.TaskGroup() as tasks:
        serving = [tasks.create_task(server.serve([each])) for server, each in servers.items()]
        working = [tasks.create_task(start()) for start in (*work, *users.work)]
        working.append(tasks.create_task(_keep_fresh(certificate)))
        await stop.wait()
        # Requests keep coming until every node has seen this replica leave the Service.
        await asyncio.sleep(settings.drain_seconds)
        store.release_waiters()
        queries.board.release_waiters()
        for server in servers:
            server.should_exit = True
        await asyncio.wait(serving)
        await users.close()
        for task in working:
            task.cancel()


def _users(kube: Kube, settings: Settings) -> "Users | NoUsers":
    if not settings.user_issuers:
        return NoUsers()
    from pillion_controller.broker.users.service import Users

    return Users(
        kube,
        settings.namespaces,
        settings.allow_loopback,
        settings.user_issuers,
        settings.login_url,
        settings.key_secret,
    )


def _certificate(settings: Settings) -> ServingCertificate:
    return ServingCertificate(
        settings.tls_cert,
        settings.tls_key,
        on_load=lambda pem: metrics.CERTIFICATE_EXPIRY.set(
            x509.load_pem_x509_certificate(pem).not_valid_after_utc.timestamp()
        ),
        on_reload=lambda result: metrics.CERTIFICATE_RELOADS.labels(result).inc(),
    )


async def _keep_fresh(certificate: ServingCertificate) -> None:
    """Handshakes can be rare, and the expiry metric should follow the files all the same."""
    while True:
        await asyncio.sleep(_CERTIFICATE_POLL_SECONDS)
        certificate.refresh()


def _metrics_application() -> FastAPI:
    application = FastAPI(openapi_url=None)

    @application.get("/metrics")
    async def measurements() -> Response:
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)

    return application
