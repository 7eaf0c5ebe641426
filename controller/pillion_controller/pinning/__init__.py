"""Pinned tool definitions: the approvals that are rendered, and the review of each listing."""

from pillion_controller.kinds import CONFIG_MAP, Json
from pillion_controller.lookup import Lookup, Unresolved
from pillion_controller.pinning import record
from pillion_controller.pinning.reviewer import Reviewer
from pillion_controller.resources.mcpserver import MCPServer

__all__ = ["Reviewer", "pins", "stored"]


def stored(server: MCPServer, lookup: Lookup) -> Json | None:
    """The ConfigMap that holds the server's pins."""
    namespace, name = server.key
    return lookup.get(CONFIG_MAP, namespace, record.record_name(name))


def pins(server: MCPServer, lookup: Lookup) -> dict[str, str]:
    """Tool name to approved digest. Before the first discovery, nothing is approved."""
    found = stored(server, lookup)
    try:
        return record.approved(found) if found else {}
    except record.RecordError as error:
        raise Unresolved(str(error)) from None
