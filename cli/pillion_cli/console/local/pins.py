"""The pins of local servers. They start as the files have them, and the files are never written."""

import threading
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from pillion_cli.cluster import pins
from pillion_cli.console import shared_views, views
from pillion_core import config
from pillion_kube.pins import record as records
from pillion_kube.pins.record import Record
from pillion_kube.resources.kinds import Json, Key


def config_map(key: Key, record: Record) -> Json:
    """The record as the controller would store it for that MCPServer."""
    namespace, server = key
    name, labels = records.record_name(server), {records.LABEL: "true"}
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata} | records.content(record)


class Pins:
    """Owns each pinned server's record, and hands on the config when an approval changes it."""

    def __init__(
        self,
        rendered: config.Config,
        stored: Mapping[str, Record],
        apply: Callable[[config.Config], None],
    ) -> None:
        self._rendered, self._stored, self._apply = rendered, stored, apply
        self._records = dict(stored)
        self._lock = threading.Lock()

    def observe(self, server: str, tools: list[Json]) -> None:
        with self._lock:
            if server in self._records:
                self._records[server] = records.observe(self._records[server], tools)

    def pending(self, server: str) -> list[str]:
        return sorted(self._records[server].pending) if server in self._records else []

    def changes(self, server: str) -> list[pins.Change]:
        return pins.changes_in(self._records[server]) if server in self._records else []

    def accept(self, server: str, shown: views.Acceptance) -> None:
        with self._lock:
            change = shared_views.shown_change(self.changes(server), shown)
            self._records[server] = pins.accepted(self._records[server], change)
            servers = [self.applied_to(each) for each in self._rendered.servers]
            self._apply(config.build(servers, self._rendered.agents, self._rendered.models))

    def unsaved(self) -> dict[str, Record]:
        """The records that approve something which the files do not."""
        return {
            server: record
            for server, record in self._records.items()
            if record.approved != self._stored[server].approved
        }

    def applied_to(self, server: config.ServerConfig) -> config.ServerConfig:
        if record := self._records.get(server.name):
            return replace(server, tools=replace(server.tools, pins=record.approved))
        return server
