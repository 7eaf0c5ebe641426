"""UserLogin: one user's login to one MCPServer, with its tokens sealed under the broker's key."""

from typing import Annotated, Literal

from pydantic import Field

from pillion_kube.resources.base import Lenient, Name, Resource
from pillion_kube.resources.tool_approval import Moment, UserName

# Its value is the MCPServer's UID. A name can be too long for a label, and can be used again.
SERVER_LABEL = "pillion.dev/server-uid"

Phase = Literal["Pending", "Active", "Ended", "LoggedOut"]


class UserLoginSpec(Lenient):
    """Whose login this is."""

    server: Name
    """The MCPServer."""
    user: UserName
    """The user."""
    logout: bool = False
    """Set it to end the login. The broker then has the provider revoke its tokens."""


class UserLoginStatus(Lenient):
    """How the login stands."""

    phase: Phase = "Pending"
    """Pending has not been finished, and Active works. Ended and LoggedOut need a new login."""
    message: Annotated[str, Field(max_length=1024)] = ""
    """Why it has ended or, after a logout, why the provider did not revoke its tokens."""
    login_id: Annotated[str, Field(max_length=32)] = Field(default="", alias="loginID")
    """Changes each time that the user logs in."""
    logged_in_at: Moment | None = None
    """When the user last logged in."""
    updated_at: Moment | None = None
    """When the broker last changed the record, as for a refresh."""


class UserLogin(Resource):
    """A user's login to an MCPServer whose oauth.mode is perUser. Only the broker creates one."""

    spec: UserLoginSpec
    status: UserLoginStatus = UserLoginStatus()
    sealed: str = Field(default="", repr=False)
    """The tokens, which only the broker can decrypt, and only for this user and this MCPServer."""
