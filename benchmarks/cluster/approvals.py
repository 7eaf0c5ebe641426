"""How long an approval takes to release its call, on a one-node cluster with two broker pods."""

import contextlib
import random
import ssl
import time
from typing import Any

import httpx2

from benchmarks.cluster import readings
from benchmarks.cluster.pods import summary
from benchmarks.report import table, target_table
from benchmarks.targets import Target
from tests.cluster.approval.team import Team, deletion, enable_broker, replicas
from tests.cluster.conftest import VALUES
from tests.support.kube.helm import Release
from tests.support.kube.kubectl import Kubectl
from tests.support.kube.node import Cluster

# The most that the broker lets one pod have open, by default.
CALLS_PER_POD = 20


def measure(quick: bool) -> dict[str, Any]:
    pods = [f"agent-{number}" for number in range(1 if quick else 5)]
    with Cluster() as cluster:
        release = Release(cluster.kubectl, VALUES)
        enable_broker(release, "--create-namespace")
        with contextlib.closing(Team(cluster, cluster.kubectl.new_namespace(), pods)) as team:
            idle = sidecar_mib(team.kubectl, pods[0])
            callings = [
                team.start_calls(*(deletion(f"{pod}-{n}") for n in range(CALLS_PER_POD)), pod=pod)
                for pod in pods
            ]
            pending = team.pending(len(pods) * CALLS_PER_POD)
            holding = sidecar_mib(team.kubectl, pods[0])
            approved_at = approve_each(cluster, team, pending)
            assert not any(each["isError"] for calling in callings for each in calling.result())
            ledger = team.ledger()
            assert sorted(call["arguments"]["table"] for call in ledger) == sorted(approved_at)
            seconds = [call["at"] - approved_at[call["arguments"]["table"]] for call in ledger]
            assert min(seconds) > 0
            brokers = [
                readings.container_pid(readings.container_status(pod, "broker"))
                for pod in replicas(release.kubectl, "broker")
            ]
            return {
                "seconds": summary(seconds) | {"most": max(seconds)},
                "sidecar_mib": {"idle": idle, "holding": holding},
                "broker_peak_mib": max(readings.mebibytes(pid, "VmHWM") for pid in brokers),
            }


def sidecar_mib(kubectl: Kubectl, pod: str) -> float:
    status = readings.container_status(kubectl.get("pod", pod), "pillion-proxy")
    return readings.mebibytes(readings.container_pid(status))


def approve_each(cluster: Cluster, team: Team, pending: dict[str, Any]) -> dict[str, float]:
    """When each decision was sent to the API server, by its call's table."""
    token = team.kubectl("create", "token", "oncall").strip()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}
    decision = {"spec": {"decision": {"verdict": "Approved", "by": team.approver}}}
    trusting, chance = ssl.create_default_context(cafile=cluster.ca), random.Random(1)
    approved_at = {}
    with httpx2.Client(base_url=cluster.url, headers=headers, verify=trusting) as api:
        for name in chance.sample(sorted(pending), len(pending)):
            # Uneven pauses, so that decisions fall at every point of the sidecars' long polls.
            time.sleep(chance.uniform(0.1, 0.7))
            approved_at[pending[name]["table"]] = time.time()
            api.patch(f"{team.records}/{name}", json=decision).raise_for_status()
    return approved_at


def targets(result: dict[str, Any]) -> list[Target]:
    return [Target("Seconds for the slowest approval", result["seconds"]["most"], 1)]


def blocks(result: dict[str, Any]) -> dict[str, str]:
    seconds, sidecar = result["seconds"], result["sidecar_mib"]
    rows = [
        (f"Median seconds, of {seconds['count']} approvals", seconds["median"]),
        ("A sidecar with gates, before its first call (MiB)", sidecar["idle"]),
        (f"The same, holding {CALLS_PER_POD} calls (MiB)", sidecar["holding"]),
        ("A broker pod's peak memory (MiB)", result["broker_peak_mib"]),
    ]
    tables = [table(("Figure", "Measured"), rows), target_table(targets(result))]
    return {"cluster-approvals": "\n\n".join(tables)}
