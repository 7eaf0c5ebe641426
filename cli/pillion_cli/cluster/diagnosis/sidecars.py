"""The last link: the namespace's pods from outside, or one pod's sidecar from inside."""

from collections import defaultdict
from collections.abc import Iterator

from pillion_cli.checks.findings import Note, failure, ok, some, unknown, warning
from pillion_cli.cluster import pods, sidecar_client
from pillion_cli.cluster.diagnosis.namespace import Namespace
from pillion_kube.resources.kinds import Json

_RECREATE = "create the pod again, as with `kubectl rollout restart`"
_REACH = "fix the server; if it is fine above, look for a NetworkPolicy or a mesh rule"


def all_pods(space: Namespace) -> Iterator[Note]:
    names: dict[str, list[str]] = defaultdict(list)
    for pod in space.live_pods:
        state = pods.injection(pod, space.mode, space.image).state
        stopped = pods.sidecar(pod) and pods.sidecar_trouble(pod)
        names["stopped" if stopped else state].append(pod["metadata"]["name"])
    yield ok(f"{len(names['injected'])} with a current sidecar, {len(names['skipped'])} left alone")
    if names["missing"]:
        yield failure(f"missing their sidecar: {some(names['missing'])}", _RECREATE)
    if names["outdated"]:
        yield warning(f"on an old sidecar: {some(names['outdated'])}", _RECREATE)
    if names["stopped"]:
        yield warning(f"sidecar not running: {some(names['stopped'])}", "check each with --pod")


def one_pod(space: Namespace, pod: Json) -> Iterator[Note]:
    name = pod["metadata"]["name"]
    state, detail = pods.injection(pod, space.mode, space.image)
    if state in ("missing", "skipped"):
        fix = _RECREATE if state == "missing" else f"change that, then {_RECREATE}"
        yield failure(f"{name} has no sidecar: {detail}", fix)
        return
    if state == "outdated":
        yield warning(f"{name} {detail}", _RECREATE)
    if trouble := pods.sidecar_trouble(pod):
        yield failure(f"{name}: {trouble}", f"kubectl -n {space.name} describe pod {name}")
        return
    with pods.tunnel(space.cluster, pod) as url, sidecar_client.at(url) as sidecar:
        try:
            # This also makes it connect to servers that it has not needed yet.
            listed = ok(f"{name} lists {len(sidecar.tools())} tools")
        except sidecar_client.ProxyError as error:
            listed = failure(f"{name} cannot list tools: {error}", "fix any failure above")
        status = sidecar.status()
    yield listed
    yield from _inside(space, name, status)


def _inside(space: Namespace, name: str, status: Json) -> Iterator[Note]:
    log = f"see `kubectl -n {space.name} logs {name} -c pillion-proxy`"
    loaded = status["config"]
    if loaded.get("error"):
        yield failure(f"{name} cannot use its config: {loaded['error']}", log)
    elif space.rendered and loaded.get("revision") != space.rendered.revision:
        yield warning(
            f"{name} has config {loaded.get('revision')}, not yet {space.rendered.revision}",
            "wait: even with no controller, the kubelet delivers it within two minutes",
        )
    for problem in status["problems"]:
        yield failure(
            f"{name}: {problem}", "create what is missing, or correct the pod's annotations"
        )
    for server in status["servers"]:
        subject = f"{name}: server {server['name']}"
        if server["state"] != "ready" and server.get("requiredOverrides"):
            yield unknown(f"{subject} takes each run's own credential", "try it from the agent")
        elif server["state"] != "ready":
            cause = f": {server['reason']}" if server.get("reason") else ""
            fix = "remove that cause" if server["state"] == "withheld" else _REACH
            yield failure(f"{subject} is {server['state']}{cause}", fix)
        elif withheld := [entry["tool"] for entry in server.get("withheldTools", [])]:
            yield ok(f"{subject} withholds {some(withheld)}; `pillion tools` says why")
