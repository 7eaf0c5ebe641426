"""The checks of one JWT, given its issuer's keys. They do no I/O."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jwt
import msgspec
from jwt.utils import base64url_decode

from pillion_controller.broker.refusal import Refused
from pillion_core.mcp import json_shape
from pillion_core.text import visible

# Public-key algorithms only. With an HMAC, anyone could sign with the issuer's public key.
ALGORITHMS = (
    *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
)
MAX_KEYS = 100
MAX_DEPTH = 32
MAX_SUBJECT_LENGTH = 1024
# How far an issuer's clock may be ahead. An expiry gets no such allowance.
SKEW_SECONDS = 60

Claims = dict[str, Any]


class Unverified(NamedTuple):
    """What a JWT says, before its signature has been checked."""

    text: str
    algorithm: str
    key_id: object
    claims: Claims


def bad(cause: str) -> Refused:
    return Refused("bad-user", f"the user's JWT {cause}")


def parse(text: str) -> Unverified:
    try:
        first, second, _ = text.encode("ascii").split(b".")
        header, claims = _object(first), _object(second)
    except ValueError:
        raise bad("is not a signed JWT") from None
    if header.get("alg") not in ALGORITHMS:
        raise bad(f"must be signed with one of {', '.join(ALGORITHMS)}")
    return Unverified(text, header["alg"], header.get("kid"), claims)


def _object(part: bytes) -> Claims:
    data = base64url_decode(part)
    if json_shape.deeper_than(data, MAX_DEPTH):
        raise ValueError
    return msgspec.json.decode(data, type=Claims)


def signing_keys(document: Claims) -> list[Claims]:
    """The keys of a JWK set that are for signatures."""
    listed = document.get("keys")
    keys = (key for key in listed if isinstance(key, dict)) if isinstance(listed, list) else ()
    return [key for key in keys if key.get("use", "sig") == "sig" and "d" not in key][:MAX_KEYS]


def candidates(token: Unverified, keys: Sequence[Claims]) -> list[Claims]:
    return [key for key in keys if token.key_id in (None, key.get("kid"))]


def is_signed(token: Unverified, keys: Sequence[Claims]) -> bool:
    """A key that a JWT carries or points to in its header is never looked at."""
    for key in candidates(token, keys):
        if key.get("alg", token.algorithm) != token.algorithm:
            continue
        try:
            jwt.api_jws.decode_complete(
                token.text,
                jwt.PyJWK(key, token.algorithm),
                [token.algorithm],
                options={"verify_signature": True, "enforce_minimum_key_length": True},
            )
        except (jwt.PyJWTError, ValueError, TypeError):
            continue
        return True
    return False


def expiry(claims: Claims, audiences: Collection[str], now: float) -> float:
    """When the JWT expires. Raises unless it is valid now, for one of the audiences."""
    ends, begins = _moment(claims.get("exp")), _moment(claims.get("nbf", 0))
    if ends is None or begins is None:
        raise bad("must have an exp, and exp and nbf must be numbers")
    if ends <= now:
        raise bad("has expired")
    if begins > now + SKEW_SECONDS:
        raise bad("is not valid yet")
    given = claims.get("aud")
    named = [each for each in (given if isinstance(given, list) else [given]) if each is not None]
    if not any(isinstance(each, str) and each in audiences for each in named):
        shown = visible(", ".join(map(str, named)), limit=200) or "no audience"
        raise bad(f"is for {shown}, and not for {' or '.join(audiences)}")
    return ends


def _moment(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e15:
        return value
    return None


def subject(claims: Claims, claim: str) -> str:
    value = claims.get(claim)
    if not (isinstance(value, str) and 0 < len(value) <= MAX_SUBJECT_LENGTH):
        raise bad(
            f"must name its user in the claim {claim}, of up to {MAX_SUBJECT_LENGTH} characters"
        )
    # At many issuers, anyone can claim an address until it is checked.
    if claim == "email" and claims.get("email_verified", True) not in (True, "true"):
        raise bad("names its user by an email address that is not verified")
    return value
