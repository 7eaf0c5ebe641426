"""A verified user, and the issuer's entry in the chart's `broker.userIssuers`."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from pillion_core.text import visible
from pillion_kube.resources.tool_approval import UserName

_DISPLAY_CLAIMS = ("email", "preferred_username", "name")
_Text = Annotated[str, msgspec.Meta(min_length=1, max_length=2048)]


class Trust(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """An issuer whose JWTs name users."""

    issuer: _Text
    # A JWT must be for one of these.
    audiences: Annotated[tuple[_Text, ...], msgspec.Meta(min_length=1)]
    subject_claim: _Text = "sub"
    # PEM certificates of a private CA.
    ca: str = ""
    # Other issuers that may be sent these JWTs, to exchange them.
    exchange_at: tuple[_Text, ...] = ()
    # The broker's client at the issuer, with which whoever opens a login link signs in.
    client_id: str = msgspec.field(default="", name="clientID")
    client_secret_file: str = ""


@dataclass(frozen=True)
class User:
    """Whom a JWT proves."""

    issuer: str
    subject: str
    claims: dict[str, Any] = field(repr=False)
    expires_at: float
    jwt: str = field(repr=False)
    trust: Trust = field(repr=False)

    @property
    def name(self) -> UserName:
        """The user as a record shows them."""
        given = (self.claims.get(claim) for claim in _DISPLAY_CLAIMS)
        display = next((each for each in given if each and isinstance(each, str)), self.subject)
        return UserName(issuer=self.issuer, subject=self.subject, display=visible(display)[:256])
