"""Reads and changes a token Secret. Every write is conditional on the version that was read."""

import asyncio
import time
from collections.abc import Callable

from pillion_controller.oauth.errors import SecretProblem
from pillion_controller.tokens.secret import LABEL, TokenSecret
from pillion_core import log
from pillion_kube.client.api import Conflict, Kube, KubeError
from pillion_kube.resources import lookup
from pillion_kube.resources.kinds import SECRET
from pillion_kube.resources.parts.authorization import TokenSecretRef
from pillion_kube.resources.parts.values import KeyRef

# Returns the next version, or None to leave the Secret alone. It may be called again.
Change = Callable[[TokenSecret], TokenSecret | None]

_ATTEMPTS = 8
PERSIST_SECONDS = 15 * 60


class Store:
    """Access to one token Secret in the API server."""

    def __init__(self, kube: Kube, namespace: str, keys: TokenSecretRef) -> None:
        self._kube, self._namespace, self._keys = kube, namespace, keys

    async def read(self) -> TokenSecret:
        body = await self._kube.get(SECRET, self._namespace, self._keys.name)
        lookup.check_source(body or {"metadata": {"name": self._keys.name}})
        return TokenSecret(self._keys, self._namespace, body)

    async def write(self, changed: TokenSecret) -> TokenSecret:
        """Raises Conflict unless what is stored is still the version that was changed."""
        write = self._kube.replace if changed.exists else self._kube.create
        return TokenSecret(self._keys, self._namespace, await write(SECRET, changed.body))

    async def update(self, change: Change) -> TokenSecret | None:
        """Returns what was written, or None if `change` declined."""
        for _ in range(_ATTEMPTS):
            current = await self.read()
            if (changed := change(current)) is None:
                return None
            require_writable(current)
            try:
                return await self.write(changed)
            except Conflict:
                continue
        raise Conflict(f'Secret "{self._keys.name}" keeps changing', 409)

    async def persist(self, change: Change) -> TokenSecret | None:
        """Like `update`, but retries through an outage, since new tokens cannot be had again."""
        deadline, delay = time.monotonic() + PERSIST_SECONDS, 0.1
        while True:
            try:
                return await self.update(change)
            except KubeError as error:
                # A 404 is a Secret that was deleted between the read and the write.
                if not (error.is_transient or error.status == 404) or time.monotonic() > deadline:
                    raise
                log.warning("cannot store tokens yet", secret=self._keys.name, error=str(error))
            await asyncio.sleep(delay)
            delay = min(delay * 2, 3)

    async def delete(self) -> TokenSecret:
        """Returns what the Secret last held."""
        current = await self.read()
        if current.exists:
            require_writable(current)
            version = current.body["metadata"]["resourceVersion"]
            await self._kube.delete(SECRET, self._namespace, current.name, version)
        return current


def require_writable(secret: TokenSecret) -> None:
    if not secret.is_writable:
        raise SecretProblem(why_read_only(secret))


def require_room(secret: TokenSecret) -> None:
    """Raises unless new tokens could be stored in the Secret. Call it before asking for any."""
    require_writable(secret)
    if clash := secret.clash:
        raise SecretProblem(clash)


def why_read_only(secret: TokenSecret) -> str:
    if secret.body.get("immutable"):
        return f'Secret "{secret.name}" is immutable, so Pillion only reads it'
    return (
        f'Secret "{secret.name}" is not Pillion\'s to write, so it is only read; '
        f"label it {LABEL}=true to hand it over"
    )


async def read_key(kube: Kube, namespace: str, ref: KeyRef) -> str:
    """A client's secret or private key. It is empty if an optional reference finds none."""
    body = await kube.get(SECRET, namespace, ref.name)
    if body is not None:
        lookup.check_source(body)
    value = lookup.text(body, ref.key) if body else None
    if value or ref.optional:
        return value or ""
    problem = f'has no value for key "{ref.key}"' if body else "does not exist"
    raise SecretProblem(f'Secret "{ref.name}" {problem}')
