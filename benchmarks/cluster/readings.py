"""Figures read from outside Pillion: from the API server and from the kernel."""

import json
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


def container_status(pod: dict[str, Any], name: str) -> dict[str, Any]:
    statuses = pod["status"].get("initContainerStatuses", []) + pod["status"]["containerStatuses"]
    return next(status for status in statuses if status["name"] == name)


def container_pid(status: dict[str, Any]) -> int:
    identity = status["containerID"].removeprefix("containerd://")
    command = [require_tool("runc"), "--root=/run/containerd/runc/k8s.io", "state", identity]
    return int(json.loads(subprocess.check_output(command))["pid"])
