"""A sidecar at the chart's memory limit, under concurrent results of the largest allowed size.

As a program, this is the load. It runs in the pod's network, and outside its cgroup.
"""

import subprocess
import sys
from typing import Any

import uvloop

from benchmarks.client import connect, drive
from benchmarks.cluster import readings
from benchmarks.cluster.upstream import Upstream
from benchmarks.large_results import CONNECTIONS, MARK, REPLIES, SIZE
from pillion_core.conventions import PROXY_PORT, SIDECAR_NAME
from pillion_core.server_list import aggregate_url
from tests.support.kube import manifests
from tests.support.kube.kubectl import Kubectl
from tests.support.processes import ROOT

CALLS = 2 * CONNECTIONS
_READ_LIMIT = "cd /sys/fs/cgroup; cat memory.max || cat memory/memory.limit_in_bytes"


def measure(kubectl: Kubectl, upstream: Upstream) -> dict[str, Any]:
    """`kubectl` is bound to a fresh labelled namespace."""
    for number, (era, reply) in enumerate(REPLIES.values()):
        url, transport = f"{upstream.origin}/{era}/{reply}/a", "sse" if reply == "sse" else "http"
        kubectl.apply(manifests.mcp_server(f"s{number}", url=url, transport=transport))
    awaited = ",".join(f"s{number}" for number in range(len(REPLIES)))
    kubectl.apply(manifests.agent_pod(annotations={"pillion.dev/wait-for": awaited}))
    kubectl.wait_ready("agent")
    # The kernel's own figure, in case the node did not enforce the pod's.
    limit = int(kubectl.exec("agent", "sh", "-c", _READ_LIMIT, container=SIDECAR_NAME))
    pid = readings.container_pid(
        readings.container_status(kubectl.get("pod", "agent"), SIDECAR_NAME)
    )
    idle = readings.mebibytes(pid)

    load = ["nsenter", f"--target={pid}", "--net", sys.executable, "-m", __name__]
    done = subprocess.run(load, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:] + kubectl.report()
    # A sidecar that was killed has no such process any more.
    peak = readings.mebibytes(pid, "VmHWM")
    return {
        "calls": int(done.stdout),
        "limit_mib": limit / 2**20,
        "idle_mib": idle,
        "peak_mib": peak,
    }


async def _load() -> None:
    async with connect(aggregate_url(PROXY_PORT), "modern", timeout=200) as client:
        checked = await drive(
            lambda n: client.call(f"s{n % len(REPLIES)}__read", n, SIZE, MARK),
            range(CALLS),
            CONNECTIONS,
        )
    print(len(checked))


if __name__ == "__main__":
    uvloop.run(_load())
