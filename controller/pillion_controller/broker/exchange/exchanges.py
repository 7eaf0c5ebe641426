"""Each user's exchanged tokens. They are kept in memory alone, since any replica can get more."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakValueDictionary

from prometheus_client import Counter

from pillion_controller.broker import metrics
from pillion_controller.broker.exchange import flows
from pillion_controller.broker.exchange.kept import Kept, Result
from pillion_controller.broker.exchange.places import Places, settings_of
from pillion_controller.broker.refusal import Refused
from pillion_controller.broker.user import User
from pillion_controller.oauth import errors
from pillion_controller.oauth.subject import Subject
from pillion_core import log, token_answers, user_api
from pillion_kube.resources.kinds import Key

MAX_BYTES = 24 << 20
CONCURRENT_PER_SERVER = 16
# For this long, the provider is not asked again about a JWT that it has refused.
REFUSAL_SECONDS = 10.0

DEADLINE_SECONDS = user_api.ANSWER_SECONDS - 3
_BYTES_PER_ENTRY = 1000

_EXCHANGES = Counter(
    "pillion_broker_exchanges",
    "Exchanges of users' JWTs, by ok, denied or unavailable.",
    ["result"],
    registry=metrics.REGISTRY,
)


class Exchanged(NamedTuple):
    """An access token, and the Unix time until which it may be sent. That is before it expires."""

    access_token: str
    usable_until: float


class _Failure(NamedTuple):
    """Why the JWT with that digest got no token."""

    code: str
    message: str
    jwt: str


class Exchanges:
    """Owns the tokens, by server and user. Calls that need the same one share one exchange."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._kept: Kept[Exchanged | _Failure] = Kept(MAX_BYTES, clock)
        self._places = Places()
        # By server, so that one with a slow provider holds up no other.
        self._turns: WeakValueDictionary[Key, asyncio.Semaphore] = WeakValueDictionary()

    async def token(self, subject: Subject, user: User, rejected: str = "") -> Exchanged:
        """`rejected` is the digest of a token that the server answered with 401."""

        def is_usable(kept: Exchanged | _Failure) -> bool:
            if isinstance(kept, _Failure):
                return kept.jwt == user_api.digest(user.jwt)
            return user_api.digest(kept.access_token) != rejected

        key = settings_of(subject), user.issuer, user.subject
        outcome = await self._kept.get(key, lambda: self._exchange(subject, user), is_usable)
        if isinstance(outcome, _Failure):
            raise Refused(outcome.code, outcome.message)
        return outcome

    async def _exchange(self, subject: Subject, user: User) -> Result[Exchanged | _Failure]:
        turns = self._turns.setdefault(subject.server.key, asyncio.Semaphore(CONCURRENT_PER_SERVER))
        try:
            async with asyncio.timeout(DEADLINE_SECONDS), turns:
                tokens = await flows.exchange(subject, user, self._places)
        except TimeoutError:
            late = errors.Unavailable(f"it took more than {DEADLINE_SECONDS:g} s")
            return _failed(subject, user, late)
        except errors.OAuthProblem as problem:
            return _failed(subject, user, problem)
        _EXCHANGES.labels("ok").inc()
        seconds = token_answers.usable_seconds(
            tokens.expires_at and tokens.expires_at - tokens.issued_at
        )
        exchanged = Exchanged(tokens.access_token, tokens.issued_at + seconds)
        return Result(
            exchanged,
            exchanged.usable_until - time.time(),
            _BYTES_PER_ENTRY + len(tokens.access_token),
        )


def _failed(
    subject: Subject, user: User, problem: errors.OAuthProblem
) -> Result[Exchanged | _Failure]:
    may_pass = isinstance(problem, errors.Unavailable | errors.DiscoveryFailed)
    code, cause = "unavailable" if may_pass else "denied", _explained(problem)
    _EXCHANGES.labels(code).inc()
    log.warning("an exchange failed", server=subject.target.source, user=user.subject, error=cause)
    failure = _Failure(
        code, f"the user's token was not exchanged: {cause}", user_api.digest(user.jwt)
    )
    return Result(failure, 1.0 if may_pass else REFUSAL_SECONDS, _BYTES_PER_ENTRY)


def _explained(problem: errors.OAuthProblem) -> str:
    if not isinstance(problem, errors.Refused):
        return str(problem)
    wrong_client = "check the client's ID and secret in spec.pillion.oauth"
    return token_answers.explained(
        str(problem), problem.code, problem.description, invalid_client=wrong_client
    )
