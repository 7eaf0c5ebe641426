"""Why a part of the page is empty or out of date, and what to do about it. It does no I/O."""

from collections.abc import Iterator, Mapping

from pillion_cli.cluster.freshness import Freshness
from pillion_cli.console.shared_views import sentence
from pillion_cli.console.views import Notice
from pillion_kube.client.api import KubeError
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Kind

# The sections that need each kind, and what the page lacks without it.
_NEEDS = {
    kinds.NAMESPACE: (("namespaces",), "labels, imports and pods that lack a sidecar"),
    kinds.MCP_SERVER: (("servers", "changes"), "servers"),
    kinds.TOOL: (("servers", "changes"), "servers' tools and pinned changes"),
    kinds.AGENT: (("agents",), "Agents"),
    kinds.POD: (("pods",), "pods"),
    kinds.TOOL_APPROVAL: (("approvals",), "held calls"),
    kinds.QUERY: (("queries",), "Queries"),
}


def of_errors(errors: Mapping[Kind, KubeError], namespace: str | None) -> Iterator[Notice]:
    outages = [error for error in errors.values() if error.status not in (403, 404)]
    if outages:
        yield Notice(
            kind="disconnected",
            message=sentence(f"What is shown may be out of date: {outages[0]}."),
            fix="The console keeps trying.",
        )
    for kind, error in errors.items():
        if error.status == 403:
            yield _forbidden(kind, namespace)
        elif error.status == 404:
            yield _absent(kind, namespace)


def of_controller(found: Freshness | None) -> Iterator[Notice]:
    if found and found.state == "down":
        yield Notice(kind="stale", message=sentence(found.message))
    elif found and found.state == "unknown":
        yield Notice(kind="absent", sections=("servers",), message=sentence(found.message))


def _forbidden(kind: Kind, namespace: str | None) -> Notice:
    sections, lacking = _NEEDS[kind]
    group = kind.api_version.rpartition("/")[0]
    resource = ".".join(filter(None, [kind.plural, group]))
    where = f"in namespace {namespace}" if namespace else "in every namespace"
    verb, fix = "list", f"Ask for the rights to get, list and watch {resource}"
    if kind is kinds.NAMESPACE and namespace:
        verb, fix = "get", f"Ask for the right to get {resource}"
    elif kind is kinds.TOOL_APPROVAL:
        fix = "Ask to be bound to the chart's ClusterRole pillion-approver"
    return Notice(
        kind="forbidden",
        sections=sections,
        message=f"You may not {verb} {resource} {where}, so {lacking} are not shown.",
        fix=f"{fix}." if namespace else f"{fix}, or choose one namespace with -n.",
    )


def _absent(kind: Kind, namespace: str | None) -> Notice:
    sections = _NEEDS[kind][0]
    message, fix = f"This cluster lacks the CRD of {kind.plural}.", "Install or upgrade the chart."
    if kind is kinds.NAMESPACE:
        sections = ()
        message, fix = f"Namespace {namespace} does not exist.", "Choose another with -n."
    elif kind is kinds.TOOL_APPROVAL:
        message = "This cluster has no broker, so no call can be held for approval."
        fix = "Set the chart's broker.enabled."
    return Notice(kind="absent", sections=sections, message=message, fix=fix)
