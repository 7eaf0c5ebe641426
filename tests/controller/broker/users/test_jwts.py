"""Which JWTs pass, given their issuer's keys."""

import base64
import contextlib
import hmac
import json

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from hypothesis import given
from hypothesis import strategies as st

from pillion_controller.broker.issuers import jwts
from pillion_controller.broker.refusal import Refused

NOW = 1000
CLAIMS = {"sub": "ada", "aud": "chat", "exp": NOW + 1}
RSA = rsa.generate_private_key(65537, 2048)
KEYS = {
    "RS256": RSA,
    "PS512": RSA,
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


def published(key, algorithm="RS256", **fields):
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), True) | fields


def encoded(*parts):
    raw = (part if isinstance(part, bytes) else json.dumps(part).encode() for part in parts)
    return ".".join(base64.urlsafe_b64encode(each).decode().rstrip("=") for each in raw)


def is_signed(text, *keys):
    return jwts.is_signed(jwts.parse(text), jwts.signing_keys({"keys": list(keys)}))


@pytest.mark.parametrize("algorithm", KEYS)
def test_a_signature_holds_for_its_own_key_and_its_own_claims(algorithm):
    text = jwt.encode(CLAIMS, KEYS[algorithm], algorithm)
    others = [published(key, name) for name, key in KEYS.items() if key is not KEYS[algorithm]]
    own = published(KEYS[algorithm], algorithm)
    assert is_signed(text, *others, own) and not is_signed(text, *others)
    header, _, signature = text.split(".")
    assert not is_signed(f"{header}.{encoded(CLAIMS | {'sub': 'bob'})}.{signature}", own)


@pytest.mark.parametrize("algorithm", ["none", "None", "HS256", None, ["RS256"]])
def test_no_signature_and_one_made_with_the_public_key_are_refused(algorithm):
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    signed = encoded({"alg": algorithm}, CLAIMS)
    mac = hmac.digest(RSA.public_key().public_bytes(*form), signed.encode(), "sha256")
    for signature in (b"", mac):
        with pytest.raises(Refused, match="must be signed with one of RS256"):
            jwts.parse(f"{signed}.{encoded(signature)}")


@pytest.mark.parametrize("fields", [{"kid": "other"}, {"use": "enc"}, {"alg": "PS256"}])
def test_a_key_serves_only_as_it_is_published(fields):
    text = jwt.encode(CLAIMS, RSA, "RS256", {"kid": "one", "jwk": published(RSA)})
    assert is_signed(text, published(RSA, kid="one"))
    assert not is_signed(text, published(RSA, kid="one") | fields)


@pytest.mark.filterwarnings("ignore:The RSA key")
def test_a_short_key_signs_nothing():
    short = rsa.generate_private_key(65537, 1024)
    assert not is_signed(jwt.encode(CLAIMS, short, "RS256"), published(short))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"exp": NOW}, "has expired"),
        ({"exp": None}, "must have an exp"),
        ({"exp": "2000"}, "must be numbers"),
        ({"exp": 10**400}, "must be numbers"),
        ({"nbf": NOW + 61}, "is not valid yet"),
        ({"aud": "chatter"}, "is for chatter, and not for chat or web"),
        ({"aud": None}, "is for no audience"),
        ({"aud": [["chat"], "\x1b"]}, "and not for chat"),
    ],
)
def test_a_jwt_must_be_valid_now_for_one_of_the_audiences(change, cause):
    fine = CLAIMS | {"nbf": NOW + 60, "aud": ["mail", "web"]}
    assert jwts.expiry(fine, ["chat", "web"], NOW) == NOW + 1
    with pytest.raises(Refused, match=cause) as refusal:
        jwts.expiry(CLAIMS | change, ["chat", "web"], NOW)
    assert refusal.value.refusal.code == "bad-user" and str(refusal.value).isprintable()


def test_a_subject_is_text_and_an_address_counts_only_if_it_is_not_known_to_be_unverified():
    assert jwts.subject({"email": "a@b.c"}, "email") == "a@b.c"
    for value in (None, "", 7, "a" * 1025):
        with pytest.raises(Refused, match="in the claim oid"):
            jwts.subject({"sub": "ada", "oid": value}, "oid")
    for verified in (False, "false"):
        with pytest.raises(Refused, match="not verified"):
            jwts.subject({"email": "a@b.c", "email_verified": verified}, "email")


@pytest.mark.parametrize(
    "text",
    ["", "a.b", "é.a.b", "a.b.c.d.e", encoded([], {}, b""), encoded({}, b"[" * 9000, b"")],
    ids=range(6),
)
def test_what_is_no_jwt_is_refused_without_being_quoted(text):
    with pytest.raises(Refused, match=r"^the user's JWT is not a signed JWT$"):
        jwts.parse(text)


@given(
    st.dictionaries(st.sampled_from(["kid", "crit", "b64", "typ"]), JSON),
    st.dictionaries(st.sampled_from(["exp", "nbf", "aud", "sub"]), JSON),
    st.dictionaries(
        st.sampled_from(["kty", "n", "e", "crv", "x", "y", "kid", "alg"]), JSON, max_size=2
    ),
    st.sampled_from(list(KEYS)),
)
def test_no_header_claim_or_key_gives_anything_but_a_refusal(header, claims, damage, algorithm):
    with contextlib.suppress(Refused):
        token = jwts.parse(encoded(header | {"alg": algorithm}, claims, b"signature"))
        assert not jwts.is_signed(token, [published(KEYS[algorithm], algorithm) | damage])
        jwts.expiry(token.claims, ["chat"], NOW)
        jwts.subject(token.claims, "sub")
