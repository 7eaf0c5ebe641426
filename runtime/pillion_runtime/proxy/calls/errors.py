"""The ways in which the proxy itself ends a call, or asks for another attempt."""

from pillion_core.mcp import wire
from pillion_core.mcp.wire import Fields, RpcError
from pillion_core.server_errors import NotRun, ServerError
from pillion_core.text import visible


class Refused(NotRun):
    """The proxy did not send the request. For a tool, the model reads why in the result."""


class StateLost(Refused):
    """The request is a write, and the session that its caller had prepared is gone."""


class Denied(Refused):
    """A person would not approve the call."""


class Undecided(Refused):
    """Nobody approved or denied the call in time."""


class InputNeeded(Refused):
    """The proxy has a question of its own. A modern caller gets `result`, and repeats the call."""

    def __init__(self, why: str, result: Fields) -> None:
        super().__init__(why)
        self.result = result


class Outdated(NotRun):
    """What the attempt was prepared with has changed, so it may be prepared and made again."""


class TermsChanged(Refused):
    """The tool's rules, gates, fixed values or filters are not those that the call has passed."""


class TimedOut(ServerError):
    """The call's deadline has passed."""


class Rejected(RpcError):
    """The proxy's own protocol error about a call, as opposed to a server's."""


class UnknownTool(Rejected):
    """The pod has no such tool, or may not use it."""

    def __init__(self, name: str, why: str = "") -> None:
        super().__init__(wire.INVALID_PARAMS, f"Unknown tool: {visible(name, limit=200)}{why}")


class InputRefused(ServerError):
    """The caller would not answer what the server asked."""
