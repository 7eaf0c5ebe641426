"""The person whom a request acts for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pillion_core import conventions
from pillion_core.mcp import wire
from pillion_core.mcp.wire import RpcError
from pillion_core.server_errors import NotRun

# An issuer and a subject.
UserKey = tuple[str, str]


@dataclass(frozen=True, slots=True)
class User:
    """What the broker has verified about one JWT."""

    issuer: str
    subject: str
    claims: Mapping[str, object] = field(repr=False)
    jwt: str = field(repr=False)
    # On the monotonic clock.
    expires: float

    @property
    def key(self) -> UserKey:
        return self.issuer, self.subject


class UserRefused(RpcError):
    """A request names a user, and that could not be verified."""

    def __init__(self, problem: str, *, may_pass: bool = False) -> None:
        """With `may_pass`, the JWT has not been judged, so the same request may succeed later."""
        code = wire.INTERNAL_ERROR if may_pass else wire.INVALID_PARAMS
        super().__init__(code, f"{conventions.USER_HEADER} refused: {problem}")
        self.may_pass = may_pass


class NoToken(NotRun):
    """There is no token to send for the request. That says nothing about the server."""


class UserNeeded(NoToken):
    """The server is called only as a user, and the request names none."""

    def __init__(self) -> None:
        super().__init__(
            "it is called only as a user, and the request names none; send the user's JWT in the "
            f'header {conventions.USER_HEADER} or in _meta["{conventions.USER_META}"]'
        )


class LoginNeeded(NoToken):
    """The user has no login at the server. The message has no link, since it may be logged."""

    def __init__(self, url: str) -> None:
        super().__init__("the user has not logged in to it")
        self.url = url
