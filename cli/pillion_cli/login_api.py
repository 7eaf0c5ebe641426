"""A client of the controller's login API, which the MCPServer's status leads to."""

import contextlib
import re
import secrets
import ssl
import time
from collections.abc import Sequence
from typing import Any

import httpx2

from pillion_cli.kube import Cluster, KubeError, Object
from pillion_core.client.http import tls
from pillion_core.client.http.addresses import is_loopback
from pillion_core.errors import PillionError
from pillion_core.server_list import is_http_url
from pillion_core.text import visible
from pillion_kube.login import proof, routes

STATUS_SECONDS = 20
REQUEST_SECONDS = 120

# A field of each route's answer, to tell it from another service's.
_MARKS = {"start": "authorization_url", "status": "state", "logout": "noop"}
# The user's credentials go to this path, so a status cannot name just any.
_SERVICE_PROXY = re.compile(r"/api/v1/namespaces/[a-z0-9-]+/services/[a-z0-9:-]+/proxy")
_LOOPBACK = re.compile(r"http://127\.0\.0\.1:\d{1,5}")


class Unreachable(PillionError):
    """The API did not answer, which may pass."""


class LoginApi:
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

    def start(self, force: bool, scopes: Sequence[str], redirect_uri: str) -> Object:
        if not self.has_authorization:
            raise PillionError(
                f"{self.label}: set spec.authorization.tokenSecretRef.name to the Secret that is "
                "to hold the tokens"
            )
        body = {"force": force, "scopes": list(scopes), "redirect_uri": redirect_uri}
        return self._act("login", "start", body)

    def logout(self, keep_client: bool, delete_secret: bool) -> Object:
        if not self.has_authorization:
            return {"noop": True}
        body = {"keep_client": keep_client, "delete_secret": delete_secret}
        return self._act("logout", "logout", body)

    def status(self, auth_id: str) -> Object:
        query = {"namespace": self._cluster.namespace, "auth_id": auth_id}
        path = routes.action(self._name, "status")
        return self._read("status", self._send("GET", path, params=query, timeout=10))

    def callback(self, query: str) -> tuple[int, bytes]:
        """Relays the provider's answer, and returns the page for the browser."""
        response = self._send("GET", f"{routes.CALLBACK}?{query}")
        if response.status_code not in (200, 400):
            raise Unreachable(self._problem(response))
        return response.status_code, response.content

    def _act(self, action: str, verb: str, body: Object) -> Object:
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

    def _get(self) -> Object:
        return self._cluster.get("mcpservers", self._name, self._cluster.namespace)

    def _annotate(self, digest: str | None) -> None:
        change = {"metadata": {"annotations": {proof.ANNOTATION: digest}}}
        self._cluster.patch("mcpservers", self._name, self._cluster.namespace, change)

    def _location(self) -> str:
        """A server that was applied a moment ago has no status yet."""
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
                cluster = self._cluster
                if cluster.server_name:
                    options["extensions"] = {"sni_hostname": cluster.server_name}
                headers = {**(headers or {}), **cluster.credentials()}
                return cluster.http.request(
                    method, cluster.url + base + path, headers=headers, **options
                )
            options["verify"] = _trust()
            return httpx2.request(
                method, base + path, headers=headers, trust_env=not is_loopback(base), **options
            )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            # A controller outside the cluster may come back on another port.
            with contextlib.suppress(KubeError):
                self._server = self._get()
            cause = type(error).__name__
            raise Unreachable(f"cannot reach the login API at {base}: {cause}") from None

    def _read(self, verb: str, response: httpx2.Response) -> Object:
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


def _published(server: Object) -> str | None:
    location: str = server.get("status", {}).get("pillion", {}).get("loginAPI", "")
    return location if _SERVICE_PROXY.fullmatch(location) or _LOOPBACK.fullmatch(location) else None


def _object(response: httpx2.Response) -> Object:
    try:
        answer = response.json()
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}
