"""Who may use the login API, and how much. Any pod can reach it."""

import asyncio
import hmac
import re
import time
from typing import TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from pillion_controller.oauth.errors import ApiError
from pillion_controller.probing.hooks import Context
from pillion_kube.client.api import KubeError
from pillion_kube.login import proof
from pillion_kube.resources.base import NAME_PATTERN, explain
from pillion_kube.resources.kinds import MCP_SERVER
from pillion_kube.resources.mcpserver import MCPServer

MAX_BODY_BYTES = 16 << 10
MAX_QUERY_BYTES = 16 << 10
BODY_SECONDS = 10
# Each request costs the API server a read or two. CLIs poll twice a second.
REQUESTS_PER_SECOND = 50
_MAX_PEERS = 10_000

_Body = TypeVar("_Body", bound=BaseModel)


class Throttle:
    """Counts by peer address, so that one pod cannot use up everybody's share."""

    def __init__(self) -> None:
        self._second = 0
        self._counts: dict[str, int] = {}

    def admit(self, peer: str, now: float) -> None:
        if int(now) != self._second or len(self._counts) > _MAX_PEERS:
            self._second, self._counts = int(now), {}
        self._counts[peer] = self._counts.get(peer, 0) + 1
        if self._counts[peer] > REQUESTS_PER_SECOND:
            raise ApiError(429, f"more than {REQUESTS_PER_SECOND} requests in a second")

    def check(self, request: Request) -> None:
        self.admit(request.client.host if request.client else "", time.monotonic())
        if len(request.scope["query_string"]) > MAX_QUERY_BYTES:
            raise ApiError(414, f"the query is longer than {MAX_QUERY_BYTES >> 10} KiB")


async def read_body(request: Request, model: type[_Body]) -> _Body:
    body = b""
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise ApiError(413, f"the body is larger than {MAX_BODY_BYTES >> 10} KiB")
        return model.model_validate_json(body.strip() or b"{}")
    except (TimeoutError, ClientDisconnect):
        raise ApiError(408, f"the body did not arrive in {BODY_SECONDS} s") from None
    except ValidationError as error:
        raise ApiError(400, f"the body is not valid: {explain(error).lstrip(': ')}") from None


async def find(context: Context, namespace: str, name: str) -> MCPServer:
    is_valid = all(len(s) <= 253 and re.fullmatch(NAME_PATTERN, s) for s in (namespace, name))
    may_exist = is_valid and context.watches(namespace)
    if may_exist and (body := await context.kube.get(MCP_SERVER, namespace, name)):
        return MCPServer.parse(body)
    raise ApiError(404, "there is no such MCPServer in the namespaces that the controller serves")


async def use_proof(context: Context, server: MCPServer, action: str, request: Request) -> None:
    written = server.metadata.annotations.get(proof.ANNOTATION, "")
    value = request.headers.get(proof.HEADER, "")
    expected = proof.digest(server.metadata.uid, action, value)
    if value and hmac.compare_digest(written.encode(), expected.encode()):
        path = "/metadata/annotations/" + proof.ANNOTATION.replace("/", "~1")
        # The test fails for all but the first request with this value.
        once = [{"op": "test", "path": path, "value": written}, {"op": "remove", "path": path}]
        try:
            await context.kube.patch(MCP_SERVER, *server.key, once)
            return
        except KubeError as error:
            if error.status != 422:
                raise
    raise ApiError(
        403, f"only someone who may patch the MCPServer can do this; use `pillion auth {action}`"
    )
