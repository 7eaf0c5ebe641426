"""The agents: clients of both eras, some of which work for several users."""

import contextlib
import itertools
import random
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import aiohttp

from benchmarks.client import NOTE_MARKS, CallFailed, Client, WrongReply
from benchmarks.protocol import expected_text
from benchmarks.soak import work
from benchmarks.soak.leaks import Leaks
from benchmarks.soak.plan import USERS, Call
from pillion_core import conventions

# Each conversation's kind, and its users. An empty name is no user.
SEATS = (
    ("anonymous", ("", *USERS[:2])),
    ("named", ("",)),
    ("named", USERS[1:4]),
    ("legacy", ("",)),
    ("legacy", USERS[:1]),
    ("legacy", USERS[3:]),
)


@contextlib.asynccontextmanager
async def searched_http(leaks: Leaks, timeout: float) -> AsyncIterator[aiohttp.ClientSession]:
    """A session in which each body that is read is searched for credentials."""

    class Response(aiohttp.ClientResponse):
        async def read(self) -> bytes:
            body, path = await super().read(), self.url.path
            leaks.search("answers" if path == "/mcp" else path, body)
            return body

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
        timeout=aiohttp.ClientTimeout(total=timeout),
        response_class=Response,
    ) as http:
        yield http


class Conversation:
    """One client, and its calls in flight."""

    def __init__(self, client: Client, name: str) -> None:
        self.client, self.name = client, name
        self.in_flight = 0
        # It ends its session once its calls have ended. Most clients just vanish.
        self.is_leaving = False

    async def call(self, call: Call, jwt: str | None, generation: int) -> None:
        """Raises CallFailed for the call's own error, and WrongReply for any other answer."""
        own = Client(self.client.http, self.client.url, self.client.era)
        own.ids = self.client.ids
        own.headers = self.client.headers | ({conventions.USER_HEADER: jwt} if jwt else {})
        arguments = {
            "n": call.n,
            "size": call.size,
            "party": call.party,
            "generation": generation,
            "intent": call.intent,
            "faults": call.faults,
            "echoes": call.echoes,
            "user": "another" if call.intent == "impostor" else call.user,
        }
        tool = f"{call.server.name}__{work.WRITE if call.is_write else 'read'}"
        self.in_flight += 1
        try:
            result = await own.request("tools/call", {"name": tool, "arguments": arguments})
        finally:
            self.in_flight -= 1
        check(call, result)

    async def leave_if_done(self) -> None:
        if self.is_leaving and not self.in_flight:
            self.is_leaving = False
            async with self.client.http.delete(self.client.url, headers=self.client.headers) as end:
                end.raise_for_status()


def check(call: Call, result: Mapping[str, Any]) -> None:
    texts = [block["text"] for block in result["content"]]
    if result.get("isError"):
        raise CallFailed(texts[0])
    subject = call.user if call.server.is_per_user else call.server.name
    text = work.answer(call.n, call.size, call.server.name, call.party, subject)
    expected = expected_text(call.n, 0, text + "[redacted]" * call.echoes)
    notes = len(NOTE_MARKS & result.get("_meta", {}).keys())
    if texts[: len(texts) - notes] != [expected]:
        raise WrongReply(f"expected {expected[:80]!r} and got {[each[:80] for each in texts]}")


class Clients:
    """Owns the conversation in each seat."""

    def __init__(self, http: aiohttp.ClientSession, url: str, has_users: bool) -> None:
        self._http, self._url, self._numbers = http, url, itertools.count()
        self._places = [
            (seat, user if has_users else "")
            for seat, (_, users) in enumerate(SEATS)
            for user in users
        ]
        self._legacy: Iterator[int] = itertools.cycle(
            seat for seat, (kind, _) in enumerate(SEATS) if kind == "legacy"
        )
        self._seated: list[Conversation] = []

    async def open(self) -> None:
        self._seated = [await self._new(kind) for kind, _ in SEATS]

    def draw(self, chance: random.Random) -> tuple[Conversation, str]:
        seat, user = chance.choice(self._places)
        return self._seated[seat], user

    async def replace_one(self, says_goodbye: bool) -> None:
        seat, new = next(self._legacy), await self._new("legacy")
        old, self._seated[seat] = self._seated[seat], new
        old.is_leaving = says_goodbye
        await old.leave_if_done()

    async def _new(self, kind: str) -> Conversation:
        client = Client(self._http, self._url, "legacy" if kind == "legacy" else "modern")
        name = f"{kind}{next(self._numbers)}"
        if kind == "named":
            client.headers[conventions.SESSION_HEADER] = name
        await client.open()
        await client.tool_names()
        return Conversation(client, name)
