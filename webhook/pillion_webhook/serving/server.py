"""Runs the webhook: TLS, the metrics port, and a shutdown that refuses no pod."""

import signal
import socket
import threading
import time
from types import FrameType

import prometheus_client
import uvicorn

from pillion_core import log
from pillion_core.errors import PillionError
from pillion_core.serving_certificate import ServingCertificate
from pillion_webhook.inject.settings import Settings
from pillion_webhook.serving import app, metrics

# The API server drops an idle connection after 90 s, and does not resend a request that meets one
# which is closing. So the webhook keeps connections open for longer than that.
KEEP_ALIVE_SECONDS = 120


class _Server(uvicorn.Server):
    """A uvicorn server that drains after SIGTERM and keeps the certificate fresh."""

    def __init__(
        self, settings: Settings, certificate: ServingCertificate, drain_seconds: float
    ) -> None:
        self._certificate = certificate
        self._drain_seconds = drain_seconds
        self._draining = threading.Event()
        self._exit_at = float("inf")
        super().__init__(
            uvicorn.Config(
                app.build(settings, self._draining),
                ssl_context_factory=lambda *_: certificate.listening_context,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=2,
                log_config=None,
                access_log=False,
                server_header=False,
                lifespan="off",
                ws="none",
            )
        )

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Requests keep coming until every node has seen this replica leave the Service.
        is_first_term = sig == signal.SIGTERM and not self._draining.is_set()
        self._exit_at = time.monotonic() + (self._drain_seconds if is_first_term else 0)
        self._draining.set()

    async def on_tick(self, counter: int) -> bool:
        # Handshakes can be rare, and the expiry metric should follow the files all the same.
        if counter % 50 == 0:
            self._certificate.refresh()
        return await super().on_tick(counter) or time.monotonic() >= self._exit_at


def serve(
    settings: Settings,
    certificate: ServingCertificate,
    *,
    host: str | None,
    port: int,
    metrics_port: int | None,
    drain_seconds: float,
) -> None:
    """Serves until a signal stops it. Without a `host` it listens on every address."""
    host = host or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
        if metrics_port:
            port = metrics_port
            prometheus_client.start_http_server(port, host, metrics.REGISTRY)
    except OSError as error:
        raise PillionError(f"cannot listen on port {port}: {error.strerror}") from None
    log.info("serving", port=listener.getsockname()[1], image=settings.image)
    _Server(settings, certificate, drain_seconds).run([listener])
