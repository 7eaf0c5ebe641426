"""A client of the controller's login API, whose address is in the MCPServer's status."""

import contextlib
import re
import secrets
import ssl
import time
from collections.abc import Sequence
from typing import Any

import aiohttp
import httpx2

from pillion_cli.cluster.access import Cluster
from pillion_core.client.http import tls
from pillion_core.client.http.addresses import is_loopback
from pillion_core.errors import PillionError
from pillion_core.server_list import is_http_url
from pillion_core.text import visible
from pillion_kube.client.api import KubeError
from pillion_kube.login import proof, routes
from pillion_kube.login.modes import why_no_shared_login
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json
from pillion_kube.resources.mcpserver import MCPServer

STATUS_SECONDS = 20
REQUEST_SECONDS = 120

# A field of each route's answer, to tell it from another service's.
_MARKS = {"start": "authorization_url", "status": "state", "logout": "noop"}
# The user's credentials are sent to this path, so a status may name only a Service's proxy.
_SERVICE_PROXY = re.compile(r"/api/v1/namespaces/[a-z0-9-]+/services/[a-z0-9:-]+/proxy")
_LOOPBACK = re.compile(r"http://127\.0\.0\.1:\d{1,5}")


class Unreachable(PillionError):
    """The API did not answer. A later attempt may succeed."""


class LoginApi:
    """Starts, follows and ends one MCPServer's login."""

    def __init__(self, cluster: Cluster, name: str, url: str | None) -> None:
        self._cluster, self._name = cluster, name
        self.label = f"MCPServer {cluster.namespace}/{name}"
        if url and not is_http_url(url):
            raise PillionError("--api-url must be a full http:// or https:// URL")
        self._url = url and url.rstrip("/")
        self._server = self._get()

    @property
    def has_authorization(self) -> bool:
        return bool(self._server["spec"].get("authorization"))

    def start(self, force: bool, scopes: Sequence[str], redirect_uri: str) -> Json:
        if not self.has_authorization:
            self._require_shared_login()
            raise PillionError(
                f"{self.label}: set spec.authorization.tokenSecretRef.name to the Secret that is "
                "to hold the tokens"
            )
        body = {"force": force, "scopes": list(scopes), "redirect_uri": redirect_uri}
        return self._act("login", "start", body)

    def logout(self, keep_client: bool, delete_secret: bool) -> Json:
        if not self.has_authorization:
            self._require_shared_login()
            return {"noop": True}
        body = {"keep_client": keep_client, "delete_secret": delete_secret}
        return self._act("logout", "logout", body)

    def status(self, auth_id: str) -> Json:
        query = {"namespace": self._cluster.namespace, "auth_id": auth_id}
        path = routes.action(self._name, "status")
        return self._read("status", self._send("GET", path, params=query, timeout=10))

    def callback(self, query: str) -> tuple[int, bytes]:
        """Relays the provider's answer, and returns the page for the browser."""
        response = self._send("GET", f"{routes.CALLBACK}?{query}")
        if response.status_code not in (200, 400):
            raise Unreachable(self._problem(response))
        return response.status_code, response.content

    def _require_shared_login(self) -> None:
        if reason := why_no_shared_login(MCPServer.parse(self._server)):
            raise PillionError(f"{self.label}: {reason}")

    def _act(self, action: str, verb: str, body: Json) -> Json:
        self._location()
        value = secrets.token_urlsafe(32)
        try:
            self._annotate(proof.digest(self._server["metadata"]["uid"], action, value))
        except KubeError as error:
            if error.status != 403:
                raise
            raise PillionError(
                f"a {action} needs the right to patch {self.label}: {error}"
            ) from None
        try:
            response = self._send(
                "POST",
                routes.action(self._name, verb),
                {proof.HEADER: value},
                params={"namespace": self._cluster.namespace},
                json=body,
            )
            return self._read(verb, response)
        except PillionError:
            with contextlib.suppress(KubeError):
                self._annotate(None)
            raise

    def _get(self) -> Json:
        return self._cluster.get(kinds.MCP_SERVER, self._name, self._cluster.namespace)

    def _annotate(self, digest: str | None) -> None:
        change = {"metadata": {"annotations": {proof.ANNOTATION: digest}}}
        self._cluster.patch(kinds.MCP_SERVER, self._name, self._cluster.namespace, change)

    def _location(self) -> str:
        """The API's address. It waits for the status of an MCPServer that was just applied."""
        deadline = time.monotonic() + STATUS_SECONDS
        while not (found := self._url or _published(self._server)):
            if time.monotonic() > deadline:
                raise PillionError(
                    f"{self.label} has no status.pillion.loginAPI; is the controller running? "
                    "Try `pillion check`"
                )
            time.sleep(0.25)
            self._server = self._get()
        return found

    def _send(
        self, method: str, path: str, headers: dict[str, str] | None = None, **options: Any
    ) -> httpx2.Response:
        base = self._location()
        options = {"timeout": REQUEST_SECONDS, **options}
        try:
            if base.startswith("/"):
                return self._cluster.run(self._proxied(method, base + path, headers, **options))
            options["verify"] = _trust()
            return httpx2.request(
                method, base + path, headers=headers, trust_env=not is_loopback(base), **options
            )
        except (httpx2.HTTPError, httpx2.InvalidURL, KubeError) as error:
            # A controller outside the cluster may come back on another port.
            with contextlib.suppress(KubeError):
                self._server = self._get()
            cause = error if isinstance(error, KubeError) else type(error).__name__
            raise Unreachable(f"cannot reach the login API at {base}: {cause}") from None

    async def _proxied(
        self, method: str, path: str, headers: dict[str, str] | None, timeout: float, **options: Any
    ) -> httpx2.Response:
        """Sends through the API server's proxy for Services."""
        options["timeout"] = aiohttp.ClientTimeout(total=timeout)
        async with self._cluster.kube.open(method, path, headers, **options) as response:
            return httpx2.Response(response.status, content=await response.read())

    def _read(self, verb: str, response: httpx2.Response) -> Json:
        answer = _object(response)
        if response.is_success:
            if _MARKS[verb] not in answer:
                raise PillionError(f"what answers at {self._location()} is not Pillion's login API")
            return answer
        is_passing = response.status_code in (429, 500, 503, 504) or (
            response.is_server_error and "detail" not in answer
        )
        raise (Unreachable if is_passing else PillionError)(self._problem(response))

    def _problem(self, response: httpx2.Response) -> str:
        answer = _object(response)
        if "detail" in answer:
            return visible(f"{self.label}: {answer['detail']}", limit=1000)
        said = answer.get("message") or f"HTTP {response.status_code}"
        advice = (
            "the chart's oauth.loginGroups says who may reach it"
            if response.status_code == 403
            else "check the controller, or pass --api-url with a port-forward to it"
        )
        return visible(f"cannot use the login API: {said}", limit=600) + f"; {advice}"


def _trust() -> ssl.SSLContext:
    try:
        context = httpx2.create_ssl_context()
    except OSError as error:
        raise PillionError(f"cannot use SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None
    tls.align(context)
    return context


def _published(server: Json) -> str | None:
    location: str = server.get("status", {}).get("pillion", {}).get("loginAPI", "")
    return location if _SERVICE_PROXY.fullmatch(location) or _LOOPBACK.fullmatch(location) else None


def _object(response: httpx2.Response) -> Json:
    try:
        answer = response.json()
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}
