"""What the controller found out about an MCPServer, from which its status is made."""

from dataclasses import dataclass

from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.parts.authorization import AuthorizationStatus

# The reasons of failures that the status or the next attempt treats in a way of their own.
NOT_PROBED = "NotProbed"
PER_RUN_CREDENTIALS = "PerRunCredentials"
STARTING = "Starting"
TOOL_LISTING_FAILED = "ToolListingFailed"
TOOL_CREATION_FAILED = "ToolCreationFailed"


@dataclass(frozen=True)
class Finding:
    """What became of an MCPServer's present spec."""

    failure: Failure | None = None
    authorization: AuthorizationStatus | None = None
    # Added to the message of the Available condition.
    note: str = ""
    # Both are None unless the tools were listed. `unmatched` holds policy patterns that fit none.
    tool_count: int | None = None
    unmatched: tuple[str, ...] | None = None
