"""How talking to a server fails. The type says what may be done next.

Each message continues "server NAME: ..." and is safe to show: it never holds a header, a response
body, or an address that came from a Secret.
"""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Self

from pillion_core.errors import PillionError

UNKNOWN = "the outcome is unknown, as the server may have acted"


class ServerError(PillionError):
    """The request failed, and sending it again would not help."""

    # The failure came while preparing, so the request itself was never sent.
    before_request = False
    # The request reached the server, which may have acted on it.
    _may_follow_action = True

    @property
    def may_have_run(self) -> bool:
        return self._may_follow_action and not self.before_request

    def detached(self) -> Self:
        """A copy to keep. The original's traceback holds the messages of the call that failed."""
        copy = type(self).__new__(type(self), *self.args)
        vars(copy).update(vars(self))
        return copy


class NotRun(ServerError):
    """The server certainly did not act on the request."""

    _may_follow_action = False


class AddressRefused(NotRun):
    """An address guard does not allow the connection."""


class ConnectFailed(NotRun):
    """The request never reached the server."""


class ConnectionRefused(ConnectFailed):
    """Nothing listens at the server's address. `fact` is the message without its likely causes."""

    def __init__(self, fact: str, causes: str) -> None:
        super().__init__(f"{fact}; {causes}")
        self.fact = fact


class Declined(NotRun):
    """The server answered the opening request, but not as this era's or transport's servers do."""


class OpeningRefused(Declined):
    """The server answered the opening request with a JSON-RPC error."""


class SessionLost(NotRun):
    """The server has forgotten the session. The request may be sent again on a new one."""


class StaleSchema(NotRun):
    """The server wanted other Mcp-Param headers. List its tools again, then resend."""


class OutcomeUnknown(ServerError):
    """The request was sent and no answer came, so it must not be repeated."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}; {UNKNOWN}")
        self.cause = cause


class ListingFailed(ServerError):
    """The server was connected, but gave no usable list."""


class ListingRefused(ListingFailed):
    """The server answered the request for a list with a JSON-RPC error."""


class HttpStatus(ServerError):
    """An HTTP error status that came with no answer to the request."""

    def __init__(
        self, status: int, *, retry_after: str | None = None, challenges: Sequence[str] = ()
    ) -> None:
        phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
        super().__init__(f"it answered HTTP {status}{phrase}{_ADVICE.get(status, '')}")
        self.status = status
        self.retry_after = retry_after
        self.challenges = list(challenges)
        self._may_follow_action = status not in (401, 403, 429)


class Unauthorized(HttpStatus):
    """HTTP 401."""


def may_be_about_credentials(error: ServerError | None) -> bool:
    """Whether the server is there, and might have answered somebody else."""
    if isinstance(error, HttpStatus):
        return error.status in (400, 401, 403)
    # A bare 400 for a missing header cannot be told from one for a session.
    return isinstance(error, Declined | ListingRefused | SessionLost)


_ADVICE = {
    404: "; check the path in its address",
    421: ", so it does not accept the host name in its address. In a server built on the Python "
    "SDK, add that name to TransportSecuritySettings(allowed_hosts=...), or run it with "
    'host="0.0.0.0"',
}
