"""Manifests for the controller's tests, beside those that all cluster tests share."""

from pillion_core.conventions import API_VERSION

# Definitions that servers really list, and that a strict client would reject.
MALFORMED_TOOLS = [
    {"name": "empty", "inputSchema": {}},
    {"name": "none"},
    {"name": "null", "inputSchema": None, "description": None, "annotations": None},
    {"name": "text", "inputSchema": '{"type": "object"}', "outputSchema": True},
    {"name": "nulls", "inputSchema": {"type": None, "properties": None, "required": [None]}},
    {"name": "wrong", "description": ["a"], "title": 1, "annotations": {"readOnlyHint": "true"}},
    {"name": "blank", "description": "", "title": "", "annotations": [], "outputSchema": {}},
]


def resource(kind, name, spec):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def tool(name, server, tool_name="search", namespace=None):
    reference = {"name": server, **({"namespace": namespace} if namespace else {})}
    binding = {"mcpServerRef": reference, "toolName": tool_name}
    return resource("Tool", name, {"type": "mcp", "mcp": binding})


def gated(manifest, **approval):
    return {**manifest, "spec": {**manifest["spec"], "approval": approval or {"required": True}}}


def agent(name, *tools, **spec):
    entries = [{"type": "mcp", "name": each} if isinstance(each, str) else each for each in tools]
    return resource("Agent", name, {"tools": entries, **spec})


def override(headers, **selector):
    """A dict among the headers' values is a valueFrom."""
    entries = [
        {"name": name, "value": {"valueFrom" if isinstance(value, dict) else "value": value}}
        for name, value in headers.items()
    ]
    return {"resourceType": "mcpserver", "headers": entries, "labelSelector": selector}


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def from_config_map(name, key):
    return {"configMapKeyRef": {"name": name, "key": key}}


def with_metadata(manifest, **metadata):
    return {**manifest, "metadata": {**manifest["metadata"], **metadata}}


def with_address(server, source):
    return {**server, "spec": {**server["spec"], "address": {"valueFrom": source}}}
