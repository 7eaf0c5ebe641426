"""The broker's key, which encrypts users' tokens, login links and cookies.

The chart makes its Secret empty and the first replica fills it, so no rendering of the chart ever
changes the key. Without the key nothing sealed opens, and users are asked to log in again.
"""

import asyncio
import base64
import contextlib
import os
from collections.abc import Callable

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from pillion_controller.broker.refusal import Refused
from pillion_core import log
from pillion_core.errors import PillionError
from pillion_kube.client.api import Conflict, Kube
from pillion_kube.resources.kinds import SECRET, Key

DATA_KEY = "key"
KEY_BYTES = 32
_SALT_BYTES = 24
_POLL_SECONDS = 5.0


def seal(key: bytes, purpose: str, content: bytes) -> str:
    """Text that is safe in a URL, and opens only with the same key for the same purpose."""
    salt = os.urandom(_SALT_BYTES)
    sealed = salt + _cipher(key, salt).encrypt(bytes(12), content, purpose.encode())
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=")


def unseal(key: bytes, purpose: str, text: str) -> bytes | None:
    try:
        sealed = base64.urlsafe_b64decode(text + "==")
        salt, content = sealed[:_SALT_BYTES], sealed[_SALT_BYTES:]
        return _cipher(key, salt).decrypt(bytes(12), content, purpose.encode())
    except (ValueError, InvalidTag):
        return None


def _cipher(key: bytes, salt: bytes) -> AESGCM:
    """Each message has a key of its own, so there is no limit to how many one key may seal."""
    return AESGCM(HKDF(hashes.SHA256(), 32, salt, b"pillion").derive(key))


class KeySource:
    """Owns the key, and follows its Secret."""

    def __init__(self, kube: Kube, secret: Key) -> None:
        self._kube, self._secret = kube, secret
        self._key = b""
        self.listeners: list[Callable[[], None]] = []

    @property
    def key(self) -> bytes:
        if not self._key:
            raise Refused("unavailable", "the broker has not read its key; see its log")
        return self._key

    def is_ready(self) -> bool:
        return bool(self._key)

    async def run(self) -> None:
        problem = ""
        while True:
            try:
                await self._read()
                problem = ""
            except PillionError as error:
                if problem != (problem := str(error)):
                    log.warning("cannot read the key for users' logins", error=problem)
            await asyncio.sleep(_POLL_SECONDS)

    async def _read(self) -> None:
        label = f"Secret {'/'.join(self._secret)}"
        while True:
            if (body := await self._kube.get(SECRET, *self._secret)) is None:
                raise PillionError(f"{label} is missing; upgrade the release to create it again")
            if stored := (body.get("data") or {}).get(DATA_KEY):
                break
            data = {DATA_KEY: base64.b64encode(os.urandom(KEY_BYTES)).decode()}
            with contextlib.suppress(Conflict):
                await self._kube.replace(SECRET, body | {"data": data})
                log.info("made a key for users' logins", secret="/".join(self._secret))
        if len(key := base64.b64decode(stored)) < KEY_BYTES:
            raise PillionError(f'key "{DATA_KEY}" of {label} has under {KEY_BYTES} bytes')
        if key != self._key:
            self._key = key
            for listener in self.listeners:
                listener()
