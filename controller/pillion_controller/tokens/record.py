"""What the controller keeps in a token Secret beside the tokens, under `<access key>.pillion`.

This is a stored format. It only grows, and a reader ignores fields that it does not know. It names
tokens by fingerprint, which shows when someone has replaced them by hand.
"""

import hashlib
from typing import Literal

import msgspec

VERSION = 1
KEY_SUFFIX = ".pillion"


class _Stored(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """A part of the record. Its repr shows no field, since a repr ends up in tracebacks."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class Endpoints(_Stored, frozen=True):
    """The only places that a grant's refresh token and client secret are ever sent to."""

    issuer: str
    token: str
    revocation: str | None = None
    auth_methods: tuple[str, ...] = ()


class Client(_Stored, frozen=True):
    """Where the client in the Secret comes from."""

    id: str
    issuer: str
    token_endpoint: str
    kind: Literal["pre_registered", "metadata_document", "dynamic"] = "pre_registered"
    auth_method: str | None = None
    redirect_uri: str | None = None
    secret_expires_at: float | None = None


class Grant(_Stored, frozen=True):
    """What the tokens in the Secret are bound to, and how far their refresh has got."""

    tokens: tuple[str, ...]
    # The fingerprint of the address that they were first used for.
    address: str
    issued_at: float
    # Both are None for tokens that were put in by hand, until discovery has succeeded.
    resource: str | None = None
    endpoints: Endpoints | None = None
    scopes: tuple[str, ...] = ()
    # False once a refresh has left the refresh token as it was.
    rotates: bool = True
    # When a controller set out to redeem the refresh token.
    claimed_at: float | None = None
    # Why the refresh token cannot be used again.
    ended: str | None = None
    # For client credentials: the MCPServer that asked, and a fingerprint of what it asked for.
    minted_by: str | None = None
    minted_with: str | None = None
    # The private key that the tokens are bound to, for a server that demands DPoP.
    dpop_key: str | None = None

    @property
    def ended_in_doubt(self) -> bool:
        """Stored records may say that a refresh got no answer. Such a login is not over."""
        return (self.ended or "").endswith("may have been redeemed and is not sent again")


class Login(_Stored, frozen=True):
    """The latest login. Only `waiting` can become `redeeming`, which makes it finish once."""

    id: str
    server_uid: str
    address: str
    expires_at: float
    phase: Literal["waiting", "redeeming", "finished", "failed"] = "waiting"
    message: str = ""
    # The rest is dropped as soon as the callback arrives.
    state: str | None = None
    pending: str | None = None
    demands_dpop: bool = False


class Record(_Stored, frozen=True):
    """The whole stored value."""

    version: int
    grant: Grant | None = None
    client: Client | None = None
    login: Login | None = None
    # Refresh tokens that were sent to the provider. It outlives grants, since a manifest that is
    # applied again, or a restored backup, can bring one back.
    spent: tuple[str, ...] = ()


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def dumps(record: Record) -> bytes:
    return msgspec.json.encode(record)


def loads(data: bytes) -> Record | None:
    """None if the record is damaged, or from a format that this release does not know."""
    try:
        record = msgspec.json.decode(data, type=Record) if data else Record(VERSION)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return record if record.version == VERSION else None
