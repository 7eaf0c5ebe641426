"""How talking to a server fails. The type says what may be done next.

Each message continues "server NAME: ..." and is safe to show: it never holds a header, a response
body, or an address that came from a Secret.
"""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Self

from pillion_core.errors import PillionError


class ServerError(PillionError):
    """The request failed, and sending it again would not help."""

    # The failure came while preparing, so the request itself was never sent.
    before_request = False

    def detached(self) -> Self:
        """A copy to keep. The original's traceback holds the messages of the call that failed."""
        copy = type(self).__new__(type(self), *self.args)
        vars(copy).update(vars(self))
        return copy


class AddressRefused(ServerError):
    """An address guard does not allow the connection."""


class ConnectFailed(ServerError):
    """The request never reached the server."""


class OutcomeUnknown(ServerError):
    """The request was sent and no answer came, so it must not be repeated."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}; the outcome is unknown, as the server may have acted")
        self.cause = cause


class SessionLost(ServerError):
    """The server has forgotten the session. The request may be sent again on a new one."""


class StaleSchema(ServerError):
    """The server wanted other Mcp-Param headers. List its tools again, then resend."""


class ListingFailed(ServerError):
    """The server was connected, but gave no usable list."""


class HttpStatus(ServerError):
    def __init__(
        self, status: int, *, retry_after: str | None = None, challenges: Sequence[str] = ()
    ) -> None:
        phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
        super().__init__(f"it answered HTTP {status}{phrase}{_ADVICE.get(status, '')}")
        self.status = status
        self.retry_after = retry_after
        self.challenges = list(challenges)


class Unauthorized(HttpStatus):
    """HTTP 401."""


class EraInDoubt(HttpStatus):
    """A refusal such as a server of the other protocol era gives. Connect again to find out."""


_ADVICE = {
    404: "; check the path in its address",
    421: ", so it does not accept the host name in its address. In a server built on the Python "
    "SDK, add that name to TransportSecuritySettings(allowed_hosts=...), or run it with "
    'host="0.0.0.0"',
}
