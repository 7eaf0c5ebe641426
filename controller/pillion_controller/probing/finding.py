"""What the controller found out about an MCPServer, from which its status is made."""

from dataclasses import dataclass

from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.parts.authorization import AuthorizationStatus

# The reasons of failures that the status or the next attempt treats in a way of their own.
NOT_PROBED = "NotProbed"
PER_RUN_CREDENTIALS = "PerRunCredentials"
PER_USER_CREDENTIALS = "PerUserCredentials"
PER_POD_CREDENTIALS = "PerPodCredentials"
STARTING = "Starting"
TOOL_LISTING_FAILED = "ToolListingFailed"
TOOL_CREATION_FAILED = "ToolCreationFailed"
# The server is up, and rightly refuses the controller, which lacks the callers' own credentials.
OWN_CREDENTIALS = (PER_RUN_CREDENTIALS, PER_USER_CREDENTIALS, PER_POD_CREDENTIALS)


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

    @property
    def is_unlistable(self) -> bool:
        """Whether the server is up, and lists its tools only to its callers."""
        return self.failure is not None and self.failure.reason in OWN_CREDENTIALS
