"""Creates, follows and cancels Queries, with the user's own rights."""

import asyncio
from collections.abc import AsyncIterator, Callable

from pillion_cli.cluster import approvals
from pillion_cli.cluster.access import Cluster
from pillion_cli.files.query_request import Request
from pillion_core.errors import PillionError
from pillion_kube.client.api import Kube, KubeError
from pillion_kube.resources.kinds import AGENT, MODEL, QUERY, TOOL, Json, Key, key_of
from pillion_kube.resources.query import FINAL_PHASES, QueryStatus

_KINDS = {kind.name.lower(): kind for kind in (AGENT, MODEL, TOOL, QUERY)}
_RECONNECT_SECONDS = 1.0
_UNSEEN_SECONDS = 10.0


def named(cluster: Cluster, request: Request) -> Json | None:
    """The object that the request names, so that a mistyped name is refused at once.

    None for a target that the user may ask, but not read.
    """
    kind = _KINDS[request.type]
    try:
        if found := cluster.find(kind, request.name, cluster.namespace):
            return found
    except KubeError as error:
        if error.status != 403 or kind is QUERY:
            raise
        return None
    if not approvals.serves(cluster, QUERY):
        raise PillionError(
            "this cluster lacks Pillion's CRD of Queries; install or upgrade the chart"
        )
    raise PillionError(
        f'{kind.name} "{request.name}" is not in namespace {cluster.namespace}; '
        f"see `kubectl get {kind.plural} -A`"
    )


async def outcome(kube: Kube, body: Json, tell: Callable[[str], None]) -> Json:
    """The Query once it has ended. `tell` gets a line for each step until then."""
    hint = "The controller has not seen the Query; see `pillion check`"
    unseen, told = asyncio.get_running_loop().call_later(_UNSEEN_SECONDS, tell, hint), None
    try:
        while True:
            try:
                async for latest in _versions(kube, body):
                    status = QueryStatus.model_validate(latest.get("status") or {})
                    if status.phase in FINAL_PHASES:
                        return latest
                    if status.completed:
                        unseen.cancel()
                        if (line := f"{status.phase}: {status.completed.message}") != told:
                            tell(told := line)
            except KubeError as error:
                if error.status in (401, 403):
                    raise
                if error.status != 410 and (line := f"Warning: {error}; trying again.") != told:
                    tell(told := line)
            await asyncio.sleep(_RECONNECT_SECONDS)
    finally:
        unseen.cancel()


async def _versions(kube: Kube, body: Json) -> AsyncIterator[Json]:
    namespace, name = key_of(body)
    gone = PillionError(f"Query {namespace}/{name} was deleted before its answer was read")
    latest = await kube.get(QUERY, namespace, name)
    if latest is None or latest["metadata"]["uid"] != body["metadata"]["uid"]:
        raise gone
    yield latest
    # The version of a Query that has long stood still is too old to watch from.
    query = {"fieldSelector": f"metadata.name={name}"}
    async for change, latest in kube.watch(QUERY, namespace, query):
        if change == "DELETED":
            raise gone
        if change != "BOOKMARK":
            yield latest


async def cancel(kube: Kube, key: Key) -> None:
    if await kube.get(QUERY, *key) is None:
        # Its creation may still be on its way.
        await asyncio.sleep(_RECONNECT_SECONDS)
    await kube.patch(QUERY, *key, {"spec": {"cancel": True}})
