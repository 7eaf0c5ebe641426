"""The routes of `pillion_core.user_api`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping

import msgspec
from fastapi import Request

from pillion_controller.broker import serving
from pillion_controller.broker.identity import Pod
from pillion_controller.broker.issuers.trusted import Issuers
from pillion_controller.broker.rates import Rates
from pillion_controller.broker.refusal import Refused
from pillion_controller.broker.servers import Server
from pillion_controller.broker.user import User
from pillion_controller.broker.users.selected import Selected
from pillion_core import user_api
from pillion_core.user_api import Stamps, Token, TokenRequest, Verified, Verify

# One pod may serve thousands of users, who all need two answers after it starts.
REQUESTS_PER_SECOND = 500
BURST = 2500

# Gives a user's token for a server. The text is the digest of one that the server rejected.
Source = Callable[[Server, User, str], Awaitable[Token]]


def add(
    api: serving.Api,
    issuers: Issuers,
    selected: Selected,
    sources: Mapping[str | None, Source],
    is_outdated: Callable[[str], bool],
) -> None:
    """`sources` are by the server's mode."""

    async def verify(pod: Pod, request: Request) -> Verified:
        asked = await serving.read(request, Verify)
        await selected.require_sidecar(pod)
        user = await issuers.verify(asked.jwt)
        return Verified(user.issuer, user.subject, user.claims, user.expires_at - time.time())

    async def token(pod: Pod, request: Request) -> Token:
        asked = await serving.read(request, TokenRequest)
        server = await selected.server(pod, asked.server, asked.address)
        user = await issuers.verify(asked.jwt)
        return await sources[server.options.mode](server, user, asked.rejected)

    async def check(pod: Pod, request: Request) -> Stamps:
        return Stamps(tuple(filter(is_outdated, (await serving.read(request, Stamps)).stamps)))

    rates = Rates(REQUESTS_PER_SECOND, BURST)
    api.add("POST", user_api.VERIFY_PATH, _in_time(verify), rates)
    api.add("POST", user_api.TOKEN_PATH, _in_time(token), rates)
    # This one has the common rate, so that a flood of users cannot delay the news of a logout.
    api.add("POST", user_api.CHECK_PATH, check)


def _in_time(handler: serving.Handler) -> serving.Handler:
    async def bounded(pod: Pod, request: Request) -> msgspec.Struct:
        try:
            async with asyncio.timeout(user_api.ANSWER_SECONDS):
                return await handler(pod, request)
        except TimeoutError:
            raise Refused(
                "unavailable",
                f"an issuer, a provider or a replica took over {user_api.ANSWER_SECONDS:g} s",
            ) from None

    return bounded
