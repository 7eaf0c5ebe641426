"""Only a JWT that the issuer signed passes, and its claims are judged as PyJWT judges them."""

import time

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.utils import base64url_encode

from benchmarks.fuzz.inputs import APART
from pillion_controller.broker.issuers import jwts
from pillion_controller.broker.refusal import Refused

SEEDS = (
    b'{"alg":"EdDSA"}\xff{"sub":"user","aud":"chat","exp":99999999999}',
    b'{"alg":"EdDSA","kid":"k","typ":"JWT"}\xff{"sub":"u","aud":["a","chat"],"exp":9e10,"nbf":1}',
    b'{"alg":"none","jwk":{}}\xff{}',
)
WORDS = (
    *(b'"crit":["b64"],', b'"b64":false,', b'"kid":[],', b'"exp":1,', b'"nbf":9e10,', b"HS256"),
    *(b"RS256", b"ES256", b"null", b"true", b"1e999", b"[[", b"\\u001b", b"\\ud800", b".", APART),
)
MAX_INPUT = 300
PRIVATE = Ed25519PrivateKey.from_private_bytes(bytes(32))
KEYS = [jwt.algorithms.OKPAlgorithm.to_jwk(PRIVATE.public_key(), as_dict=True) | {"kid": "k"}]


def _user(text: str) -> str | None:
    try:
        token = jwts.parse(text)
        if not jwts.is_signed(token, KEYS):
            return None
        jwts.expiry(token.claims, ["chat"], time.time())
        return jwts.subject(token.claims, "sub")
    except Refused as refused:
        assert refused.refusal.message.isprintable()
        return None


def check(data: bytes) -> None:
    assert _user(data.decode("latin-1")) is None
    header, _, claims = data.partition(APART)
    signed = b".".join(map(base64url_encode, (header, claims)))
    signature = base64url_encode(PRIVATE.sign(signed))
    assert _user(f"{signed.decode()}.") is None
    other = b".".join(map(base64url_encode, (header, claims + b" ")))
    assert _user(f"{other.decode()}.{signature.decode()}") is None
    text = f"{signed.decode()}.{signature.decode()}"
    if (user := _user(text)) is not None:
        # Pillion reads none of these claims, and passes over an audience that is not text.
        unread = dict.fromkeys(("verify_iat", "verify_jti", "verify_aud"), False)
        options = {"require": ["exp", "sub"], **unread}
        found = jwt.decode(text, PRIVATE.public_key(), ["EdDSA"], options=options, leeway=60)
        assert found["sub"] == user
        assert "chat" in (found["aud"] if isinstance(found["aud"], list) else [found["aud"]])
