"""Requests to the broker. Any of its replicas may stop at any moment, so each one is repeated.

The token and the CA are read for every request, because the kubelet replaces both files.
"""

import asyncio
import contextlib
import random
import ssl
import time
from pathlib import Path
from typing import TypeVar

import msgspec
from yarl import URL

from pillion_core import broker_api
from pillion_core.broker_api import Refusal
from pillion_core.client.http import tls
from pillion_core.client.http.client import HttpClient
from pillion_core.client.http.network import Network
from pillion_core.config import ServerConfig
from pillion_core.errors import ExpectedError
from pillion_core.server_errors import OutcomeUnknown, ServerError
from pillion_core.text import visible

# How long a broker may be away before a new request is refused.
PATIENCE_SECONDS = 10.0
ANSWER_SECONDS = 8.0
PAUSE_SECONDS = 0.4
_CONNECT_SECONDS = 3.0
# The largest answer is a full list of stamps.
_MAX_ANSWER_BYTES = 512 << 10

_T = TypeVar("_T")


class BrokerFailed(ExpectedError):
    """The broker refused, or did not answer. The message says why, for the model."""

    def __init__(self, message: str, refusal: Refusal | None = None) -> None:
        super().__init__(message)
        self.refusal = refusal

    @property
    def may_pass(self) -> bool:
        return self.refusal is None or self.refusal.code in broker_api.PASSING


class Broker:
    """Owns the connection to the broker, which trusts the broker's own CA and no other."""

    def __init__(self, network: Network, url: str, token_file: Path, ca_file: Path) -> None:
        self.url = URL(url)
        self._network = network
        self._token_file, self._ca_file = token_file, ca_file
        self._client: tuple[str, HttpClient] | None = None

    async def ask(
        self,
        method: str,
        url: URL,
        body: object,
        kind: type[_T],
        *,
        patience: float = PATIENCE_SECONDS,
        seconds: float = ANSWER_SECONDS,
        turns: asyncio.Semaphore | None = None,
    ) -> _T:
        """Asks until there is an answer, for about `patience`. Each attempt may take `seconds`.

        Requests that come in bursts share `turns`, so that each does not open a connection.
        """
        deadline = time.monotonic() + patience
        while True:
            try:
                async with turns or contextlib.nullcontext():
                    if time.monotonic() >= deadline + seconds:
                        raise _unavailable(
                            f"earlier requests kept it busy for {patience + seconds:g} s"
                        )
                    return _decode(*await self._attempt(method, url, body, seconds), kind)
            except BrokerFailed as error:
                if not error.may_pass or time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(PAUSE_SECONDS * (0.5 + random.random()))

    async def _attempt(
        self, method: str, url: URL, body: object, seconds: float
    ) -> tuple[int, bytes]:
        token = _read(self._token_file, "this pod's token for the broker")
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        data = None if body is None else msgspec.json.encode(body)
        try:
            async with asyncio.timeout(seconds):
                with await self._connection().send(method, url, headers, data, None) as response:
                    return response.status, await response.up_to(_MAX_ANSWER_BYTES)
        except TimeoutError:
            raise BrokerFailed(f"the broker did not answer within {seconds:g} s") from None
        except OutcomeUnknown as error:
            raise _unavailable(error.cause) from None
        except ServerError as error:
            # What follows a semicolon is advice about MCPServers.
            raise _unavailable(str(error).partition(";")[0]) from None

    def _connection(self) -> HttpClient:
        ca = _read(self._ca_file, "the broker's CA, which the controller provides,")
        if self._client is None or self._client[0] != ca:
            try:
                trust = tls.context_of_only(ca)
            except (ssl.SSLError, ValueError):
                raise BrokerFailed(f"{self._ca_file} is not a PEM certificate") from None
            place = ServerConfig("broker", url=str(self.url), timeout=_CONNECT_SECONDS)
            self._client = ca, HttpClient(self._network, place, self.url, direct=trust)
        return self._client[1]


def _read(file: Path, what: str) -> str:
    with contextlib.suppress(OSError, ValueError):
        if text := file.read_text("ascii").strip():
            return text
    raise BrokerFailed(f"{what} is not in {file}")


def _decode(status: int, body: bytes, kind: type[_T]) -> _T:
    try:
        if status == 200:
            return msgspec.json.decode(body, type=kind)
        refusal = msgspec.json.decode(body, type=Refusal)
    except ValueError:
        # A mesh or a load balancer answers for a broker that is not there.
        raise _unavailable(f"its address gave HTTP {status}") from None
    raise BrokerFailed(f"the broker refused: {visible(refusal.message, limit=1000)}", refusal)


def _unavailable(cause: str) -> BrokerFailed:
    return BrokerFailed(f"the broker is unavailable: {cause}")
