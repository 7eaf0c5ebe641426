"""What the broker is told of the MCPServers that take users' tokens.

The broker may read no Secret but this one, which has just the values that those servers refer to.
"""

import base64
import contextlib
from collections.abc import Iterator

import msgspec
from pydantic import BaseModel

from pillion_controller.render import resolve
from pillion_controller.render.namespaces import MAX_BYTES
from pillion_core import config
from pillion_kube.resources import lookup
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.kinds import MCP_SERVER, Json
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.values import KeyRef

MODES = ("perUser", "exchange")


class Entry(msgspec.Struct, frozen=True):
    """One MCPServer. It is under the server's name in the Secret."""

    uid: str
    # `spec.pillion.oauth`.
    oauth: Json
    target: config.ServerConfig
    # By `place`. A key that cannot be read is left out.
    values: dict[str, str]

    def __repr__(self) -> str:
        return f"Entry({self.target.source})"


def place(ref: KeyRef) -> str:
    return f"{ref.name}/{ref.key}"


def render(namespace: str, view: Lookup) -> dict[str, Entry]:
    """A server that does not resolve is left out, as it is withheld from pods."""
    entries = {}
    for body in view.all(MCP_SERVER, namespace):
        with contextlib.suppress(InvalidError, Unresolved):
            server = MCPServer.parse(body)
            if server.spec.pillion.oauth.mode in MODES:
                entries[server.metadata.name] = _entry(server, view)
    return entries


def dumps(entries: dict[str, Entry]) -> dict[str, str]:
    """The Secret's data. If it would not fit, the largest entries are left out."""
    encoded = [(name, msgspec.json.encode(entry)) for name, entry in entries.items()]
    data, size = {}, 0
    for name, content in sorted(encoded, key=lambda pair: (len(pair[1]), pair[0])):
        if (size := size + len(content)) <= MAX_BYTES:
            data[name] = base64.b64encode(content).decode()
    return data


def loads(value: str) -> Entry | None:
    try:
        return msgspec.json.decode(base64.b64decode(value), type=Entry)
    except (ValueError, RecursionError):
        return None


def _entry(server: MCPServer, view: Lookup) -> Entry:
    options, values = server.spec.pillion.oauth, {}
    for ref in _references(options):
        with contextlib.suppress(Unresolved):
            secret = lookup.secret(view, server.metadata.namespace, ref.name)
            if secret and (value := lookup.text(secret, ref.key)):
                values[place(ref)] = value
    target = msgspec.structs.replace(resolve.server(server, view), tools=config.ToolPolicy())
    # Whether a field was written counts, since some defaults depend on the provider.
    written = options.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return Entry(server.metadata.uid, written, target, values)


def _references(model: BaseModel) -> Iterator[KeyRef]:
    for _, value in model:
        if isinstance(value, KeyRef):
            yield value
        elif isinstance(value, BaseModel):
            yield from _references(value)
