"""Which MCPServers a namespace may use: its own, and those that another shares with it.

Sharing takes both sides. The owner lists the namespace in `shareWith`, and the namespace asks,
with an import or a Tool. What it is told about a refusal does not reveal whether the server exists.
"""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from pillion_controller.render import gates, identity, resolve, run
from pillion_core import config
from pillion_core.conventions import IMPORT_ANNOTATION
from pillion_core.mcp import names, patterns
from pillion_core.text import visible
from pillion_kube.resources.base import NAME_PATTERN, NAMESPACE_PATTERN, InvalidError
from pillion_kube.resources.kinds import MCP_SERVER, NAMESPACE, Json, Key, key_of
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.mcpserver import MCPServer

MAX_IMPORTS = 500


@dataclass(frozen=True)
class Entry:
    """One server as a namespace sees it."""

    key: Key
    server: config.ServerConfig
    labels: Mapping[str, str] = field(default_factory=dict)
    # Why the MCPServer does not resolve, as its own namespace may know it.
    fault: str | None = None
    # Why a sound MCPServer cannot be used where these pods run.
    obstacle: str | None = None


class NotShared(Unresolved):
    """Another namespace's server cannot be used. The message is the same if it does not exist."""

    def __init__(self, key: Key, user: str) -> None:
        super().__init__(
            f"MCPServer {'/'.join(key)} does not exist or is not shared; "
            f"its owner must add {user} to its spec.pillion.shareWith"
        )


def not_found(key: Key) -> str:
    return f'MCPServer "{key[1]}" is not in namespace {key[0]}; create or import it'


def imports(lookup: Lookup, namespace: str) -> tuple[list[Key], list[str]]:
    """What the namespace's annotation asks for, and a sentence for each part that is left out."""
    metadata = (lookup.get(NAMESPACE, "", namespace) or {}).get("metadata", {})
    written = (metadata.get("annotations") or {}).get(IMPORT_ANNOTATION, "")
    items = list(dict.fromkeys(filter(None, map(str.strip, re.split(r"[,\n]", written)))))
    keys, problems = [], []
    for item in items[:MAX_IMPORTS]:
        owner, _, name = (part.strip() for part in item.partition("/"))
        if not (re.fullmatch(NAMESPACE_PATTERN, owner) and re.fullmatch(NAME_PATTERN, name)):
            problems.append(f'"{visible(item, limit=80)}" must be NAMESPACE/NAME, in lower case')
        elif owner != namespace and (owner, name) not in keys:
            keys.append((owner, name))
    if len(items) > MAX_IMPORTS:
        problems.append(f"only the first {MAX_IMPORTS} imports are used")
    return keys, problems


def shared(lookup: Lookup, key: Key, user: str) -> Json:
    """Another namespace's MCPServer, if `user` may use it."""
    body = lookup.get(MCP_SERVER, *key)
    try:
        if body and user in MCPServer.parse(body).spec.pillion.share_with:
            return body
    except InvalidError:
        pass
    raise NotShared(key, user)


class Scope:
    """A namespace's servers, by the names that its pods know them by."""

    def __init__(self, lookup: Lookup, namespace: str, platform: identity.Platform) -> None:
        self._lookup, self._platform = lookup, platform
        self.namespace = namespace
        self._gates = functools.cache(functools.partial(gates.in_namespace, lookup))
        own = (self._entry(body) for body in lookup.all(MCP_SERVER, namespace))
        self.entries = {entry.server.name: entry for entry in own}
        self._foreign: dict[Key, Entry] = {}
        keys, self.import_problems = imports(lookup, namespace)
        for key in keys:
            self._import(key, [other for other in keys if other[1] == key[1]])

    def find(self, key: Key) -> Entry:
        """The server that a Tool refers to. One that is shared but not imported is added."""
        namespace, name = key
        if namespace == self.namespace:
            entry = self.entries.get(name)
            if entry is None or entry.server.agent_only:
                raise Unresolved(not_found(key))
            if entry.key[0] != namespace and entry.key not in self._foreign:
                raise NotShared(entry.key, namespace)
            return entry
        if key not in self._foreign:
            body = shared(self._lookup, key, self.namespace)
            # No object's name has an underscore, so the longer name is always free.
            alias = f"{namespace}_{name}" if name in self.entries else name
            self.entries[alias] = self._foreign[key] = self._entry(body, alias)
        return self._foreign[key]

    def _import(self, key: Key, namesakes: list[Key]) -> None:
        name, path = key[1], "/".join(key)
        if name in self.entries and self.entries[name].key[0] == self.namespace:
            self.import_problems.append(
                f"{path} is left out, since the namespace has its own MCPServer of that name"
            )
            return
        try:
            if len(namesakes) > 1:
                raise Unresolved(f'{path} is left out, since two imports are named "{name}"')
            entry = self._foreign[key] = self._entry(shared(self._lookup, key, self.namespace))
        except Unresolved as error:
            self.import_problems.append(str(error))
            entry = Entry(key, config.ServerConfig(name, withheld=str(error)))
        self.entries[name] = entry

    def _entry(self, body: Json, alias: str | None = None) -> Entry:
        """With an alias, the entry is one that only Agents get, under that name."""
        key, fault, obstacle = key_of(body), None, None
        try:
            resource = MCPServer.parse(body)
            server = resolve.server(resource, self._lookup)
            server = identity.for_pods(server, resource, self._platform)
        except (InvalidError, Unresolved) as error:
            source = "/".join(key)
            if isinstance(error, identity.Withheld):
                obstacle = str(error)
            elif not isinstance(error, run.NotRunning):
                fault = str(error)
            told = error if key[0] == self.namespace else "it does not resolve; see its status"
            server = config.ServerConfig(
                key[1], source=source, withheld=f"MCPServer {source}: {told}"
            )
        if alias:
            server = replace(_renamed(server, alias), agent_only=True)
        # The owner's gates bind every namespace. A Tool here may name an import without its owner.
        local = self._gates(self.namespace)
        owners = self._gates(key[0]).get(key)
        for gated in (owners, local.get(key), local.get((self.namespace, server.name))):
            if gated and not server.withheld:
                server = replace(server, tools=gated.added_to(server.tools))
        return Entry(key, server, body["metadata"].get("labels") or {}, fault, obstacle)


def _renamed(server: config.ServerConfig, name: str) -> config.ServerConfig:
    """The server under another name. Patterns that carry its old prefix go on matching."""

    def with_new_prefix(globs: tuple[str, ...]) -> tuple[str, ...]:
        prefixed = (glob for glob in globs if patterns.is_prefixed(glob, server.name))
        added = (name + "".join(glob.partition(names.SEPARATOR)[1:]) for glob in prefixed)
        return tuple(dict.fromkeys((*globs, *added)))

    old = server.tools
    policy = replace(
        old,
        allow=old.allow and with_new_prefix(old.allow),
        deny=with_new_prefix(old.deny),
        always_listed=with_new_prefix(old.always_listed),
        reasons={new: why for glob, why in old.reasons.items() for new in with_new_prefix((glob,))},
        rules=tuple(replace(rule, tools=with_new_prefix(rule.tools)) for rule in old.rules),
        gates=tuple(replace(gate, tools=with_new_prefix(gate.tools)) for gate in old.gates),
    )
    return replace(server, name=name, tools=policy)
