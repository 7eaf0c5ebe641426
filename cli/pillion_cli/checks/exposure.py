"""Ways round the sidecar: how an agent could get at the credentials that it is never given."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pillion_cli.checks import sources
from pillion_cli.checks.findings import Note, ok, some, warning
from pillion_cli.checks.setup import Setup
from pillion_controller.render import tools
from pillion_core import broker_api, config, runner
from pillion_core.conventions import CONFIG_SECRET, GROUP, INJECT_LABEL
from pillion_kube.pins.record import record_name
from pillion_kube.resources.kinds import AGENT, SECRET, TOOL, TOOL_APPROVAL, Json
from pillion_webhook.inject import tokens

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
    # The controller's own probe sends a Model's key, which can be any Secret's, to its baseUrl.
    Right("write Models", _WRITE, "models", GROUP),
    Right("act as other ServiceAccounts", ("create",), "serviceaccounts/token"),
    Right("act as other ServiceAccounts", ("impersonate",), "serviceaccounts"),
)
_WAYS_TO_DECIDE = (
    Right(
        "decide ToolApprovals",
        ("patch", "update"),
        TOOL_APPROVAL.plural,
        TOOL_APPROVAL.api_version.partition("/")[0],
    ),
    Right("act as any user", ("impersonate",), "users"),
)
# Whether one ServiceAccount has a right.
May = Callable[[Right], bool]


def names_of(namespace: str, account: str) -> tuple[str, list[str]]:
    """The user and the groups that RBAC knows a ServiceAccount by."""
    accounts = "system:serviceaccounts"
    groups = [accounts, f"{accounts}:{namespace}", "system:authenticated"]
    return f"system:serviceaccount:{namespace}:{account}", groups


def account_of(pod: Json) -> str:
    return str(pod["spec"].get("serviceAccountName") or "default")


def of_pods(injected: list[Json], rendered: config.Config | None) -> Iterator[Note]:
    if shared := _names(pod for pod in injected if _sees_other_processes(pod)):
        yield warning(
            f"can read the sidecar's memory or files: {shared}",
            "remove shareProcessNamespace, hostPID and privileged from the pod",
        )
    in_clear = _sent_in_clear(rendered)
    if in_clear and (raw := _names(filter(_can_capture_packets, injected))):
        yield warning(
            f"NET_RAW lets {raw} capture the credentials that go to {some(in_clear)} without TLS",
            "set securityContext.capabilities.drop: [ALL], or use https",
        )


def of_server(server: str, injected: list[Json]) -> Iterator[Note]:
    """`injected` are the pods with a sidecar behind the server's Service."""
    if injected:
        yield warning(
            f"the server {server} runs in an injected pod ({_names(injected)}), "
            "so it can call the other servers with their credentials",
            f"label its pod template {INJECT_LABEL}: disabled",
        )


def of_account(account: str, pods: list[Json], among: Iterable[Right], may: May) -> Note:
    """`pods` are the injected ones that hold the account's token."""
    held: list[str] = []
    for right in among:
        if right.words not in held and may(right):
            held.append(right.words)
    if not held:
        return ok(f"ServiceAccount {account} has none of the rights that reach credentials")
    return warning(
        f"ServiceAccount {account} ({_names(pods)}) may {', '.join(held)}, "
        "so its agent can get round the sidecar",
        "take those rights away, or set automountServiceAccountToken: false",
    )


def of_approver(account: str, pods: list[Json], may: May) -> Note:
    if not (held := [way.words for way in _WAYS_TO_DECIDE if may(way)]):
        return ok(f"ServiceAccount {account} cannot approve calls")
    return warning(
        f"ServiceAccount {account} ({_names(pods)}) may {' and '.join(held)}, "
        "so an agent could approve calls",
        "take that right away, and give it only to people",
    )


def rights(setup: Setup | None) -> list[Right]:
    """The rights that reach credentials in that namespace or, with None, in any."""
    return [*_RIGHTS, *(_rights_to_redirect(setup) if setup else ()), *_rights_by_name(setup)]


def _rights_to_redirect(setup: Setup) -> Iterator[Right]:
    """A Tool or a Query can put any Secret into a header, but only where something runs it."""
    has_executor = setup.has_broker is not False and any(
        workload.selection.agents for workload in setup.workloads
    )
    has_gates = any(map(tools.is_gated, setup.objects.real(TOOL, setup.name)))
    if has_executor or has_gates or setup.objects.all(AGENT, setup.name):
        yield Right("write Tools", _WRITE, "tools", GROUP)
    if has_executor:
        yield Right("write Queries", _WRITE, "queries", GROUP)


def _rights_by_name(setup: Setup | None) -> Iterator[Right]:
    """The rights to this namespace's own Secrets and pins, which a Role can grant by name."""
    if setup is None:
        return
    used = (source for _, _, source in sources.in_namespace(setup.objects, setup.name))
    for name in sorted({source.name for source in used if source.kind is SECRET}):
        yield Right("read Secrets", ("get",), "secrets", name=name)
    for server in setup.servers:
        if server.spec.pillion.run:
            name = runner.object_name(server.metadata.name)
            yield Right("read Secrets", ("get",), "secrets", name=name)
        if server.spec.pillion.tools.pin:
            name = record_name(server.metadata.name)
            yield Right("approve tools", ("update", "patch", "delete"), "configmaps", name=name)


def _sent_in_clear(rendered: config.Config | None) -> list[str]:
    return [
        server.name
        for server in (rendered.servers if rendered else ())
        if server.url.lower().startswith("http:")
        and (server.headers or server.bearer or server.identity)
    ]


def holds_token(pod: Json) -> bool:
    """The sidecar's own tokens do not count, as the API server refuses their audiences."""
    return any(
        "serviceAccountToken" in source
        and _inside(source, "serviceAccountToken").get("audience") != broker_api.AUDIENCE
        for volume in pod["spec"].get("volumes") or ()
        if volume.get("name") != tokens.WORKLOAD_VOLUME
        for source in _inside(volume, "projected").get("sources") or ()
    )


def _sees_other_processes(pod: Json) -> bool:
    spec = pod["spec"]
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    privileged = (_inside(each, "securityContext").get("privileged") for each in containers)
    return bool(spec.get("shareProcessNamespace") or spec.get("hostPID") or any(privileged))


def _can_capture_packets(pod: Json) -> bool:
    for container in pod["spec"].get("containers") or ():
        capabilities = _inside(_inside(container, "securityContext"), "capabilities")
        added, dropped = (
            {str(name).upper().removeprefix("CAP_") for name in names} & {"ALL", "NET_RAW"}
            if isinstance(names, list)
            else set()
            for names in map(capabilities.get, ("add", "drop"))
        )
        # containerd and Docker grant it unless it is dropped.
        if added or not dropped:
            return True
    return False


def _inside(body: Json, field: str) -> Json:
    """A file may have null, or anything else, where the API server would insist on a mapping."""
    found = body.get(field)
    return found if isinstance(found, dict) else {}


def _names(among: Iterable[Json]) -> str:
    return some(pod["metadata"]["name"] for pod in among)
