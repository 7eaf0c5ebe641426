"""Reads a server's tools and holds them, in bounded memory whatever the server sends."""

import asyncio
import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

from yarl import URL

from pillion_core import config, credentials
from pillion_core.client.http.cookies import Cookies
from pillion_core.client.http.dialing import Guard
from pillion_core.client.http.network import Network
from pillion_core.client.http.origin import Origin
from pillion_core.client.http.response import Response
from pillion_core.client.probe import visit
from pillion_core.mcp import wire
from pillion_core.memory import Allowance
from pillion_core.server_errors import ListingFailed
from pillion_kube.resources.kinds import Json
from pillion_kube.resources.nesting import MAX_VALUES, count_values

# A probe that has read more than this goes on only when it has one of a few turns.
FREE_BYTES = 512 << 10
TURNS = 2
# What a decoded value costs, however short its text.
_VALUE_BYTES = 100
_LARGE_DECODED_BYTES = 2 << 20


@dataclass(frozen=True)
class Catalogue:
    """The tools of one listing, exactly as the server defined them."""

    count: int
    # Large catalogues are decoded one at a time, to bound memory.
    is_large: bool
    # Compressed, since every server's is kept until its next probe.
    packed: bytes

    @classmethod
    def of(cls, tools: Mapping[str, Mapping[str, object]]) -> Self:
        # By name, since some servers list in another order each time.
        text = wire.encode([tools[name] for name in sorted(tools)])
        if (values := count_values(text)) > MAX_VALUES:
            raise ListingFailed(f"tools/list gave over {MAX_VALUES} JSON values")
        is_large = len(text) + values * _VALUE_BYTES > _LARGE_DECODED_BYTES
        return cls(len(tools), is_large, zlib.compress(text, 1))

    def tools(self) -> list[Json]:
        text = zlib.decompress(self.packed).decode(errors="replace")
        tools: list[Json] = json.loads(text, parse_int=_integer)
        return tools


def _integer(text: str) -> int | float:
    # The API server and digests read a long one as a double, and Python refuses a very long one.
    return int(text) if len(text) < 300 else float(text)


async def probe(
    server: config.ServerConfig, guard: Guard | None, turns: asyncio.Semaphore
) -> Catalogue:
    async with Network(guard) as network:
        origin = _MeteredOrigin(network, server, turns)
        try:
            return Catalogue.of((await visit(origin)).items)
        finally:
            origin.give_up_turn()


class _MeteredOrigin(Origin):
    """Waits for a turn once the probe has read FREE_BYTES, counted over all its responses."""

    def __init__(
        self, network: Network, server: config.ServerConfig, turns: asyncio.Semaphore
    ) -> None:
        super().__init__(network, server, credentials.headers_for(server))
        self._turns = turns
        self._turn: asyncio.Task[bool] | None = None
        self._responses: list[Response] = []
        self._is_over = False

    def allowance(self) -> Allowance:
        return _Meter(self)

    async def send(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        url: URL | None = None,
        cookies: Cookies | None = None,
        before_call: Callable[[], None] | None = None,
    ) -> Response:
        if method != "DELETE":
            await self.admit()
        response = await super().send(method, headers, body, url, cookies, before_call)
        self._responses.append(response)
        return response

    async def admit(self) -> None:
        if not self._is_over and sum(r.received_bytes for r in self._responses) > FREE_BYTES:
            self._turn = self._turn or asyncio.create_task(self._turns.acquire())
            await asyncio.shield(self._turn)

    def give_up_turn(self) -> None:
        self._is_over = True
        if self._turn and not self._turn.cancel() and not self._turn.cancelled():
            self._turns.release()


class _Meter(Allowance):
    """Makes a response wait for the probe's turn before more of it is read."""

    __slots__ = ("_origin",)

    def __init__(self, origin: _MeteredOrigin) -> None:
        super().__init__(origin.network.budget)
        self._origin = origin

    async def cover(self, size: int, source: object) -> None:
        await self._origin.admit()
