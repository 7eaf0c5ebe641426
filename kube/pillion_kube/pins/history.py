"""Whether a server has had pins before. If it has, missing pins were lost and approve nothing.

The fact is kept twice on the MCPServer, apart from the pins. The status survives `kubectl replace`,
and the annotation survives a restore from a backup.
"""

from pillion_kube.resources.mcpserver import MCPServer

ANNOTATION = "pillion.dev/pinned"


def was_pinned(server: MCPServer) -> bool:
    status = server.status
    if ANNOTATION in server.metadata.annotations:
        return True
    if status.pillion and status.pillion.pinned is not None:
        return status.pillion.pinned
    # An earlier release recorded nothing. It pinned a server as soon as it listed its tools.
    generations = {condition.observed_generation for condition in status.conditions}
    was_listed = status.tool_count is not None and server.metadata.generation in generations
    return server.spec.pillion.tools.pin and was_listed
