"""An MCP server of the official SDK's that asks an `Oidc` whose token it was sent."""

import asyncio
import contextlib
import socket
import tempfile
import threading
from pathlib import Path

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings

from tests.oidc.provider import CA
from tests.support.waiting import wait_until


class Protected:
    """Its tool `whoami` answers with the token's user. `seen` has every token that it was sent."""

    def __init__(self, oidc, host="127.0.0.1"):
        self._oidc, self._host = oidc, host
        self._socket = socket.create_server((host, 0))
        self.url = f"https://{host}:{self._socket.getsockname()[1]}/mcp"
        self.seen = set()

    async def verify_token(self, token):
        self.seen.add(token)
        found = await asyncio.to_thread(self._oidc.inspect, token)
        if not found["active"]:
            return None
        return AccessToken(
            token=token,
            client_id=found["sub"],
            scopes=found["scope"].split(),
            resource=found.get("aud"),
        )

    def _application(self):
        auth = AuthSettings(
            issuer_url=self._oidc.issuer,
            resource_server_url=self.url,
            required_scopes=["notes"],
            validate_token_resource=True,
        )
        server = MCPServer("notes", token_verifier=self, auth=auth, log_level="WARNING")

        @server.tool()
        async def whoami() -> str:
            """Says who is calling."""
            return get_access_token().client_id

        return server.streamable_http_app(host="0.0.0.0")

    @contextlib.contextmanager
    def running(self):
        with tempfile.TemporaryDirectory() as folder:
            pem = Path(folder, "tls.pem")
            pem.write_text("".join(CA.issue("CN=notes", [self._host])))
            options = {"log_config": None, "access_log": False, "timeout_graceful_shutdown": 1}
            server = uvicorn.Server(
                uvicorn.Config(self._application(), loop="asyncio", ssl_certfile=pem, **options)
            )
            threading.Thread(target=server.run, args=[[self._socket]], daemon=True).start()
            wait_until(lambda: server.started, "the protected server", interval=0.005)
        try:
            yield self
        finally:
            server.should_exit = True
