"""What injection costs a pod, on a one-node cluster with the chart's defaults."""

import contextlib
import statistics
import time
from typing import Any

import httpx2

from benchmarks.cluster import memory_limit, readings
from benchmarks.cluster.upstream import Upstream
from benchmarks.report import table, target_table
from benchmarks.targets import Target
from tests.cluster.conftest import VALUES
from tests.support.kube import manifests
from tests.support.kube.helm import Release
from tests.support.kube.kubectl import Kubectl, condition
from tests.support.kube.node import Cluster
from tests.support.processes import Process, require_tool
from tests.support.waiting import wait_until

# The agent's container says when it began, by the clock that this process reads too.
ANNOUNCE = ("sh", "-c", "date +%s.%N; exec sleep infinity")
LISTING_SECONDS = 1.0
# Half of what injection added in the first release.
ADDED_SECONDS = 0.75
KEEP_CALLING = """
import os, time, urllib.request
call = b'{"name": "keyed__read", "arguments": {"n": 1, "size": 10}}'
headers = {"Content-Type": "application/json"}
while True:
    request = urllib.request.Request(os.environ["AGENT_MCP_URL"] + "/tools/call", call, headers)
    urllib.request.urlopen(request).read()
    time.sleep(0.1)
"""


def measure(quick: bool) -> dict[str, Any]:
    pods, admissions, changes = (3, 100, 2) if quick else (10, 500, 5)
    with Upstream(tools=20) as upstream, Cluster() as cluster, cluster.client() as api:
        release = Release(cluster.kubectl, VALUES)
        release.upgrade({}, "--create-namespace")
        spaces = {
            "plain": cluster.kubectl.new_namespace(None),
            "injected": cluster.kubectl.new_namespace(),
        }
        header = {"X-Api-Key": manifests.from_secret("key", "key")}
        spaces["injected"].apply(
            manifests.secret("key", {"key": "key-0"}),
            manifests.mcp_server("keyed", url=f"{upstream.origin}/modern/json/a", headers=header),
        )
        spaces["injected"].wait_for(
            "mcpserver", "keyed", lambda found: condition(found, "Available")
        )
        return {
            "admission_ms": admission(api, spaces, admissions),
            "webhook": webhook(api, release.kubectl),
            "start_seconds": start(api, spaces, pods),
            "secret_seconds": secret_change(api, spaces["injected"], upstream, changes),
            "sidecar": memory_limit.measure(cluster.kubectl.new_namespace(), upstream),
        }


def summary(values: list[float]) -> dict[str, float]:
    """Of fewer than a hundred values, the 99th percentile is the largest."""
    slow = sorted(values)[len(values) * 99 // 100]
    return {"count": len(values), "median": statistics.median(values), "p99": slow}


def pods_path(kubectl: Kubectl) -> str:
    return f"/api/v1/namespaces/{kubectl.namespace}/pods"


def admission(api: httpx2.Client, spaces: dict[str, Kubectl], count: int) -> dict[str, Any]:
    """Dry runs, which pass through all of admission and start nothing."""
    times: dict[str, list[float]] = {name: [] for name in spaces}
    for _ in range(count):
        for name, kubectl in spaces.items():
            begun = time.perf_counter()
            response = api.post(f"{pods_path(kubectl)}?dryRun=All", json=manifests.agent_pod())
            times[name].append(1000 * (time.perf_counter() - begun))
            spec = response.raise_for_status().json()["spec"]
            assert ("initContainers" in spec) == (name == "injected")
    return {name: summary(values) for name, values in times.items()}


def webhook(api: httpx2.Client, system: Kubectl) -> dict[str, float]:
    def total(part: str) -> float:
        metric = f"apiserver_admission_webhook_admission_duration_seconds_{part}"
        samples = readings.api_samples(api, metric)
        return sum(s.value for s in samples if s.labels["name"] == "enabled.inject.pillion.dev")

    replicas = system.items("pods", "--selector=app.kubernetes.io/component=webhook")
    pids = [readings.container_pid(readings.container_status(pod, "webhook")) for pod in replicas]
    return {
        "mean_ms": 1000 * total("sum") / total("count"),
        "peak_mib": max(readings.mebibytes(pid, "VmHWM") for pid in pids),
    }


def start(api: httpx2.Client, spaces: dict[str, Kubectl], count: int) -> dict[str, Any]:
    """A pod with a sidecar waits for the kubelet's next listing of containers, once a second.

    The last such pod started at a listing, so each round begins at another offset from that one.
    """
    idle = manifests.container("idle", "sleep", "infinity") | {"restartPolicy": "Always"}
    kinds: dict[str, tuple[Kubectl, dict[str, Any]]] = {
        "idle": (spaces["plain"], {"initContainers": [idle]}),
        "injected": (spaces["injected"], {}),
        "plain": (spaces["plain"], {}),
    }
    times: dict[str, list[float]] = {name: [] for name in kinds}
    listed_at = time.time()
    for number in range(count):
        for name, (kubectl, spec) in kinds.items():
            pod = manifests.agent_pod(f"{name}-{number}", command=ANNOUNCE, **spec)
            time.sleep((listed_at + number / count - time.time()) % LISTING_SECONDS)
            begun = time.time()
            started = start_one(api, pods_path(kubectl), pod)
            times[name].append(started - begun)
            listed_at = listed_at if name == "plain" else started
    return {
        name: summary(values) | {"mean": statistics.mean(values)} for name, values in times.items()
    }


def start_one(api: httpx2.Client, path: str, pod: dict[str, Any]) -> float:
    """When the agent's process began."""
    name = pod["metadata"]["name"]

    def announced() -> str:
        response = api.get(f"{path}/{name}/log?container=agent")
        return response.text if response.is_success else ""

    api.post(path, json=pod).raise_for_status()
    return float(wait_until(announced, f"pod {name}", interval=0.2))


def secret_change(
    api: httpx2.Client, kubectl: Kubectl, upstream: Upstream, changes: int
) -> dict[str, float]:
    """From the write of a new key until the last of the namespace's pods has called with it."""
    names = [pod["metadata"]["name"] for pod in kubectl.items("pods")]
    where = f"--kubeconfig={kubectl.kubeconfig}", f"--namespace={kubectl.namespace}"
    path = f"/api/v1/namespaces/{kubectl.namespace}/secrets/key"

    def used_by_all(key: str) -> float:
        def last_use() -> float | None:
            callers = servers.get("/keys").json().get(key, {})
            return max(callers.values()) if len(callers) == len(names) else None

        return float(wait_until(last_use, f"every pod to use {key}", timeout=150, interval=0.1))

    times = []
    with contextlib.ExitStack() as stack, httpx2.Client(base_url=upstream.origin) as servers:
        for name in names:
            command = "exec", name, "--container=agent", "--", "python", "-c", KEEP_CALLING
            stack.enter_context(Process(require_tool("kubectl"), *where, *command))
        used_by_all("key-0")
        for number in range(1, changes + 1):
            # Lets the last change's nudges end, so that this one gains nothing from them.
            time.sleep(3)
            begun = time.time()
            api.put(path, json=manifests.secret("key", {"key": f"key-{number}"})).raise_for_status()
            times.append(used_by_all(f"key-{number}") - begun)
    kubectl("delete", "pods", "--all", "--wait=false")
    return summary(times) | {"pods": len(names)}


def added_seconds(result: dict[str, Any], kind: str) -> float:
    return float(result["start_seconds"][kind]["mean"] - result["start_seconds"]["plain"]["mean"])


def targets(result: dict[str, Any]) -> list[Target]:
    sidecar, added = result["sidecar"], added_seconds(result, "injected")
    return [
        Target("Mean seconds that injection adds to a start", added, ADDED_SECONDS),
        Target("Seconds from a Secret's change to its use", result["secret_seconds"]["p99"], 5),
        Target("Sidecar's peak MiB, against its limit", sidecar["peak_mib"], sidecar["limit_mib"]),
    ]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    secret, sidecar = result["secret_seconds"], result["sidecar"]
    timed = {
        "Admit a pod, not injected (ms)": result["admission_ms"]["plain"],
        "Admit a pod, injected (ms)": result["admission_ms"]["injected"],
        "Start its container, not injected (s)": result["start_seconds"]["plain"],
        "Start its container, after a sidecar that only sleeps (s)": result["start_seconds"][
            "idle"
        ],
        "Start its container, injected (s)": result["start_seconds"]["injected"],
        f"A Secret's change is in use in all {secret['pods']} pods (s)": secret,
    }
    rows = [(what, row["count"], row["median"], row["p99"]) for what, row in timed.items()]
    single = [
        (
            "The webhook's mean latency, as the API server sees it (ms)",
            result["webhook"]["mean_ms"],
        ),
        ("The webhook's peak memory (MiB)", result["webhook"]["peak_mib"]),
        ("Mean seconds that the sleeping sidecar adds to a start", added_seconds(result, "idle")),
        ("An idle sidecar's memory (MiB)", sidecar["idle_mib"]),
    ]
    tables = [
        table(("Time to", "Samples", "Median", "99th percentile"), rows),
        table(("Figure", "Measured"), single),
        target_table(targets(result)),
    ]
    return {"cluster-pods": "\n\n".join(tables)}
