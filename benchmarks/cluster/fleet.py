"""The controller as MCPServers multiply, on a fresh API server for each size."""

import base64
import contextlib
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.cluster import readings
from benchmarks.cluster.readings import cpu_seconds, kubernetes_cpu_seconds
from benchmarks.cluster.upstream import Upstream
from benchmarks.report import table, target_table
from benchmarks.targets import Target
from pillion_core import config
from pillion_core.conventions import API_VERSION, CONFIG_KEY, CONFIG_SECRET, INJECT_LABEL
from tests.apiserver.conftest import ACCESS_KINDS
from tests.apiserver.controller import Controller
from tests.support.kube import manifests
from tests.support.kube.control_plane import ControlPlane
from tests.support.kube.helm import RELEASE, SYSTEM, template
from tests.support.kube.kubectl import condition
from tests.support.waiting import wait_until

SERVERS_PER_NAMESPACE = 5
TOOLS_PER_SERVER = 10
# A third of the default, so that a short rest sees every server polled.
POLL_SECONDS = 20
# Half of what the first release took, on two cores of an AMD EPYC.
CONVERGE_SECONDS = 22.5
WRITE_VERBS = {"POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"}
WRITABLE = {"mcpservers", "tools", "agents", "secrets", "configmaps", "events", "pods"}


def measure(quick: bool) -> dict[str, Any]:
    with Upstream(TOOLS_PER_SERVER) as upstream:
        return {"sizes": [run(upstream, count) for count in ((4, 20) if quick else (20, 200))]}


@contextlib.contextmanager
def control_plane(values: dict[str, Any]) -> Iterator[ControlPlane]:
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as plane:
        system = plane.kubectl.new_namespace(None, name=SYSTEM)
        kinds = ("CustomResourceDefinition", *ACCESS_KINDS)
        system.apply(*(item for item in template(values, "--skip-tests") if item["kind"] in kinds))
        system("wait", "--for=condition=Established", "crd", "--all")
        yield plane


def run(upstream: Upstream, namespaces: int) -> dict[str, Any]:
    names = [f"team-{number}" for number in range(namespaces)]
    count = namespaces * SERVERS_PER_NAMESPACE
    with control_plane({}) as plane, plane.client() as api:
        create(api, [("/api/v1/namespaces", labelled(name)) for name in names])
        key = manifests.secret("key", {"key": "not-a-real-key"})
        create(api, [(f"/api/v1/namespaces/{name}/secrets", key) for name in names])
        kubeconfig = plane.kubeconfig_for(SYSTEM, f"{RELEASE}-controller")
        with Controller(kubeconfig, loopback=False) as controller:
            pid, idle_writes = controller.popen.pid, writes(api)
            start, idle_cpu = time.perf_counter(), (cpu_seconds(pid), kubernetes_cpu_seconds())
            create(api, [each for name in names for each in servers(upstream, name)])
            wait_until(lambda: is_done(controller, count), "the controller", 150, interval=0.25)
            seconds = time.perf_counter() - start
            busy_cpu = cpu_seconds(pid) - idle_cpu[0], kubernetes_cpu_seconds() - idle_cpu[1]
            wait_until(lambda: writes(api)["POST events 201"] >= count, "Events", interval=0.25)
            busy_writes = writes(api)
            check(api, namespaces)

            start, cpu = time.perf_counter(), cpu_seconds(pid)
            probes = controller.metric("probes_total")
            # Jitter spreads the polls, so one interval is not enough for all of them.
            time.sleep(POLL_SECONDS * 1.25)
            rest_writes = writes(api) - busy_writes
            return {
                "servers": count,
                "namespaces": namespaces,
                "converge_seconds": seconds,
                "converge_writes": (busy_writes - idle_writes).total() - count,
                "controller_cpu_seconds": busy_cpu[0],
                "kubernetes_cpu_seconds": busy_cpu[1],
                "peak_mib": readings.mebibytes(pid, "VmHWM"),
                "rest_millicores": 1000 * (cpu_seconds(pid) - cpu) / (time.perf_counter() - start),
                "rest_probes": controller.metric("probes_total") - probes,
                "rest_writes": rest_writes.total(),
                "rest_writes_by_kind": rest_writes,
                "converge_writes_by_kind": busy_writes - idle_writes,
            }


def labelled(name: str) -> dict[str, Any]:
    return {"metadata": {"name": name, "labels": {INJECT_LABEL: "enabled"}}}


def servers(upstream: Upstream, namespace: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for number in range(SERVERS_PER_NAMESPACE):
        server = manifests.mcp_server(
            f"s{number}",
            url=f"{upstream.origin}/{('modern', 'legacy')[number % 2]}/json/{namespace}-{number}",
            headers={"X-Api-Key": manifests.from_secret("key", "key")},
            pollInterval=f"{POLL_SECONDS}s",
        )
        yield f"/apis/{API_VERSION}/namespaces/{namespace}/mcpservers", server


def create(api: httpx2.Client, objects: list[tuple[str, dict[str, Any]]]) -> None:
    with ThreadPoolExecutor(4) as pool:
        for response in pool.map(lambda each: api.post(each[0], json=each[1]), objects):
            response.raise_for_status()


def is_done(controller: Controller, count: int) -> bool:
    return bool(
        controller.metric("mcpservers", available="True") == count
        and controller.metric("backlog") == 0
        # Events are sent from a queue of their own, one for each server.
        and controller.metric("api_writes_total", kind="Event") >= count
    )


def check(api: httpx2.Client, namespaces: int) -> None:
    """Holds the controller's word that it is done against what the API server has."""

    def items(path: str) -> Any:
        return api.get(path).raise_for_status().json()["items"]

    count = namespaces * SERVERS_PER_NAMESPACE
    found = [condition(each, "Available") for each in items(f"/apis/{API_VERSION}/mcpservers")]
    assert [each.get("status") for each in found] == ["True"] * count
    assert len(items(f"/apis/{API_VERSION}/tools")) == count * TOOLS_PER_SERVER
    secrets = items(f"/api/v1/secrets?fieldSelector=metadata.name={CONFIG_SECRET}")
    configs = [config.loads(base64.b64decode(each["data"][CONFIG_KEY])) for each in secrets]
    assert [len(each.servers) for each in configs] == [SERVERS_PER_NAMESPACE] * namespaces


def writes(api: httpx2.Client) -> Counter[str]:
    """By anyone, to the kinds that the controller may write."""
    counts = Counter[str]()
    for _, labels, value, *_ in readings.api_samples(api, "apiserver_request_total"):
        if labels["verb"] in WRITE_VERBS and labels["resource"] in WRITABLE:
            counts[f"{labels['verb']} {labels['resource']} {labels['code']}"] += int(value)
    return counts


def targets(result: dict[str, Any]) -> list[Target]:
    small, large = result["sizes"]
    growth = large["converge_seconds"] / small["converge_seconds"]
    return [
        Target("Time to converge, large over small", growth, large["servers"] / small["servers"]),
        Target("Seconds to converge", large["converge_seconds"], CONVERGE_SECONDS),
        Target("Controller's peak MiB", large["peak_mib"], 150),
        Target("Writes at rest", small["rest_writes"] + large["rest_writes"], 0),
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    columns = {
        "servers": "MCPServers",
        "namespaces": "Namespaces",
        "converge_seconds": "Seconds to converge",
        "converge_writes": "Writes to converge",
        "controller_cpu_seconds": "Controller's CPU seconds",
        "kubernetes_cpu_seconds": "Kubernetes' CPU seconds",
        "peak_mib": "Peak MiB",
        "rest_probes": "Probes at rest",
        "rest_millicores": "Millicores at rest",
        "rest_writes": "Writes at rest",
    }
    figures = table([*columns.values()], [[row[key] for key in columns] for row in result["sizes"]])
    return {"cluster-fleet": f"{figures}\n\n{target_table(targets(result))}"}
