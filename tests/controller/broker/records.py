"""ToolApprovals as the broker makes them, with no API server."""

from pillion_controller.broker.approvals import drafts
from pillion_controller.broker.identity import Pod
from pillion_core.broker_api import Request
from pillion_kube.resources.base import timestamp
from pillion_kube.resources.tool_approval import ToolApproval

POD = Pod("team", "writer", "uid-1", "default")
START = 1_800_000_000


def held(arguments="{}", tool="delete", pod=POD, seconds=300, **fields):
    return drafts.held_call(pod, None, Request("files", tool, arguments, seconds, **fields), START)


def record(call=None, verdict=None, created=START, **status):
    metadata = {"name": "one", "namespace": "team", "creationTimestamp": timestamp(created)}
    decision = verdict and {"verdict": verdict, "by": "ada"}
    spec = {"request": (call or held()).to_json(), "decision": decision}
    return ToolApproval.parse({"metadata": metadata, "spec": spec, "status": status})
