"""Approval gates on Tools. No sidecar can ask for approval, so a gated tool is denied to every pod.

A gate is rendered as one more `deny` pattern of its server, which older sidecars enforce too.
"""

import glob
from collections.abc import Mapping

from msgspec.structs import replace

from pillion_controller.render import tools
from pillion_core import config
from pillion_kube.resources.kinds import TOOL, Key
from pillion_kube.resources.lookup import Lookup

# The server's own name for each gated tool, and why it is withheld.
Gates = Mapping[str, str]


def in_namespace(lookup: Lookup, namespace: str) -> dict[Key, dict[str, str]]:
    """The gates that a namespace's Tools set, by the server as each Tool refers to it.

    The Tools are not validated, so that a gate holds even on one that this release cannot read.
    """
    found: dict[Key, dict[str, str]] = {}
    gated = filter(tools.is_gated, lookup.all(TOOL, namespace))
    for body in sorted(gated, key=lambda body: body["metadata"]["name"]):
        binding = body["spec"].get("mcp") or {}
        reference = binding.get("mcpServerRef") or {}
        server = reference.get("namespace") or namespace, reference.get("name", "")
        found.setdefault(server, {})[tools.bound_name(body)] = (
            f"Tool {namespace}/{body['metadata']['name']} requires approval of its calls, "
            "which Pillion cannot ask for"
        )
    return found


def enforce(server: config.ServerConfig, gates: Gates) -> config.ServerConfig:
    if not gates or server.withheld:
        return server
    reasons = {glob.escape(tool): reason for tool, reason in sorted(gates.items())}
    policy = replace(server.tools, deny=(*server.tools.deny, *reasons), reasons=reasons)
    return replace(server, tools=policy)
