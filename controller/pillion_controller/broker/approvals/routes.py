"""The routes of `pillion_core.broker_api` that are about approvals."""

import time

from fastapi import Request

from pillion_controller.broker import serving
from pillion_controller.broker.approvals.desk import Desk
from pillion_controller.broker.identity import Pod
from pillion_controller.broker.refusal import Refused
from pillion_core import broker_api
from pillion_core.broker_api import APPROVALS_PATH, MAX_WAIT_SECONDS, Ticket
from pillion_kube.resources.tool_approval import ToolApproval, seconds_of


def add(api: serving.Api, desk: Desk) -> None:
    async def open_(pod: Pod, request: Request) -> Ticket:
        return _ticket(await desk.open(pod, await serving.read(request, broker_api.Request)))

    async def wait(pod: Pod, request: Request) -> Ticket:
        seconds = _wait_seconds(request.query_params.get("wait", "0"))
        return _ticket(await desk.wait(pod, request.path_params["name"], seconds))

    async def claim(pod: Pod, request: Request) -> Ticket:
        asked = await serving.read(request, broker_api.Claim)
        return _ticket(await desk.claim(pod, request.path_params["name"], asked.id))

    async def withdraw(pod: Pod, request: Request) -> Ticket:
        return _ticket(await desk.withdraw(pod, request.path_params["name"]))

    api.add("POST", APPROVALS_PATH, open_)
    api.add("GET", APPROVALS_PATH + "/{name}", wait)
    api.add("POST", APPROVALS_PATH + "/{name}/claim", claim)
    api.add("POST", APPROVALS_PATH + "/{name}/withdraw", withdraw)


def _wait_seconds(text: str) -> float:
    try:
        if (seconds := float(text)) >= 0:
            return min(seconds, MAX_WAIT_SECONDS)
    except ValueError:
        pass
    raise Refused("invalid", "wait must be a number of seconds")


def _ticket(record: ToolApproval) -> Ticket:
    left = seconds_of(record.spec.request.deadline) - time.time()
    decision = record.spec.decision
    return Ticket(
        record.metadata.name,
        record.metadata.namespace,
        record.phase,
        seconds_left=max(left, 0) if record.phase == "Pending" else 0,
        decided_by=decision.by if decision else "",
        reason=decision.reason if decision else "",
    )
