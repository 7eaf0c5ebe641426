"""`pillion auth login`: opens the browser, relays its callback from loopback, and waits."""

import contextlib
import socketserver
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator, Sequence
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import click

from pillion_cli.auth.login_api import LoginApi, Unreachable
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.login import page, routes, urls
from pillion_kube.resources.parts import duration

POLL_SECONDS = 0.5
# How long a callback waits for a controller that is restarting.
RELAY_SECONDS = 90
# How long the server gets to accept tokens that have been stored.
ACCEPT_SECONDS = 60


def timeout_seconds(text: str) -> float:
    text = text.strip().lower()
    with contextlib.suppress(ValueError):
        if (seconds := duration.seconds(f"{text}s" if text.isdigit() else text)) > 0:
            return seconds
    raise click.BadParameter("must be a duration such as 90s or 5m", param_hint="--timeout")


def run(
    api: LoginApi,
    force: bool,
    scopes: Sequence[str],
    port: int | None,
    timeout: float,
    offer: Callable[[str], None],
) -> str | None:
    """Carries out a login, and returns the access token's expiry time if it has one.

    `offer` gets the URL that the person must open.
    """
    with _listening(api, port) as relay:
        started = api.start(force, scopes, routes.loopback_callback(relay.server_address[1]))
        url = started["authorization_url"]
        # Only HTTP URLs are opened, since a browser would hand any other to another program.
        if not urls.is_plain(url.partition("?")[0]):
            raise PillionError(f"{api.label}: the provider's authorization URL is not valid")
        relay.state = _state(url)
        offer(url)
        return _wait(api, started["auth_id"], timeout)


def offer_at_terminal(label: str, open_browser: bool, url: str) -> None:
    click.echo(f"To log {label} in, open:\n\n{visible(url)}\n")
    if open_browser:
        # It is opened on a thread, because a text browser blocks until it is closed.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _wait(api: LoginApi, auth_id: str, timeout: float) -> str | None:
    deadline, why = time.monotonic() + timeout, ""
    while time.monotonic() < deadline:
        try:
            status = api.status(auth_id)
        except Unreachable as error:
            why = str(error)
        else:
            why = visible(status["message"], limit=1000)
            if status["state"] == "authorized":
                return str(status["expires_at"] or "") or None
            if status["state"] != "pending":
                raise PillionError(f"the login to {api.label} failed: {why}")
            if status.get("tokens_stored"):
                why += f". The controller says: {visible(str(status['controller_message']))}"
                deadline = min(deadline, time.monotonic() + ACCEPT_SECONDS)
        time.sleep(POLL_SECONDS)
    raise PillionError(f"the login to {api.label} timed out: {why}")


def _state(url: str) -> list[str] | None:
    return parse_qs(url.partition("?")[2]).get("state")


class _Relay(socketserver.ThreadingTCPServer):
    """The loopback server that passes the browser's callback on to the controller."""

    allow_reuse_address = True
    daemon_threads = True
    api: LoginApi
    state: list[str] | None = None
    # Held while a page is being sent, so that the command does not exit before it arrives.
    busy = threading.Lock()

    def handle_error(self, request: object, client_address: object) -> None:
        """Prints nothing, since a browser that hangs up is no fault."""

    def page_for(self, target: str) -> tuple[int, bytes]:
        parts = urlsplit(target)
        if parts.path != routes.CALLBACK or not self.state or _state(target) != self.state:
            return 404, page.render("Not this login", "Open the URL that the terminal shows.")
        deadline = time.monotonic() + RELAY_SECONDS
        while True:
            try:
                return self.api.callback(parts.query)
            except Unreachable as error:
                if time.monotonic() > deadline:
                    return 502, page.render("Login not finished", str(error), "Reload to retry.")
            time.sleep(POLL_SECONDS)


class _Handler(BaseHTTPRequestHandler):
    """Answers one request of the browser's with the relay's page."""

    server: _Relay
    timeout = 10

    def do_GET(self) -> None:
        with self.server.busy:
            status, body = self.server.page_for(self.path)
            self.send_response(status)
            for name, value in {**page.HEADERS, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Logs nothing, since the request line holds the authorization code."""


@contextlib.contextmanager
def _listening(api: LoginApi, port: int | None) -> Iterator[_Relay]:
    with _bind(port) as relay:
        relay.api = api
        threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
            if relay.busy.acquire(timeout=2):
                relay.busy.release()


def _bind(port: int | None) -> _Relay:
    try:
        return _Relay(("127.0.0.1", routes.CALLBACK_PORT if port is None else port), _Handler)
    except OSError as error:
        if port is not None:
            raise PillionError(f"cannot listen on 127.0.0.1:{port}: {error.strerror}") from None
    click.echo(f"Port {routes.CALLBACK_PORT} is in use, so the callback takes another.", err=True)
    return _bind(0)
