"""Derives the CRDs from the models.

After a change to one: `python -m pillion_kube.resources.crds charts/pillion/templates/crds`
"""

import sys
from pathlib import Path

import yaml

from pillion_kube.resources.agent import Agent
from pillion_kube.resources.base import Resource
from pillion_kube.resources.kinds import (
    AGENT,
    MCP_SERVER,
    MODEL,
    QUERY,
    TOOL,
    TOOL_APPROVAL,
    USER_LOGIN,
    Json,
    Kind,
)
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.model import MODEL_AVAILABLE, ModelResource
from pillion_kube.resources.query import Query
from pillion_kube.resources.tool import Tool
from pillion_kube.resources.tool_approval import ToolApproval
from pillion_kube.resources.user_login import UserLogin

MODELS: dict[Kind, type[Resource]] = {
    MCP_SERVER: MCPServer,
    TOOL: Tool,
    AGENT: Agent,
    MODEL: ModelResource,
    QUERY: Query,
    TOOL_APPROVAL: ToolApproval,
    USER_LOGIN: UserLogin,
}
# Deleting a CRD deletes every object of its kind, so neither Helm nor Argo CD may.
_KEPT = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
}
# The broker's kinds, each with the condition under which the chart installs it.
_BROKERS = {
    TOOL_APPROVAL: ".Values.broker.enabled",
    USER_LOGIN: "and .Values.broker.enabled .Values.broker.loginURL",
}


def _column(name: str, path: str, type: str = "string", priority: int = 0) -> Json:
    return {"name": name, "type": type, "jsonPath": path} | ({"priority": 1} if priority else {})


def _condition(type: str, field: str = "status") -> str:
    return f'.status.conditions[?(@.type=="{type}")].{field}'


_AGE = _column("Age", ".metadata.creationTimestamp", "date")
_COLUMNS = {
    MCP_SERVER: [
        _column("Available", _condition("Available")),
        _column("Discovering", _condition("Discovering")),
        _column("Tools", ".status.toolCount", "integer"),
        # A server has either a shared login's state or another mode, and the first found is shown.
        _column("Auth", ".status.authorization['state','mode']"),
        _AGE,
        _column("Reason", _condition("Available", "reason"), priority=1),
        _column("Address", ".status.resolvedAddress", priority=1),
    ],
    TOOL: [
        _column("Type", ".spec.type"),
        _column("Server", ".spec.mcp.mcpServerRef.name"),
        _column("Tool", ".spec.mcp.toolName"),
        _column("State", ".status.state"),
        _AGE,
    ],
    AGENT: [
        _column("Available", _condition("Available")),
        _column("Reason", _condition("Available", "reason")),
        _AGE,
    ],
    MODEL: [
        _column("Type", ".spec.type"),
        _column("Provider", ".spec.provider"),
        _column("Model", ".spec.model.value"),
        _column("Available", _condition(MODEL_AVAILABLE)),
        _AGE,
        _column("Reason", _condition(MODEL_AVAILABLE, "reason"), priority=1),
        _column("Address", ".status.resolvedAddress", priority=1),
    ],
    QUERY: [
        _column("Type", ".spec.type"),
        _column("Phase", ".status.phase"),
        _column("Duration", ".status.duration"),
        _AGE,
        _column("Target", ".status.pillion.target.name", priority=1),
        _column("Reason", _condition("Completed", "reason"), priority=1),
        _column("Executor", ".status.pillion.run.pod", priority=1),
    ],
    TOOL_APPROVAL: [
        _column("Phase", ".status.phase"),
        _column("Pod", ".spec.request.pod"),
        _column("Server", ".spec.request.server"),
        _column("Tool", ".spec.request.tool"),
        _column("By", ".spec.decision.by"),
        _AGE,
        _column("Deadline", ".spec.request.deadline", priority=1),
        _column("On-Timeout", ".spec.request.onTimeout", priority=1),
        _column("Agent", ".spec.request.agent", priority=1),
        _column("User", ".spec.request.user.display", priority=1),
    ],
    USER_LOGIN: [
        _column("Server", ".spec.server"),
        _column("User", ".spec.user.display"),
        _column("Phase", ".status.phase"),
        _AGE,
    ],
}


def definition(kind: Kind) -> Json:
    group, _, version_name = kind.api_version.partition("/")
    # The broker's records cannot be restored. So they leave with the broker,
    # and stay out of the category by which users list and back up what they wrote.
    is_users = kind not in _BROKERS
    source = MODELS[kind].model_json_schema()
    schema = _structural(source, source["$defs"])
    schema["properties"] |= {"metadata": {"type": "object"}}
    schema["required"] = [name for name in schema["required"] if name != "metadata"]
    version = {
        "name": version_name,
        "served": True,
        "storage": True,
        # A Tool has no status subresource, so that one write creates it together with its
        # state. No decision rests on a Tool's status. A login's changes together with its tokens.
        **({} if kind in (TOOL, USER_LOGIN) else {"subresources": {"status": {}}}),
        "additionalPrinterColumns": _COLUMNS[kind],
        "schema": {"openAPIV3Schema": {name: value for name, value in schema.items() if value}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{group}",
            "labels": {"app.kubernetes.io/part-of": "pillion"},
            **({"annotations": _KEPT} if is_users else {}),
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {
                "kind": kind.name,
                "listKind": f"{kind.name}List",
                "plural": kind.plural,
                "singular": kind.name.lower(),
                **({"categories": ["pillion"]} if is_users else {}),
            },
            "versions": [version],
        },
    }


def _structural(schema: Json, models: Json) -> Json:
    """Rewrites pydantic's JSON Schema as the subset that the API server takes."""
    schema = dict(schema)
    if "anyOf" in schema:
        [alternative] = [choice for choice in schema.pop("anyOf") if choice.get("type") != "null"]
        schema = alternative | schema
    if "$ref" in schema:
        schema = models[schema.pop("$ref").rpartition("/")[2]] | schema
    for keyword in ("$defs", "title"):
        schema.pop(keyword, None)
    # An empty default, or an object's, would only clutter what `kubectl get` prints.
    default = schema.pop("default", None)
    if isinstance(default, str) and default:
        schema["default"] = default
    extra = schema.pop("additionalProperties", False)
    if extra is True:
        schema["x-kubernetes-preserve-unknown-fields"] = True
    elif extra:
        schema["additionalProperties"] = _structural(extra, models)
    if "items" in schema:
        schema["items"] = _structural(schema["items"], models)
    if "description" in schema:
        schema["description"] = " ".join(schema["description"].split())
    if "properties" in schema:
        fields = schema.pop("properties")
        schema["properties"] = {name: _structural(fields[name], models) for name in fields}
    return schema


def manifest(kind: Kind) -> str:
    text = yaml.dump(definition(kind), Dumper=_Dumper, sort_keys=False, width=96)
    text = f"# Generated by pillion_kube.resources.crds. Edit the models there.\n{text}"
    if condition := _BROKERS.get(kind):
        return "{{- if " + condition + " }}\n" + text + "{{- end }}\n"
    return text


class _Dumper(yaml.SafeDumper):
    """Writes a repeated value in full, with no YAML anchor."""

    def ignore_aliases(self, data: object) -> bool:
        return True


if __name__ == "__main__":
    for kind in MODELS:
        Path(sys.argv[1], f"{kind.plural}.yaml").write_text(manifest(kind))
