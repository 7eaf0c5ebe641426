"""Compares what a pinned server lists with its approvals, and reports the difference."""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping

from prometheus_client import Gauge

from pillion_controller.probing.hooks import Context
from pillion_core.text import visible
from pillion_kube.pins import history
from pillion_kube.pins import record as records
from pillion_kube.pins.record import Record
from pillion_kube.resources.kinds import CONFIG_MAP, Json, Key
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.tool import ToolStatus

PENDING = Gauge(
    "pillion_controller_tools_pending_approval",
    "Tools of a pinned server that are new or changed, and withheld until approved.",
    ["server"],
)


class Reviewer:
    """Writes each pinned server's ConfigMap, and the Events and metric for what awaits approval."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # What was pending at each server's last review, to notice when someone approves it.
        self._waiting: dict[Key, dict[str, str | None]] = {}

    async def review(self, server: MCPServer, tools: list[Json]) -> Mapping[str, ToolStatus]:
        """Records the listing. Returns the state of each tool that awaits approval."""
        namespace, name = server.key
        stored = await self._context.kube.get(CONFIG_MAP, namespace, records.record_name(name))
        # In a thread, since a large listing takes seconds, and renders and the Lease cannot wait.
        before = await asyncio.to_thread(records.load, stored) if stored else None
        # The MCPServer may not show yet that an earlier review pinned it.
        is_lost = before is None and (server.key in self._waiting or history.was_pinned(server))
        after = await asyncio.to_thread(records.observe, Record({}) if is_lost else before, tools)
        if before is None or after != before or after.definitions.keys() - before.definitions:
            await self._store(server, stored, after)
        if is_lost:
            message = (
                f"ConfigMap {records.record_name(name)} was deleted, so every tool is withheld; "
                f"restore it, or {_advice(server)} and approve them again"
            )
            self._context.event(server, "PinsLost", message)
        else:
            self._announce(server, before, after)
        self._waiting[server.key] = after.pending
        PENDING.labels(f"{namespace}/{name}").set(len(after.pending))
        return {tool: _status(server, after, tool) for tool in after.pending}

    def forget(self, key: Key) -> None:
        self._waiting.pop(key, None)
        with contextlib.suppress(KeyError):
            PENDING.remove("/".join(key))

    def close(self) -> None:
        """Removes every server's metric, which a replica that no longer leads must not report."""
        for key in list(self._waiting):
            self.forget(key)

    async def _store(self, server: MCPServer, stored: Json | None, record: Record) -> None:
        """Both writes are conditional, so an approval made meanwhile is never overwritten."""
        namespace, name = server.key
        content = await asyncio.to_thread(records.content, record)
        if stored is None:
            labels = {records.LABEL: "true"}
            metadata = {"namespace": namespace, "name": records.record_name(name), "labels": labels}
            await self._context.kube.create(CONFIG_MAP, {"metadata": metadata, **content})
        elif any(stored.get(part) != value for part, value in content.items()):
            await self._context.kube.replace(CONFIG_MAP, {**stored, **content})

    def _announce(self, server: MCPServer, before: Record | None, after: Record) -> None:
        event = self._context.event
        if before is None:
            message = f"Approved the {len(after.approved)} tools that were first discovered"
            event(server, "ToolsPinned", message, warning=False)
        known = before.pending if before else {}
        if changed := [tool for tool, d in after.pending.items() if known.get(tool, "") != d]:
            message = f"New or changed, and withheld until approved: {_names(changed)}"
            event(server, "ToolDefinitionChanged", f"{message}; {_advice(server)}")
        waited = self._waiting.get(server.key, {})
        if approved := [tool for tool, d in waited.items() if d and after.approved.get(tool) == d]:
            event(server, "ToolsApproved", f"Approved: {_names(approved)}", warning=False)


def _status(server: MCPServer, record: Record, tool: str) -> ToolStatus:
    cause = "Its definition has changed" if tool in record.approved else "It has no pin"
    message = f"{cause}, so it is withheld until approved; {_advice(server)}"
    if record.pending[tool] is None:
        message = f"It is withheld and cannot be approved, since {records.NO_DIGEST}"
    return ToolStatus(state=records.PENDING_STATE, message=message)


def _advice(server: MCPServer) -> str:
    return f"run `pillion diff {server.metadata.name} -n {server.metadata.namespace}`"


def _names(tools: Iterable[str]) -> str:
    return visible(", ".join(sorted(tools)), limit=400)
