"""The live sections, from the rows that `pillion status` and `pillion approvals` print. No I/O."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping

from pillion_cli.cluster import approvals, overview, pods
from pillion_cli.console import shared_views, views
from pillion_cli.console.cluster.reach import Objects, Space
from pillion_cli.console.shared_views import sentence
from pillion_controller.render.tools import is_gated
from pillion_core.text import visible
from pillion_kube.pins.record import PENDING_STATE
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json, Key
from pillion_kube.resources.tool_approval import ToolApproval

# Of those that have ended, only the newest are sent.
MAX_ENDED_APPROVALS = 200
MAX_QUERIES = 500

Owned = Mapping[str, list[Json]]
_HEALTH: dict[str, views.Health] = {"True": "ok", "False": "failure"}


def owned_tools(tools: Objects) -> Owned:
    """By an MCPServer's UID, the Tools that the controller has made for it."""
    owned = defaultdict(list)
    for tool in tools.values():
        for owner in tool["metadata"].get("ownerReferences", ()):
            owned[owner["uid"]].append(tool)
    return dict(owned)


def tools_of(server: Json, owned: Owned) -> list[Json]:
    return owned.get(server["metadata"]["uid"], [])


def tool_name(tool: Json) -> str:
    return str(tool["spec"].get("mcp", {}).get("toolName", ""))


def tool(body: Json) -> views.Tool:
    status = body.get("status", {})
    is_usable = status.get("state", "Ready") == "Ready"
    return shared_views.tool(
        {**body["spec"], "name": tool_name(body)},
        policy=["approval"] if is_gated(body) else [],
        problem=None if is_usable else status.get("message") or status["state"],
    )


def namespaces(
    only: str, bodies: Objects, servers: Objects, agents: Objects
) -> tuple[views.Namespace, ...]:
    """`only` is empty when every namespace is shown."""
    labels = {name: pods.label(body) for (_, name), body in bodies.items()}
    names = {name for name, label in labels.items() if label in pods.MODES}
    names |= {namespace for namespace, _ in (*servers, *agents)} | {only}
    return tuple(
        views.Namespace(name=name, injection=labels.get(name)) for name in sorted(names) if name
    )


def servers(bodies: Objects, owned: Owned) -> tuple[views.Server, ...]:
    return tuple(_server(key, body, tools_of(body, owned)) for key, body in bodies.items())


def _server(key: Key, body: Json, tools: list[Json]) -> views.Server:
    row = overview.server_row(body, sum(map(_is_pending, tools)))
    health = _HEALTH.get(row["available"], "unknown")
    message, waiting = sentence(row["message"]), row["pendingTools"]
    warnings = (*server_problems(body), *([f"Changes to review: {waiting}"] if waiting else []))
    if health == "ok" and warnings:
        health, message = "warning", ". ".join(each.removesuffix(".") for each in warnings)
    return views.Server(
        id="/".join(key),
        namespace=key[0],
        name=key[1],
        health=health,
        reason=row["reason"],
        message=message,
        auth=row["auth"],
        can_log_in=_has_login(body),
        tool_count=row["tools"],
        tool_names=tuple(map(tool_name, tools)),
        pending_tools=waiting,
    )


def _has_login(body: Json) -> bool:
    """A server that asks for a login counts even with no Secret for it, which the login says."""
    written, found = (body.get(part, {}).get("authorization", {}) for part in ("spec", "status"))
    is_shared = not found.get("mode") and "clientCredentials" not in written
    return is_shared and (bool(written) or found.get("state") == "Required")


def server_problems(body: Json) -> tuple[str, ...]:
    found = (kinds.condition(body, type) for type in ("RulesValid", "PatternsMatched", "Rendered"))
    return tuple(sentence(each["message"]) for each in found if each.get("message"))


def changes(bodies: Objects, owned: Owned) -> tuple[views.PendingChange, ...]:
    return tuple(
        views.PendingChange(namespace=namespace, server=name, tool=tool_name(tool))
        for (namespace, name), body in bodies.items()
        for tool in filter(_is_pending, tools_of(body, owned))
    )


def _is_pending(tool: Json) -> bool:
    return bool(tool.get("status", {}).get("state") == PENDING_STATE)


def agents(bodies: Objects, spaces: Mapping[str, Space]) -> tuple[views.Agent, ...]:
    return tuple(
        views.Agent(
            namespace=namespace,
            name=name,
            health=_HEALTH.get(available.get("status", ""), "unknown"),
            message=sentence(available.get("message", "The controller has not seen it yet")),
            description=visible(body.get("spec", {}).get("description", ""), limit=300),
            servers=_ids(sorted(set(spaces[namespace].agents[name].values()))),
        )
        for (namespace, name), body in bodies.items()
        for available in [kinds.condition(body, "Available")]
    )


class PodRows:
    """Judges a pod again only when it has changed, since most of a cluster's pods have not."""

    def __init__(self) -> None:
        self._rows: dict[tuple[object, ...], Json | None] = {}

    def __call__(
        self,
        bodies: Objects,
        namespaces: Objects,
        webhooks: overview.Webhooks,
        spaces: Mapping[str, Space],
    ) -> tuple[views.Pod, ...]:
        @functools.cache
        def expected(namespace: str) -> tuple[str | None, str | None]:
            body = namespaces.get(("", namespace))
            return webhooks.expected(namespace, pods.label(body) if body else None)

        known, self._rows, found = self._rows, {}, []
        for (namespace, _), pod in bodies.items():
            state = pod["metadata"]["uid"], pod["metadata"]["resourceVersion"], expected(namespace)
            row = known[state] if state in known else overview.pod_row(pod, *state[2])
            self._rows[state] = row
            if row:
                flags = {f"--{name}": value for name, value in pods.sidecar_flags(pod).items()}
                space = spaces.get(namespace) or Space(namespace)
                has_all, others = space.of_pod(flags) if row["image"] else (False, [])
                found.append(_pod(pod, row, has_all, others))
        return tuple(found)


def _pod(pod: Json, row: Json, has_all: bool, others: list[Key]) -> views.Pod:
    health: views.Health = "warning" if row["detail"] else "ok"
    if not row["image"]:
        health = "failure" if row["sidecar"] == "missing" else "unknown"
    return views.Pod(
        namespace=row["namespace"],
        name=row["name"],
        health=health,
        sidecar=row["sidecar"],
        detail=row["detail"] and sentence(row["detail"]),
        workload=_workload(pod["metadata"]),
        agent=row["selection"].get("agent"),
        all_servers=has_all,
        servers=_ids(others),
    )


def _workload(metadata: Json) -> str | None:
    """A Deployment's name is its ReplicaSet's, without the hash of the template."""
    suffix = f"-{metadata.get('labels', {}).get('pod-template-hash')}"
    owners = (each for each in metadata.get("ownerReferences", ()) if each.get("controller"))
    return next((owner["name"].removesuffix(suffix) for owner in owners), None)


def _ids(keys: Iterable[Key]) -> tuple[str, ...]:
    return tuple(map("/".join, keys))


def held_call(record: ToolApproval) -> views.HeldCall:
    call, decision = record.spec.request, record.spec.decision
    return views.HeldCall(
        namespace=record.metadata.namespace,
        name=record.metadata.name,
        uid=record.metadata.uid,
        phase=approvals.phase_of(record),
        pod=call.pod,
        agent=call.agent,
        query=call.query and visible(call.query),
        user=visible(f"{call.user.display} ({call.user.subject})".lstrip()) if call.user else None,
        server=visible(call.server),
        tool=visible(call.tool),
        created_at=record.metadata.creation_timestamp,
        deadline=call.deadline,
        on_timeout=call.on_timeout,
        decided_by=visible(decision.by) if decision else None,
        reason=visible(decision.reason) if decision and decision.reason else None,
    )


def held_calls(found: Mapping[Key, views.HeldCall]) -> tuple[views.HeldCall, ...]:
    """Those that wait, oldest first, and then the others, newest first."""
    ordered = sorted(found.values(), key=lambda call: call.created_at)
    ended = [call for call in reversed(ordered) if call.phase != "Pending"]
    return (*(call for call in ordered if call.phase == "Pending"), *ended[:MAX_ENDED_APPROVALS])


def query(body: Json) -> views.Query:
    metadata, spec, status = body["metadata"], body["spec"], body.get("status", {})
    target = status.get("pillion", {}).get("target") or spec.get("target")
    return views.Query(
        namespace=metadata["namespace"],
        name=metadata["name"],
        phase=status.get("phase", "pending"),
        target=target and visible(f"{target.get('type')}/{target.get('name')}"),
        input=visible(" ".join(str(spec.get("input", ""))[:1000].split()), limit=160),
        message=sentence(kinds.condition(body, "Completed").get("message", "")),
        created_at=metadata["creationTimestamp"],
        duration=status.get("duration", ""),
        tokens=status.get("tokenUsage", {}).get("totalTokens"),
    )


def queries(found: Mapping[Key, views.Query]) -> tuple[views.Query, ...]:
    """Newest first."""
    ordered = sorted(found.values(), key=lambda each: each.created_at, reverse=True)
    return tuple(ordered[:MAX_QUERIES])
