"""One namespace's links: its label, admission, the rendered config, its servers and Agents."""

import base64
from collections.abc import Iterator
from functools import cached_property

from pillion_cli.checks import setup
from pillion_cli.checks.findings import (
    Note,
    Subject,
    failure,
    guarded,
    ok,
    some,
    unknown,
    warning,
)
from pillion_cli.cluster import access, installation, overview, pods
from pillion_cli.cluster.access import Cluster
from pillion_core import config
from pillion_core.conventions import CONFIG_KEY, CONFIG_SECRET, INJECT_LABEL
from pillion_kube.client.api import KubeError
from pillion_kube.resources import kinds
from pillion_kube.resources.kinds import Json, Kind
from pillion_kube.resources.model import MODEL_AVAILABLE

_CONTROLLER = "if this lasts, see the controller's log"
_SERVER_FIXES = {
    "AddressResolutionFailed": "correct spec.address, or create what it refers to",
    "AuthorizationDiscoveryFailed": "correct its key in spec.headers, or its OAuth metadata",
    "AuthorizationRequired": "pillion auth login {name} -n {namespace}",
    "BrokerNotEnabled": "see docs/users.md",
    "ClientCreationFailed": "check that it runs, and its address, transport and headers",
    "NoUserIssuers": "see docs/users.md",
    "TokenAcquisitionFailed": "check spec.authorization, and the provider's view of the client",
    "ToolCreationFailed": "see the controller's log",
    "ToolListingFailed": "see the server's own log",
}


class Namespace:
    """What several checks read, each fetched once and only when asked for."""

    def __init__(
        self, cluster: Cluster, name: str, installed: list[installation.Installation]
    ) -> None:
        self.cluster, self.name, self.installed = cluster, name, installed
        self._items: dict[Kind, list[Json]] = {}

    def items(self, kind: Kind) -> list[Json]:
        if kind not in self._items:
            self._items[kind] = self.cluster.items(kind, self.name)
        return self._items[kind]

    def subject(self, kind: Kind, body: Json) -> Subject:
        return Subject(kind.name, body["metadata"]["name"], self.name)

    @cached_property
    def body(self) -> Json | None:
        return self.cluster.find(kinds.NAMESPACE, self.name)

    @property
    def mode(self) -> str | None:
        return pods.label(self.body) if self.body else None

    @cached_property
    def image(self) -> str | None:
        serving = installation.serving(self.installed, self.name)
        return serving.sidecar_image(self.cluster) if serving else None

    @cached_property
    def servers(self) -> list[Json]:
        return self.items(kinds.MCP_SERVER)

    @cached_property
    def live_pods(self) -> list[Json]:
        return list(filter(pods.is_live, self.items(kinds.POD)))

    @cached_property
    def secret(self) -> Json | None:
        return self.cluster.find(kinds.SECRET, CONFIG_SECRET, self.name)

    def read_config(self) -> config.Config:
        return config.loads(
            base64.b64decode((self.secret or {}).get("data", {}).get(CONFIG_KEY, ""))
        )

    @cached_property
    def rendered(self) -> config.Config | None:
        """The rendered config, or None if it is missing or broken or the user may not read it."""
        try:
            return self.read_config()
        except (KubeError, config.ConfigError):
            return None


def label(space: Namespace) -> Iterator[Note]:
    fix = f"kubectl label --overwrite namespace {space.name} {INJECT_LABEL}=enabled"
    if space.body is None:
        yield failure("it does not exist", "choose another with -n")
    elif space.installed and not installation.serving(space.installed, space.name):
        yield failure(
            "the webhook leaves this namespace out",
            "use another, or change the chart's `namespaces` or `excludedNamespaces`",
        )
    elif space.mode in pods.MODES:
        yield ok(f"{INJECT_LABEL}={space.mode}")
    elif space.mode is None:
        yield failure(f"it lacks the label {INJECT_LABEL}", fix)
    else:
        yield failure(f"{INJECT_LABEL} is {space.mode!r}, not enabled or opt-in", fix)


def admission(space: Namespace) -> Iterator[Note]:
    """Creates a pod as a dry run, the only proof that the API server reaches the webhook."""
    try:
        location = access.path(kinds.POD, space.name)
        admitted = space.cluster.request(
            "POST", location, json=_trial_pod(), params={"dryRun": "All"}
        )
    except KubeError as error:
        if "pillion.dev" in str(error):
            yield failure(
                f"a trial pod was refused: {error}",
                "fix any failure above; if there is none, open the network from the API server "
                "to the webhook's pods",
            )
        else:
            yield unknown(f"no trial pod can be made: {error}", "try `--pod` on a real one")
        return
    if pods.sidecar(admitted):
        yield ok("a trial pod got its sidecar")
    else:
        yield failure(
            "a trial pod got no sidecar",
            "fix any failure above; with failurePolicy Ignore, an unreachable webhook is skipped",
        )


def _trial_pod() -> Json:
    """A small pod that meets Pod Security `restricted`, so that few policies refuse it."""
    amounts = {"cpu": "10m", "memory": "32Mi"}
    container = {
        "name": "agent",
        "image": "pillion-check:1",
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return {
        "metadata": {"generateName": "pillion-check-", "labels": {INJECT_LABEL: "enabled"}},
        "spec": {"containers": [container]},
    }


def rendered_config(space: Namespace) -> Iterator[Note]:
    delete = f"kubectl -n {space.name} delete secret {CONFIG_SECRET}, and the controller writes it"
    if space.secret is None:
        yield failure(f"Secret {CONFIG_SECRET} is missing, so pods have no tools", _CONTROLLER)
        return
    if space.secret["metadata"].get("labels", {}).get("pillion.dev/rendered") != "true":
        yield failure(f"Secret {CONFIG_SECRET} is not Pillion's, so it is not updated", delete)
        return
    try:
        rendered = space.read_config()
    except config.ConfigError as error:
        yield failure(f"Secret {CONFIG_SECRET} cannot be read: {error}", delete)
        return
    names = {server["metadata"]["name"] for server in space.servers}
    if absent := names - {server.name for server in rendered.servers}:
        yield failure(f"it lacks {some(absent)}, so it is out of date", _CONTROLLER)
    else:
        yield ok(f"revision {rendered.revision}")


def servers(space: Namespace) -> Iterator[Note]:
    own = {server["metadata"]["name"] for server in space.servers}
    entries = space.rendered.servers if space.rendered else ()
    shared = [entry for entry in entries if entry.name not in own]
    if not own and not shared:
        yield warning("there is no MCPServer here", "create one, or import another namespace's")
    waiting = overview.awaiting_approval(space.cluster, space.name, space.servers)
    for server in space.servers:
        name = server["metadata"]["name"]
        subject = space.subject(kinds.MCP_SERVER, server)
        yield from (note.about(subject) for note in _server(server, name))
        if count := waiting[server["metadata"]["uid"]]:
            fix = f"pillion diff {name} -n {space.name}"
            yield warning(f"{name}: tools withheld until approved: {count}", fix).about(subject)
    for entry in shared:
        yield from guarded(_shared(space, entry))


def _shared(space: Namespace, entry: config.ServerConfig) -> Iterator[Note]:
    owner, _, name = entry.source.partition("/")
    if entry.withheld:
        yield failure(f"{entry.name}: {entry.withheld}", "ask its owner, or end the import")
    elif server := space.cluster.find(kinds.MCP_SERVER, name, owner):
        yield from _server(server, entry.source)
        yield from unmatched(server, entry.source)
    else:
        yield failure(f"{entry.source} is deleted, yet still in the config", _CONTROLLER)


def _server(server: Json, shown: str) -> Iterator[Note]:
    available = kinds.condition(server, "Available")
    reason, message = available.get("reason"), f"{shown}: {available.get('message')}"
    if available.get("observedGeneration") != server["metadata"]["generation"]:
        yield warning(f"{shown}: the controller has not yet seen its latest spec", _CONTROLLER)
    elif available["status"] == "True":
        yield ok(message)
    elif available["status"] == "Unknown":
        yield unknown(message, "`--pod` shows whether a pod reaches it")
    else:
        fix = _SERVER_FIXES.get(str(reason), "kubectl -n {namespace} describe mcpserver {name}")
        # A refused key has the same reasons as a missing login, which would not help.
        if "configured in spec.headers" in message:
            fix = "correct that header's value"
        yield failure(f"{message} ({reason})", fix.format_map(server["metadata"]))
    if broken := kinds.condition(server, "RulesValid"):
        yield failure(f"{shown}: {broken.get('message')}", "see docs/rules.md")
    yield from _fits(server, shown)


def unmatched(server: Json, shown: str) -> Iterator[Note]:
    """The controller's word on a server's patterns, for where its Tools do not show its list."""
    if found := kinds.condition(server, "PatternsMatched"):
        yield warning(f"{shown}: {found.get('message')}", "see docs/guardrails.md")


def _fits(resource: Json, shown: str) -> Iterator[Note]:
    if rendered := kinds.condition(resource, "Rendered"):
        note = failure if rendered["status"] == "False" else warning
        yield note(f"{shown}: {rendered.get('message')}", "see docs/controller.md")


def agents(space: Namespace) -> Iterator[Note]:
    fix = f"compare its spec with `kubectl -n {space.name} get tools`"
    for agent in space.items(kinds.AGENT):
        subject = space.subject(kinds.AGENT, agent)
        yield from (note.about(subject) for note in _available(agent, "Available", fix))


def models(space: Namespace) -> Iterator[Note]:
    for model in space.items(kinds.MODEL):
        subject = space.subject(kinds.MODEL, model)
        fix = f"kubectl -n {space.name} describe model {subject.name}; see docs/model.md"
        yield from (note.about(subject) for note in _available(model, MODEL_AVAILABLE, fix))


def _available(resource: Json, type: str, fix: str) -> Iterator[Note]:
    name, available = resource["metadata"]["name"], kinds.condition(resource, type)
    message = f"{name}: {available.get('message')}"
    if not available:
        yield warning(f"{name}: the controller has not yet seen it", _CONTROLLER)
    elif available["status"] == "True":
        yield ok(message)
    elif available["status"] == "Unknown":
        yield unknown(message, fix)
    else:
        yield failure(f"{message} ({available['reason']})", fix)
    yield from _fits(resource, name)


def tools(space: Namespace) -> Iterator[Note]:
    """Says nothing of a Tool that is ready, or that its server's own status speaks for."""
    for tool in space.items(kinds.TOOL):
        subject, status = space.subject(kinds.TOOL, tool), tool.get("status") or {}
        if status.get("message") and not setup.generator(tool):
            note = warning if status["state"] in ("Ready", "Unsupported") else failure
            yield note(f"{subject.name}: {status['message']}", "see docs/tool.md").about(subject)
