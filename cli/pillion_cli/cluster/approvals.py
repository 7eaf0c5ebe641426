"""Reads and decides ToolApprovals, with the user's own rights."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator

from pillion_cli.cluster import access
from pillion_cli.cluster.access import Cluster
from pillion_core.broker_api import Phase
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.client.api import Kube, KubeError
from pillion_kube.resources.kinds import TOOL_APPROVAL, Json, Kind
from pillion_kube.resources.tool_approval import Decision, ToolApproval, seconds_of

_WHO_AM_I = Kind("SelfSubjectReview", "selfsubjectreviews", "authentication.k8s.io/v1")
_RECONNECT_SECONDS = 1.0


def has_broker(cluster: Cluster) -> bool:
    """The chart installs the CRD together with the broker."""
    return serves(cluster, TOOL_APPROVAL)


def serves(cluster: Cluster, kind: Kind) -> bool:
    """Asks discovery, which needs no rights."""
    try:
        served = cluster.request("GET", f"/apis/{kind.api_version}")["resources"]
    except KubeError as error:
        if error.status != 404:
            raise
        return False
    return any(resource["name"] == kind.plural for resource in served)


def user_name(cluster: Cluster) -> str:
    review = cluster.request("POST", access.path(_WHO_AM_I), json={})
    return str(review["status"]["userInfo"]["username"])


def phase_of(record: ToolApproval) -> Phase:
    """A decision counts from when it is written, though the broker may not have seen it yet."""
    decision = record.spec.decision
    return decision.verdict if decision and record.phase == "Pending" else record.phase


def seconds_left(cluster: Cluster, record: ToolApproval) -> float:
    return seconds_of(record.spec.request.deadline) - cluster.kube.now.timestamp()


def listed(cluster: Cluster, namespace: str | None) -> list[ToolApproval]:
    """Oldest first. None means every namespace."""
    with _explained(cluster):
        return _in_order(cluster.items(TOOL_APPROVAL, namespace))


def get(cluster: Cluster, reference: str) -> ToolApproval:
    """From NAME, or from toolapproval/NAME as kubectl prints it."""
    name = reference.strip().rpartition("/")[2]
    with _explained(cluster):
        return ToolApproval.parse(cluster.get(TOOL_APPROVAL, name, cluster.namespace))


def decide(cluster: Cluster, record: ToolApproval, verdict: str, reason: str) -> ToolApproval:
    _require_pending(cluster, record)
    user = user_name(cluster)
    decision = Decision.model_validate({"verdict": verdict, "by": user, "reason": reason})
    namespace, name = record.key
    # With the UID, the decision cannot land on another request that has taken the name.
    change = {"metadata": {"uid": record.metadata.uid}, "spec": {"decision": decision.to_json()}}
    try:
        with _explained(cluster):
            return ToolApproval.parse(cluster.patch(TOOL_APPROVAL, name, namespace, change))
    except KubeError as error:
        # Someone else, or the clock, was quicker.
        if error.status == 422:
            _require_pending(cluster, get(cluster, name))
        raise


def follow(
    cluster: Cluster, namespace: str | None, on_outage: Callable[[str], None]
) -> Iterator[list[ToolApproval]]:
    """Every record, then each one as it changes. After an interruption, every record again."""
    access.check_names(namespace)
    # Only an outage of a watch that has worked is waited out.
    has_worked = is_out = False
    while True:
        stream = _stream(cluster.kube, namespace or "")
        try:
            with _explained(cluster):
                while (bodies := cluster.run(_next(stream))) is not None:
                    has_worked, is_out = True, False
                    yield _in_order(bodies)
        except KubeError as error:
            if not has_worked or error.status in (401, 403, 404):
                raise
            if error.status != 410 and not is_out:
                is_out = True
                on_outage(str(error))
        time.sleep(_RECONNECT_SECONDS)


async def _stream(kube: Kube, namespace: str) -> AsyncIterator[list[Json]]:
    pages = [page async for page in kube.pages(TOOL_APPROVAL, namespace, {})]
    yield [body for page in pages for body in page.get("items") or []]
    query = {"resourceVersion": pages[-1]["metadata"]["resourceVersion"]}
    async for change, body in kube.watch(TOOL_APPROVAL, namespace, query):
        if change in ("ADDED", "MODIFIED"):
            yield [body]


async def _next(stream: AsyncIterator[list[Json]]) -> list[Json] | None:
    return await anext(stream, None)


def _in_order(bodies: list[Json]) -> list[ToolApproval]:
    records = map(ToolApproval.parse, bodies)
    return sorted(records, key=lambda record: (record.metadata.creation_timestamp, record.key))


def _require_pending(cluster: Cluster, record: ToolApproval) -> None:
    label = "ToolApproval {}/{}".format(*record.key)
    if decision := record.spec.decision:
        raise PillionError(
            f"{label} was already {decision.verdict.lower()} by {visible(decision.by)}, "
            "and a decision is final"
        )
    if record.phase != "Pending":
        raise PillionError(f"{label} can no longer be decided. {visible(record.status.message)}")
    if seconds_left(cluster, record) <= 0:
        raise PillionError(f"{label} can no longer be decided. Its deadline has passed")


@contextlib.contextmanager
def _explained(cluster: Cluster) -> Iterator[None]:
    """Adds the fix to the API server's refusals."""
    try:
        yield
    except KubeError as error:
        if error.status == 404 and not has_broker(cluster):
            message = "this cluster has no broker; set the chart's broker.enabled"
        elif error.status == 404:
            message = f"{error} in namespace {cluster.namespace}; see `pillion approvals list -A`"
        elif error.status == 403 and " cannot " in str(error):
            message = f"{error}; ask to be bound to the chart's ClusterRole pillion-approver"
        else:
            raise
        raise KubeError(message, error.status) from None
