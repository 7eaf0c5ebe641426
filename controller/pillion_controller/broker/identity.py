"""Which pod is calling. The API server says so, from a token that has the broker's audience."""

import asyncio
import hashlib
import time
import weakref
from collections.abc import Sequence
from typing import NamedTuple

from pillion_controller.broker.rates import Rates
from pillion_controller.broker.refusal import Refused
from pillion_core.broker_api import AUDIENCE
from pillion_kube.client.api import Kube, path_of
from pillion_kube.resources.kinds import Json, Kind

MAX_TOKEN_BYTES = 8 << 10
REQUESTS_PER_SECOND = 20
BURST = 100
# The API server itself remembers a token for as long.
_REMEMBER_SECONDS = 10
_MAX_REMEMBERED = 10_000
_CONCURRENT_REVIEWS = 16
_TOKEN_REVIEW = Kind("TokenReview", "tokenreviews", "authentication.k8s.io/v1")
_NOT_A_PODS = (
    f"the broker takes only a running pod's token for the audience {AUDIENCE}; "
    "create the pod again, so that its sidecar gets one"
)


class Pod(NamedTuple):
    """The pod that a token is bound to."""

    namespace: str
    name: str
    uid: str
    service_account: str


def pod_of(review: Json) -> Pod | None:
    """The pod that a TokenReview's status vouches for."""
    # An authenticator that knows no audiences vouches for a token without naming the broker's.
    if not review.get("authenticated") or AUDIENCE not in (review.get("audiences") or ()):
        return None
    extra = review["user"].get("extra") or {}
    bound = [extra.get(f"authentication.kubernetes.io/pod-{part}") for part in ("name", "uid")]
    match review["user"].get("username", "").split(":"), bound:
        case ["system", "serviceaccount", namespace, account], [[name], [uid]]:
            return Pod(namespace, name, uid, account)
    return None


class Identities:
    """Recent verdicts on tokens, and how much each pod and each unknown caller has asked."""

    def __init__(self, kube: Kube, namespaces: Sequence[str]) -> None:
        self._kube, self._namespaces = kube, namespaces
        # By the token's digest, oldest first.
        self._known: dict[bytes, tuple[float, Pod]] = {}
        self._turns: weakref.WeakValueDictionary[bytes, asyncio.Lock] = (
            weakref.WeakValueDictionary()
        )
        self._reviews = asyncio.Semaphore(_CONCURRENT_REVIEWS)
        self._pods = Rates(REQUESTS_PER_SECOND, BURST)
        self._strangers = Rates(REQUESTS_PER_SECOND, BURST)

    async def admit(self, authorization: str, address: str, rates: Rates | None = None) -> Pod:
        """The pod behind an Authorization header, if it is served and within its rate."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not 0 < len(token := token.strip()) <= MAX_TOKEN_BYTES:
            raise Refused("unauthenticated", _NOT_A_PODS)
        digest = hashlib.sha256(token.encode()).digest()
        # A burst of one pod's requests then costs one review.
        async with self._turns.setdefault(digest, asyncio.Lock()):
            until, pod = self._known.get(digest, (0.0, None))
            if pod is None or until < time.monotonic():
                # Behind a mesh all callers have one address, so a token that has passed before
                # must not depend on that address's allowance.
                pod = await self._review(token, None if pod else address)
                self._remember(digest, pod)
        if pod is None:
            raise Refused("unauthenticated", _NOT_A_PODS)
        if self._namespaces and pod.namespace not in self._namespaces:
            raise Refused(
                "forbidden",
                f"the broker does not serve namespace {pod.namespace}; "
                "add it to the chart's namespaces",
            )
        rates = rates or self._pods
        if not rates.take(pod.uid, time.monotonic()):
            raise Refused(
                "rate-limited", f"the pod asks the broker over {rates.per_second:g} times a second"
            )
        return pod

    async def _review(self, token: str, stranger: str | None) -> Pod | None:
        """`stranger` is the address that the token came from, unless it has passed before."""
        question = {"spec": {"token": token, "audiences": [AUDIENCE]}}
        async with self._reviews:
            # Anything in the cluster can send a token, and each costs the API server a request.
            # Those that still wait for their turn do not count, so many pods may start at once.
            if stranger is not None and not self._strangers.take(stranger, time.monotonic()):
                raise Refused("rate-limited", "too many bad tokens have come from this address")
            answer = await self._kube.request("POST", path_of(_TOKEN_REVIEW, ""), json=question)
        if (pod := pod_of(answer.get("status") or {})) and stranger is not None:
            self._strangers.give_back(stranger)
        return pod

    def _remember(self, digest: bytes, pod: Pod | None) -> None:
        self._known.pop(digest, None)
        if pod:
            self._known[digest] = time.monotonic() + _REMEMBER_SECONDS, pod
        if len(self._known) > _MAX_REMEMBERED:
            del self._known[next(iter(self._known))]
