"""Figures read from outside Pillion: from the API server and from the kernel."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import httpx2
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from tests.support.processes import require_tool


def api_samples(api: httpx2.Client, name: str) -> list[Sample]:
    lines = api.get("/metrics").raise_for_status().text.splitlines()
    text = "\n".join(line for line in lines if line.startswith(name + "{"))
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def mebibytes(pid: int, field: str = "VmRSS") -> float:
    """Resident memory; with `VmHWM`, its peak."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def kubernetes_cpu_seconds() -> float:
    """Of the etcd, API server and controller manager that this process has started."""
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    return sum(
        cpu_seconds(int(pid))
        for pid in children
        if Path(f"/proc/{pid}/comm").read_text().startswith(("etcd", "kube-"))
    )


def container_status(pod: dict[str, Any], name: str) -> dict[str, Any]:
    statuses = pod["status"].get("initContainerStatuses", []) + pod["status"]["containerStatuses"]
    return next(status for status in statuses if status["name"] == name)


def container_pid(status: dict[str, Any]) -> int:
    identity = status["containerID"].removeprefix("containerd://")
    command = [require_tool("runc"), "--root=/run/containerd/runc/k8s.io", "state", identity]
    return int(json.loads(subprocess.check_output(command))["pid"])
