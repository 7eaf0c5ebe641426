"""The kinds of object that the controller reads or writes."""

from typing import Any, NamedTuple

from pillion_core.conventions import API_VERSION

Json = dict[str, Any]
# Namespace and name. The namespace is empty for a Namespace.
Key = tuple[str, str]


class Kind(NamedTuple):
    """The names by which the API server knows a kind."""

    name: str
    plural: str
    api_version: str = "v1"


NAMESPACE = Kind("Namespace", "namespaces")
SECRET = Kind("Secret", "secrets")
CONFIG_MAP = Kind("ConfigMap", "configmaps")
SERVICE = Kind("Service", "services")
POD = Kind("Pod", "pods")
EVENT = Kind("Event", "events")
DEPLOYMENT = Kind("Deployment", "deployments", "apps/v1")
LEASE = Kind("Lease", "leases", "coordination.k8s.io/v1")
MCP_SERVER = Kind("MCPServer", "mcpservers", API_VERSION)
TOOL = Kind("Tool", "tools", API_VERSION)
AGENT = Kind("Agent", "agents", API_VERSION)
MODEL = Kind("Model", "models", API_VERSION)
QUERY = Kind("Query", "queries", API_VERSION)
TOOL_APPROVAL = Kind("ToolApproval", "toolapprovals", "pillion.dev/v1alpha1")
USER_LOGIN = Kind("UserLogin", "userlogins", "pillion.dev/v1alpha1")


def key_of(body: Json) -> Key:
    metadata = body["metadata"]
    return metadata.get("namespace", ""), metadata["name"]


def condition(body: Json, type: str) -> Json:
    """One of an object's conditions, or an empty one."""
    conditions = (body.get("status") or {}).get("conditions") or []
    return next((entry for entry in conditions if entry["type"] == type), {})
