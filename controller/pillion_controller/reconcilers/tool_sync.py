"""Writes a server's generated Tools, and the status of the Tools that users write."""

import functools
from collections.abc import Awaitable, Callable, Mapping, Sequence

from pillion_controller.machinery.live import Cluster, is_deleted
from pillion_controller.machinery.loop import Loop
from pillion_controller.render import gates, tool_status, tools
from pillion_kube.client.api import KubeError
from pillion_kube.resources.base import Metadata
from pillion_kube.resources.kinds import TOOL, Json, Key
from pillion_kube.resources.tool import ToolStatus


class ToolSync:
    """Knows which Tools each server generated, and runs the loop for the others."""

    def __init__(self, cluster: Cluster, server_changed: Callable[[Key], None]) -> None:
        self._cluster, self._kube = cluster, cluster.kube
        self._mirror = cluster.mirrors[TOOL]
        self._mirror.listeners.append(self._changed)
        self._server_changed = server_changed
        self._generated: dict[Key, set[str]] = {}
        self.loop = Loop("tools", self._report)

    async def follow(
        self, server: Metadata, listing: Sequence[Json], states: Mapping[str, ToolStatus]
    ) -> str | None:
        """Makes the server's Tools match the listing. Returns what was refused, if anything."""
        key = server.namespace, server.name
        taken = self._mirror.names(server.namespace)
        owned = self._owned(key)
        gated = {
            old["metadata"]["tool"]: gates.status(old) for old in filter(tools.is_gated, owned)
        }
        plan = tools.plan(server, listing, {**gated, **states}, owned, taken)
        writes: list[tuple[Json, Callable[[], Awaitable[object]]]] = [
            *((old, functools.partial(self._delete, old)) for old in plan.delete),
            *((new, functools.partial(self._update, old, new)) for old, new in plan.update),
            *((new, functools.partial(self._kube.create, TOOL, new)) for new in plan.create),
        ]
        refused = []
        for tool, write in writes:
            try:
                await write()
            except KubeError as error:
                if not error.needs_telling:
                    raise
                refused.append(f'Tool "{tool["metadata"]["name"]}": {error}')
                # A quota or a broken admission webhook would refuse the rest too.
                if error.status in (403, 500):
                    break
        return refused[0] if refused else plan.shortfall

    async def remove(self, server: Key) -> None:
        # The garbage collector would too, but it can take half a minute to learn of a new CRD.
        for old in self._owned(server):
            await self._delete(old)

    def _owned(self, server: Key) -> list[Json]:
        names = self._generated.get(server, ())
        return [tool for name in names if (tool := self._mirror.get((server[0], name)))]

    async def _update(self, old: Json, new: Json) -> None:
        fields = {
            "/metadata/ownerReferences": new["metadata"]["ownerReferences"],
            "/spec": new["spec"],
            "/status": new["status"],
        }
        await self._kube.assign(TOOL, old, fields)

    async def _delete(self, old: Json) -> None:
        if not is_deleted(old):
            place = old["metadata"]
            await self._kube.delete(
                TOOL, place["namespace"], place["name"], place["resourceVersion"]
            )

    def _changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        namespace, name = key
        if before := tools.generator(old):
            self._generated[namespace, before].discard(name)
            if not self._generated[namespace, before]:
                del self._generated[namespace, before]
            self._server_changed((namespace, before))
        if after := tools.generator(new):
            self._generated.setdefault((namespace, after), set()).add(name)
            self._server_changed((namespace, after))
        if (old and not before) or (new and not after):
            self.loop.add(key)

    async def _report(self, key: Key) -> None:
        body = self._mirror.get(key)
        if body is None or tools.generator(body):
            self._cluster.forget(self.loop, key)
            return
        status = await self._cluster.read(self.loop, key, functools.partial(tool_status.of, body))
        if status.to_json() != body["status"]:
            await self._kube.assign(TOOL, body, {"/status": status.to_json()})
