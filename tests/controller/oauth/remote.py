"""A remote MCP server and its OAuth provider, on two ports, in a thread of the test process.

The server is the official SDK's and the provider is Authlib's. Tests change the metadata, the
challenge and `on_token` to play providers' habits and faults.
"""

import contextlib
import inspect
import socket
import tempfile
import threading
from collections import Counter
from pathlib import Path

import uvicorn
from authlib.oauth2 import OAuth2Error
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response

from pillion_runtime.samples.app import build
from tests.controller.oauth.authority import METHODS, USER, Authority, Request
from tests.support.waiting import wait_until

RESOURCE_PATH = "/.well-known/oauth-protected-resource/mcp"
ISSUER_PATH = "/.well-known/oauth-authorization-server"


class Remote:
    def __init__(self, host="127.0.0.1", tls=None, issuer_path=""):
        """`tls` is a certificate and key for `host`."""
        self._tls = tls
        self._sockets = [socket.create_server((host, 0)) for _ in range(2)]
        self.origin, self.provider_origin = (
            f"{'https' if tls else 'http'}://{host}:{s.getsockname()[1]}" for s in self._sockets
        )
        self.url = f"{self.origin}/mcp"
        self.issuer = self.provider_origin + issuer_path
        self.authority = Authority(self.issuer)
        self.challenges = [f'Bearer resource_metadata="{self.origin}{RESOURCE_PATH}"']
        self.resource = {
            "resource": self.url,
            "resource_name": "Notes",
            "authorization_servers": [self.issuer],
            "scopes_supported": ["read", "write"],
        }
        self.metadata = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "registration_endpoint": f"{self.issuer}/register",
            "revocation_endpoint": f"{self.issuer}/revoke",
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": list(METHODS),
            "authorization_response_iss_parameter_supported": True,
        }
        self.documents = {
            self.origin + RESOURCE_PATH: self.resource,
            self.provider_origin + ISSUER_PATH + issuer_path: self.metadata,
        }
        self.needs_scope = None
        self.consents = True
        # The status with which a gateway answers everything for the provider.
        self.outage = None
        # What a path that the provider does not know answers.
        self.fallback = Response(status_code=404)
        # Gets the form and a function that lets Authlib answer, and returns the response.
        self.on_token = lambda form, answer: answer()
        self.requests, self.token_requests, self.revocations, self.peers = [], [], [], set()
        self._mcp = build("notes", host="0.0.0.0")

    def grants(self, kind):
        return [form for form in self.token_requests if form.get("grant_type") == kind]

    @property
    def refreshes(self):
        """How often each refresh token was sent."""
        return Counter(form["refresh_token"] for form in self.grants("refresh_token"))

    async def _app(self, scope, receive, send):
        if scope["type"] != "http":
            await self._mcp(scope, receive, send)
            return
        request = HttpRequest(scope, receive)
        url = str(request.url.replace(query=""))
        self.requests.append((url, request.headers))
        self.peers.add(request.client.port)
        if self.outage and url.startswith(f"{self.provider_origin}/"):
            app = Response("try later", self.outage)
        elif (document := self.documents.get(url)) is not None:
            app = document if isinstance(document, Response) else JSONResponse(document)
        elif url == self.url:
            app = self._refusal(request) or self._mcp
        else:
            app = await self._provide(url.removeprefix(self.issuer), request)
        await app(scope, receive, send)

    def _refusal(self, request):
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        token = self.authority.active(given)
        if not token or token.resource not in (None, self.resource["resource"]):
            response = Response(status_code=401)
            for challenge in self.challenges:
                response.headers.append("WWW-Authenticate", challenge)
            return response
        if self.needs_scope and self.needs_scope not in token.scope.split():
            challenge = f'Bearer error="insufficient_scope", scope="{self.needs_scope}"'
            return Response(status_code=403, headers={"WWW-Authenticate": challenge})
        return None

    async def _provide(self, path, http):
        authority = self.authority
        match http.method, path:
            case "GET", "/authorize":
                return _response(*self._authorize(Request("GET", {}, dict(http.query_params))))
            case "POST", "/register":
                request = Request("POST", http.headers, await http.json())
                return _response(
                    *authority.create_endpoint_response("client_registration", request)
                )
            case "POST", "/revoke":
                request = Request("POST", http.headers, dict(await http.form()))
                self.revocations.append(request.form)
                return _response(*authority.create_endpoint_response("revocation", request))
            case "POST", "/token":
                request = Request("POST", http.headers, dict(await http.form()))
                self.token_requests.append(request.form)
                response = self.on_token(
                    request.form, lambda: _response(*authority.create_token_response(request))
                )
                return await response if inspect.isawaitable(response) else response
        return self.fallback

    def _authorize(self, request):
        try:
            grant = self.authority.get_consent_grant(request, USER)
        except OAuth2Error as error:
            return self.authority.handle_error_response(request, error)
        user = USER if self.consents else None
        return self.authority.create_authorization_response(request, user, grant)

    @contextlib.contextmanager
    def running(self):
        with tempfile.TemporaryDirectory() as folder:
            pem = Path(folder, "tls.pem")
            pem.write_text("".join(self._tls or ()))
            server = uvicorn.Server(
                uvicorn.Config(
                    self._app,
                    interface="asgi3",
                    loop="asyncio",
                    log_config=None,
                    access_log=False,
                    ssl_certfile=pem if self._tls else None,
                    timeout_graceful_shutdown=0,
                )
            )
            thread = threading.Thread(target=server.run, args=[self._sockets], daemon=True)
            thread.start()
            wait_until(lambda: server.started, "the remote server", interval=0.005)
        try:
            yield self
        finally:
            # It stops by itself within a moment, on ports that nothing else will ask for.
            server.should_exit = True


def _response(status, body, headers):
    if isinstance(body, dict):
        return JSONResponse(body, status, headers)
    return Response(body, status, headers)
