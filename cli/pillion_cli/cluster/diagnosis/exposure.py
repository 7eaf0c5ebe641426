"""Ways round the sidecar: how an agent could get at the credentials that it is never given."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pillion_cli.checks.findings import Note, ok, some, warning
from pillion_cli.cluster import access, pods
from pillion_cli.cluster.diagnosis.namespace import Namespace
from pillion_core import broker_api, runner
from pillion_core.conventions import CONFIG_SECRET, GROUP
from pillion_kube.pins.record import record_name
from pillion_kube.resources.kinds import Json, Kind

_ACCESS_REVIEW = Kind(
    "LocalSubjectAccessReview", "localsubjectaccessreviews", "authorization.k8s.io/v1"
)
_WRITE = ("create", "update", "patch")


class Right(NamedTuple):
    """A permission that leads to credentials: how to say it, and how to ask about it."""

    words: str
    verbs: tuple[str, ...]
    resource: str
    group: str = ""
    name: str = ""


_RIGHTS = (
    Right("read Secrets", ("list", "watch"), "secrets"),
    Right("read Secrets", ("get",), "secrets", name=CONFIG_SECRET),
    Right("rewrite the config", ("update", "patch"), "secrets", name=CONFIG_SECRET),
    Right("exec into pods", ("create", "get"), "pods/exec"),
    Right("add debug containers", ("update", "patch"), "pods/ephemeralcontainers"),
    Right("create or change pods", _WRITE, "pods"),
    *(
        Right("create or change workloads", _WRITE, resource, group)
        for group, resources in (
            ("apps", ("deployments", "statefulsets", "daemonsets", "replicasets")),
            ("batch", ("jobs", "cronjobs")),
        )
        for resource in resources
    ),
    Right("write MCPServers", _WRITE, "mcpservers", GROUP),
    Right("write Agents", _WRITE, "agents", GROUP),
    Right("act as other ServiceAccounts", ("create",), "serviceaccounts/token"),
    Right("act as other ServiceAccounts", ("impersonate",), "serviceaccounts"),
)


def of_pods(space: Namespace, among: Iterable[Json]) -> Iterator[Note]:
    injected = list(filter(pods.sidecar, among))
    if shared := _names(pod for pod in injected if _sees_other_processes(pod)):
        yield warning(
            f"can read the sidecar's memory or files: {shared}",
            "remove shareProcessNamespace, hostPID and privileged from the pod",
        )
    in_clear = _sent_in_clear(space)
    if in_clear and (raw := _names(filter(_can_capture_packets, injected))):
        yield warning(
            f"NET_RAW lets {raw} capture the credentials that go to {some(in_clear)} without TLS",
            "set securityContext.capabilities.drop: [ALL], or use https",
        )


def of_accounts(space: Namespace, among: Iterable[Json]) -> Iterator[Note]:
    users: dict[str, list[Json]] = defaultdict(list)
    for pod in among:
        if pods.sidecar(pod) and _holds_token(pod):
            users[pod["spec"].get("serviceAccountName", "default")].append(pod)
    rights = [*_RIGHTS, *_rights_to_sources(space)]
    for account, its_pods in sorted(users.items()):
        held: list[str] = []
        for right in rights:
            if right.words not in held and may(space, account, right):
                held.append(right.words)
        if held:
            yield warning(
                f"ServiceAccount {account} ({_names(its_pods)}) may {', '.join(held)}, "
                "so its agent can get round the sidecar",
                "take those rights away, or set automountServiceAccountToken: false",
            )
        else:
            yield ok(f"ServiceAccount {account} has none of the rights that reach credentials")


def _rights_to_sources(space: Namespace) -> Iterator[Right]:
    """The rights to this namespace's own Secrets and pins, which a Role can grant by name."""
    for name in sorted(set(secret_names([server["spec"] for server in space.servers]))):
        yield Right("read Secrets", ("get",), "secrets", name=name)
    for server in space.servers:
        if server["spec"].get("pillion", {}).get("run"):
            name = runner.object_name(server["metadata"]["name"])
            yield Right("read Secrets", ("get",), "secrets", name=name)
        if server["spec"].get("pillion", {}).get("tools", {}).get("pin"):
            name = record_name(server["metadata"]["name"])
            yield Right("approve tools", ("update", "patch", "delete"), "configmaps", name=name)


def secret_names(spec: object) -> Iterator[str]:
    if isinstance(spec, list):
        for item in spec:
            yield from secret_names(item)
    elif isinstance(spec, dict):
        for key, value in spec.items():
            if key in ("secretKeyRef", "tokenSecretRef", "clientSecretRef") and "name" in value:
                yield value["name"]
            yield from secret_names(value)


def may(space: Namespace, account: str, right: Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    accounts = "system:serviceaccounts"
    subject = {
        "user": f"system:serviceaccount:{space.name}:{account}",
        "groups": [accounts, f"{accounts}:{space.name}", "system:authenticated"],
    }
    what = {"group": right.group, "resource": resource, "subresource": subresource}
    location = access.path(_ACCESS_REVIEW, space.name)
    for verb in right.verbs:
        attributes = {**what, "name": right.name, "namespace": space.name, "verb": verb}
        review = {"spec": {**subject, "resourceAttributes": attributes}}
        if space.cluster.request("POST", location, json=review)["status"]["allowed"]:
            return True
    return False


def _sent_in_clear(space: Namespace) -> list[str]:
    return [
        server.name
        for server in (space.rendered.servers if space.rendered else ())
        if server.url.lower().startswith("http:")
        and (server.headers or server.bearer or server.identity)
    ]


def _holds_token(pod: Json) -> bool:
    """The sidecar's token for the broker does not count, as the API server refuses it."""
    return any(
        "serviceAccountToken" in source
        and source["serviceAccountToken"].get("audience") != broker_api.AUDIENCE
        for volume in pod["spec"].get("volumes", [])
        for source in volume.get("projected", {}).get("sources") or []
    )


def _sees_other_processes(pod: Json) -> bool:
    spec = pod["spec"]
    containers = spec["containers"] + spec.get("initContainers", [])
    privileged = (each.get("securityContext", {}).get("privileged") for each in containers)
    return bool(spec.get("shareProcessNamespace") or spec.get("hostPID") or any(privileged))


def _can_capture_packets(pod: Json) -> bool:
    for container in pod["spec"]["containers"]:
        capabilities = container.get("securityContext", {}).get("capabilities", {})
        added, dropped = (
            {name.upper().removeprefix("CAP_") for name in capabilities.get(side, [])}
            & {"ALL", "NET_RAW"}
            for side in ("add", "drop")
        )
        # containerd and Docker grant it unless it is dropped.
        if added or not dropped:
            return True
    return False


def _names(among: Iterable[Json]) -> str:
    return some(pod["metadata"]["name"] for pod in among)
