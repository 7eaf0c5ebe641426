"""The person whom a request acts for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pillion_core import conventions
from pillion_core.mcp import wire
from pillion_core.mcp.wire import RpcError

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
