"""The list of issuers: reading it, and finding the one that a JWT names."""

import ssl
from collections.abc import Sequence

import msgspec

from pillion_controller.broker.issuers import jwts
from pillion_controller.broker.issuers.issuer import Issuer
from pillion_controller.broker.user import Trust, User
from pillion_controller.probing.hooks import Context
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.login import urls

MAX_ISSUERS = 16


def parse(text: str) -> tuple[Trust, ...]:
    """Reads the JSON of `--user-issuers`. Raises a PillionError that names what is wrong."""
    try:
        listed = msgspec.json.decode(text, type=tuple[Trust, ...])
    except (ValueError, RecursionError) as error:
        raise PillionError(visible(str(error), limit=300)) from None
    if len(listed) > MAX_ISSUERS:
        raise PillionError(f"there can be {MAX_ISSUERS} issuers at most")
    trusts = tuple(map(_checked, listed))
    for index, trust in enumerate(trusts):
        if any(urls.same_issuer(trust.issuer, other.issuer) for other in trusts[:index]):
            raise PillionError(f"{trust.issuer} is listed twice; give one entry both audiences")
    return trusts


def _checked(trust: Trust) -> Trust:
    issuer = trust.issuer.strip()
    if not urls.is_plain(issuer) or set("?#") & set(issuer):
        raise PillionError(f'the issuer "{visible(issuer, limit=200)}" is not a plain http(s) URL')
    ca = "".join(f"{line.strip()}\n" for line in trust.ca.removeprefix("\ufeff").splitlines())
    try:
        if trust.ca:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=ca)
    except (ssl.SSLError, ValueError, TypeError):
        raise PillionError(f"the ca of {issuer} must hold certificates in PEM") from None
    return msgspec.structs.replace(
        trust,
        issuer=issuer,
        audiences=tuple(map(str.strip, trust.audiences)),
        subject_claim=trust.subject_claim.strip(),
        ca=ca,
        client_id=trust.client_id.strip(),
    )


class Issuers:
    """All that the broker trusts to name users."""

    def __init__(self, context: Context, trusts: Sequence[Trust]) -> None:
        self._issuers = [Issuer(context, trust) for trust in trusts]

    def find(self, name: object) -> Issuer:
        for issuer in self._issuers:
            if isinstance(name, str) and urls.same_issuer(issuer.trust.issuer, name):
                return issuer
        shown = visible(name, limit=200) if isinstance(name, str) else "no issuer"
        raise jwts.bad(f"is from {shown}, which is not in the chart's broker.userIssuers")

    async def verify(self, text: str) -> User:
        token = jwts.parse(text)
        issuer = self.find(token.claims.get("iss"))
        return await issuer.verify(token, issuer.trust.audiences)
