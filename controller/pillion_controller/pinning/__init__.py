"""Pinned tool definitions: the approvals that are rendered, and the review of each listing."""

from pillion_controller.kinds import CONFIG_MAP
from pillion_controller.lookup import Lookup, Unresolved
from pillion_controller.pinning import record
from pillion_controller.pinning.reviewer import Reviewer
from pillion_controller.resources.mcpserver import MCPServer

__all__ = ["Reviewer", "pins"]


def pins(server: MCPServer, lookup: Lookup) -> dict[str, str]:
    """Tool name to approved digest. Before the first discovery, nothing is approved."""
    namespace, name = server.key
    stored = lookup.get(CONFIG_MAP, namespace, record.record_name(name))
    try:
        return record.approved(stored) if stored else {}
    except record.RecordError as error:
        raise Unresolved(str(error)) from None
