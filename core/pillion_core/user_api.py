"""What a sidecar and the broker say to each other about users. Like `broker_api`, it only grows.

Callers, repeats and refusals are as in `broker_api`.

    POST /v1/users/verify   Verify        Verified   Checks a user's JWT
    POST /v1/users/token    TokenRequest  Token      That user's token for a server, or a link
    POST /v1/users/check    Stamps        Stamps     Which of the answers it holds are outdated

A sidecar keeps each answer for its `seconds`, so that a call needs no request of these. While it
holds any stamp, it sends them all every `CHECK_SECONDS`, and drops the answers whose stamps come
back. That is how it learns of a logout and of a finished login.
"""

import hashlib
from typing import Annotated, Any

import msgspec

VERIFY_PATH = "/v1/users/verify"
TOKEN_PATH = "/v1/users/token"
CHECK_PATH = "/v1/users/check"

MAX_JWT_LENGTH = 16 << 10
# The most in one request. A sidecar that holds more sends several.
MAX_STAMPS = 5000
CHECK_SECONDS = 2.0
# The broker answers within this time, even if an issuer or a provider is slower.
ANSWER_SECONDS = 25.0

Jwt = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_JWT_LENGTH)]
_Short = Annotated[str, msgspec.Meta(max_length=64)]


class _Message(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """Has camelCase keys. A reader ignores those that it does not know."""

    def __repr__(self) -> str:
        # These hold credentials, and a repr ends up in tracebacks.
        return f"{type(self).__name__}(...)"


class Verify(_Message, frozen=True):
    """A JWT that a request named its user by. One that fails is refused with "bad-user"."""

    jwt: Jwt


class Verified(_Message, frozen=True):
    """The user that a JWT proves."""

    issuer: str
    # The value of the issuer's `subjectClaim`, which need not be `sub`.
    subject: str
    claims: dict[str, Any]
    # Until the JWT expires, by the broker's clock.
    seconds: float


class TokenRequest(_Message, frozen=True):
    """Asks for a user's token for a server whose mode is perUser or exchange."""

    jwt: Jwt
    # The server's name in the config.
    server: Annotated[str, msgspec.Meta(min_length=1, max_length=320)]
    # The `digest` of the URL that the token will be sent to. If the MCPServer has another address
    # by now, the request is refused with "outdated".
    address: _Short
    # The `digest` of a token that the server answered with 401. It is not handed out again.
    rejected: _Short = ""


class Token(_Message, frozen=True):
    """Has either `access_token` or `login_url`. It holds only for the address that was named."""

    # For how long the answer may be used. It ends before the token or the link does.
    seconds: float
    access_token: str = ""
    # Where this user, and nobody else, can log in. It holds no credential.
    login_url: str = ""
    # Empty if no logout or login can outdate the answer.
    stamp: _Short = ""


class Stamps(_Message, frozen=True):
    """The stamps that a sidecar holds or, in the answer, those of them that are outdated."""

    stamps: Annotated[tuple[_Short, ...], msgspec.Meta(max_length=MAX_STAMPS)] = ()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
