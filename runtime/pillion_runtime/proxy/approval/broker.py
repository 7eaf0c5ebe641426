"""The broker as an approver. Any of its replicas may stop at any moment, so each step is repeated.

The token and the CA are read for every request, because the kubelet replaces both files.
"""

import asyncio
import contextlib
import random
import secrets
import ssl
import time
from pathlib import Path

import msgspec
from yarl import URL

from pillion_core import broker_api
from pillion_core.broker_api import Claim, Refusal, Request, Ticket
from pillion_core.client.http import tls
from pillion_core.client.http.client import HttpClient
from pillion_core.client.http.network import Network
from pillion_core.client.http.response import Response
from pillion_core.config import ServerConfig
from pillion_core.server_errors import OutcomeUnknown, ServerError
from pillion_core.text import visible
from pillion_runtime.proxy.approval.approver import NoAnswer

# How long a broker may be away before a new request is refused. Once a request is on record, its
# call waits for as long as the gate allows.
PATIENCE_SECONDS = 10.0
_CONNECT_SECONDS = 3.0
_ANSWER_SECONDS = 8.0
_PAUSE_SECONDS = 0.4
# A ticket is small but for a denial's reason, and a request's arguments are not repeated in it.
_MAX_ANSWER_BYTES = 64 << 10


class _Passing(NoAnswer):
    """The same request may succeed in a moment."""


class BrokerApprover:
    """Owns the connection to the broker, which trusts the broker's own CA and no other."""

    def __init__(self, network: Network, url: str, token_file: Path, ca_file: Path) -> None:
        self._network = network
        self._url = URL(url).with_path(broker_api.APPROVALS_PATH)
        self._token_file, self._ca_file = token_file, ca_file
        self._client: tuple[str, HttpClient] | None = None

    async def open(self, request: Request) -> Ticket:
        return await self._persist("POST", self._url, request, PATIENCE_SECONDS)

    async def decided(self, ticket: Ticket) -> Ticket:
        url = (self._url / ticket.id).with_query(wait=broker_api.MAX_WAIT_SECONDS)
        last_chance = time.monotonic() + ticket.seconds_left + PATIENCE_SECONDS
        while ticket.phase == "Pending":
            asked = time.monotonic()
            if asked > last_chance:
                raise NoAnswer("the broker did not end the request when its time was up")
            ticket = await self._persist("GET", url, None, last_chance - asked)
            # A replica that is stopping answers at once, however often it is asked.
            if ticket.phase == "Pending" and time.monotonic() - asked < _PAUSE_SECONDS:
                await asyncio.sleep(_PAUSE_SECONDS / 4)
        return ticket

    async def claim(self, ticket: Ticket) -> None:
        claim = Claim(secrets.token_urlsafe(24))
        url = self._url / ticket.id / "claim"
        await self._persist("POST", url, claim, broker_api.CLAIM_SECONDS)

    async def withdraw(self, ticket: Ticket) -> None:
        with contextlib.suppress(NoAnswer):
            url = self._url / ticket.id / "withdraw"
            await self._persist("POST", url, None, broker_api.CLAIM_SECONDS)

    async def _persist(self, method: str, url: URL, body: object, seconds: float) -> Ticket:
        """Asks until there is an answer, for about that long."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                return await self._ask(method, url, body)
            except _Passing:
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(_PAUSE_SECONDS * (0.5 + random.random()))

    async def _ask(self, method: str, url: URL, body: object) -> Ticket:
        token = _read(self._token_file, "this pod's token for the broker")
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        data = None if body is None else msgspec.json.encode(body)
        seconds = _ANSWER_SECONDS + (broker_api.MAX_WAIT_SECONDS if method == "GET" else 0)
        try:
            async with asyncio.timeout(seconds):
                with await self._connection().send(method, url, headers, data, None) as response:
                    return _ticket(response.status, await _whole(response))
        except TimeoutError:
            raise _Passing(f"the broker did not answer within {seconds:g} s") from None
        except OutcomeUnknown as error:
            raise _Passing(f"the broker is unavailable: {error.cause}") from None
        except ServerError as error:
            # What follows a semicolon is advice about MCPServers.
            raise _Passing(f"the broker is unavailable: {str(error).partition(';')[0]}") from None

    def _connection(self) -> HttpClient:
        ca = _read(self._ca_file, "the broker's CA, which the controller provides,")
        if self._client is None or self._client[0] != ca:
            try:
                trust = tls.context_of_only(ca)
            except (ssl.SSLError, ValueError):
                raise _Passing(f"{self._ca_file} is not a PEM certificate") from None
            place = ServerConfig("broker", url=str(self._url), timeout=_CONNECT_SECONDS)
            self._client = ca, HttpClient(self._network, place, self._url, direct=trust)
        return self._client[1]


def _read(file: Path, what: str) -> str:
    with contextlib.suppress(OSError, ValueError):
        if text := file.read_text("ascii").strip():
            return text
    raise _Passing(f"{what} is not in {file}")


async def _whole(response: Response) -> bytes:
    body = b""
    while len(body) <= _MAX_ANSWER_BYTES and (chunk := await response.next_chunk()):
        body += chunk
    return body


def _ticket(status: int, body: bytes) -> Ticket:
    try:
        if status == 200:
            return msgspec.json.decode(body, type=Ticket)
        refusal = msgspec.json.decode(body, type=Refusal)
    except ValueError:
        # A mesh or a load balancer answers for a broker that is not there.
        raise _Passing(f"the broker is unavailable: its address gave HTTP {status}") from None
    kind = _Passing if refusal.code in broker_api.PASSING else NoAnswer
    raise kind(f"the broker refused: {visible(refusal.message, limit=1000)}")
