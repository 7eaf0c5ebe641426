"""The MCPServers that take users' tokens, as the controller wrote them down for the broker."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pillion_controller.machinery.mirror import Mirror, without_bulk
from pillion_controller.machinery.watching import Watch
from pillion_controller.oauth.errors import SecretProblem
from pillion_controller.oauth.subject import Subject
from pillion_controller.probing.hooks import Context
from pillion_controller.render import broker_servers
from pillion_core import log
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import SECRET, Json, Key
from pillion_kube.resources.lookup import BROKER_SECRET
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.values import KeyRef


@dataclass(frozen=True)
class Server(Subject):
    """A subject whose Secrets' values came with it."""

    values: Mapping[str, str] = field(repr=False)

    async def read_key(self, ref: KeyRef) -> str:
        value = self.values.get(broker_servers.place(ref), "")
        if not (value or ref.optional):
            raise SecretProblem(f'Secret "{ref.name}" is missing, or has no key "{ref.key}"')
        return value


def resource(key: Key, uid: str, address: str, oauth: Json) -> MCPServer:
    """As much of an MCPServer as the OAuth steps read."""
    metadata = {"namespace": key[0], "name": key[1], "uid": uid}
    spec = {"address": {"value": address}, "pillion": {"oauth": oauth}}
    return MCPServer.parse({"metadata": metadata, "spec": spec})


class Servers:
    """Owns the watches of the controller's Secrets, and the servers that are in them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._servers: dict[str, dict[str, Server]] = {}
        mirror = Mirror(without_bulk)
        mirror.listeners.append(self._changed)
        # A right to one name allows a list or a watch only with this selector.
        query = {"fieldSelector": f"metadata.name={BROKER_SECRET}"}
        self._watches = [
            Watch(context.kube, SECRET, namespace, mirror, query)
            for namespace in context.namespaces or [""]
        ]
        # Called with each server as it was, when it changes or goes, and as it is, when it comes.
        self.listeners: list[Callable[[Server], None]] = []

    async def run(self) -> None:
        await asyncio.gather(*(watch.run() for watch in self._watches))

    def is_ready(self) -> bool:
        return any(watch.synced.is_set() for watch in self._watches)

    def get(self, key: Key) -> Server | None:
        return self._servers.get(key[0], {}).get(key[1])

    def _changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        namespace = key[0]
        was, now = ((body or {}).get("data") or {} for body in (old, new))
        servers = self._servers.setdefault(namespace, {})
        for name in was.keys() | now.keys():
            if was.get(name) != now.get(name):
                before = servers.pop(name, None)
                if name in now and (server := self._read((namespace, name), now[name])):
                    servers[name] = server
                if changed := before or servers.get(name):
                    for listener in self.listeners:
                        listener(changed)
        if not servers:
            del self._servers[namespace]

    def _read(self, key: Key, value: str) -> Server | None:
        try:
            if entry := broker_servers.loads(value):
                server = resource(key, entry.uid, entry.target.url, entry.oauth)
                return Server(self._context, server, entry.target, entry.values)
        except InvalidError:
            pass
        log.warning("cannot read the controller's entry for a server", server="/".join(key))
        return None
