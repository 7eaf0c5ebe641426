"""Seals a Query's plan for the sidecars of its namespace, with the key in their config Secret.

The plan travels in the Query's status and through the broker, and neither can read or change it.
"""

import base64
import hmac

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from pillion_core.errors import PillionError
from pillion_core.query_api import Plan


class SealError(PillionError):
    """The plan does not open here. It may for another sidecar, or for this one a moment later."""


def seal(plan: Plan, key: bytes, uid: str) -> str:
    """`key` is the content of `TASK_KEY`. An equal plan gives equal text, which saves a write."""
    data = msgspec.json.encode(plan, order="deterministic")
    return base64.b64encode(_cipher(key).encrypt(data, [uid.encode()])).decode()


def unseal(sealed: str, key: bytes, uid: str) -> Plan:
    try:
        data = _cipher(key).decrypt(base64.b64decode(sealed), [uid.encode()])
    except (InvalidTag, ValueError):
        raise SealError("the Query was not sealed with this sidecar's key") from None
    try:
        return msgspec.json.decode(data, type=Plan)
    except msgspec.DecodeError:
        raise SealError("the Query needs a newer sidecar; restart the executor's pod") from None


def _cipher(key: bytes) -> AESSIV:
    # The ids of tasks are sealed with the same file, so each use derives a key of its own.
    return AESSIV(hmac.digest(key.strip(), b"pillion query plan", "sha512"))
