"""The broker's part in Queries as a whole, and the routes of `pillion_core.query_api`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import msgspec
from fastapi import Request

from pillion_controller.broker import serving
from pillion_controller.broker.identity import Pod
from pillion_controller.broker.queries.board import Board
from pillion_controller.broker.queries.dispatch import Dispatch
from pillion_controller.broker.queries.leases import Leases
from pillion_controller.broker.rates import Rates
from pillion_core import query_api
from pillion_core.query_api import PATH, Assignment, Lease, Standing, Taken
from pillion_kube.client.api import Kube

# An executor's short runs take several requests each, and must not use up its approvals' rate.
REQUESTS_PER_SECOND = 500
BURST = 2500

_Body = TypeVar("_Body", bound=msgspec.Struct)


class Queries:
    """Owns the parts, and names the work that keeps them current."""

    def __init__(self, kube: Kube, namespaces: Sequence[str], lease_seconds: float) -> None:
        self.board = Board(kube, namespaces)
        self._dispatch = Dispatch(kube, self.board)
        self._leases = Leases(kube, self.board, lease_seconds)
        self.work = [self.board.run, self._leases.run]

    def add_routes(self, api: serving.Api) -> None:
        rates = Rates(REQUESTS_PER_SECOND, BURST)

        def add(
            name: str, kind: type[_Body], act: Callable[[Pod, _Body], Awaitable[Standing]]
        ) -> None:
            async def handle(pod: Pod, request: Request) -> Standing:
                return await act(pod, await serving.read(request, kind))

            api.add("POST", f"{PATH}/{name}", handle, rates)

        api.add("POST", f"{PATH}/take", self._take, rates)
        add("renew", query_api.Renew, self._leases.renew)
        add("write", query_api.Write, self._leases.write)
        add("progress", query_api.Progress, self._leases.progress)
        add("settle", query_api.Settle, self._leases.settle)

    async def _take(self, pod: Pod, request: Request) -> Taken:
        take = await serving.read(request, query_api.Take)
        query = await self._dispatch.take(pod, take, request.is_disconnected)
        if query is None or (plan := query.status.pillion.plan) is None:
            return Taken()
        lease, attempt = Lease(query.metadata.name, take.id), query.status.pillion.attempts
        return Taken(
            Assignment(lease, query.metadata.uid, plan.sealed, attempt, self._leases.seconds)
        )
