"""What the broker and the sidecar both make of a token endpoint's answer."""

import math
import re

# For a token whose provider does not say how long it lasts.
ASSUMED_SECONDS = 300.0
# So that a provider's own decision takes effect, however long its tokens last.
LONGEST_SECONDS = 3600.0
MARGIN_SECONDS = 60.0

_ADVICE = {
    "unauthorized_client": "allow the client this grant at the provider",
    "unsupported_grant_type": "check the flow in spec.pillion.oauth",
    "invalid_target": "check the audience in spec.pillion.oauth, or set sendResource: false there",
    "invalid_scope": "check spec.pillion.oauth.scopes",
    "interaction_required": "the user must sign in again, and meet the provider's conditions",
    "consent_required": "the user or an administrator must consent to the client's access",
}


def usable_seconds(expires_in: object) -> float:
    """For how long a token is sent. That ends before the token does, so that none expires on the
    way."""
    try:
        life = float(str(expires_in))
    except ValueError:
        life = math.nan
    life = min(life, LONGEST_SECONDS) if life > 0 else ASSUMED_SECONDS
    return life - min(MARGIN_SECONDS, life / 4)


def explained(refusal: str, code: str | None, description: str, **advice: str) -> str:
    """A refusal with its way out. `advice` has that for more error codes.

    The provider's description may quote the request, so only Entra's number is kept of it.
    """
    if number := re.match(r"AADSTS[0-9]{1,10}\b", description):
        refusal += f", with {number[0]}"
    return "; ".join(filter(None, [refusal, (_ADVICE | advice).get(code or "")]))
