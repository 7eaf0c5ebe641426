"""Which servers each Agent and pod is given, from objects that hold no credential. No I/O.

The rendered config would say so too, but reading it takes the right to read Secrets.
"""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pillion_controller.render import scope
from pillion_controller.render.selections import Selections
from pillion_core.mcp import patterns
from pillion_core.query_api import EVERY
from pillion_kube.resources.kinds import Json, Key, Kind

Objects = Mapping[Key, Json]
Given = tuple[bool, list[Key]]


@dataclass
class Space:
    """One namespace's servers, by the names that its pods know them by."""

    namespace: str
    # Its own servers, and those that it imports.
    servers: dict[str, Key] = field(default_factory=dict)
    # Those that run only in the pods that name them.
    in_pods: set[str] = field(default_factory=set)
    agents: dict[str, dict[str, Key]] = field(default_factory=dict)
    # Replicas have the same flags, and pods change far more often than servers do.
    _known: dict[object, Given] = field(default_factory=dict, compare=False)

    def of_pod(self, flags: Mapping[str, str]) -> Given:
        """Whether such a sidecar gets all the namespace's own servers, and which others."""
        if (same := tuple(flags.items())) not in self._known:
            self._known[same] = self._given(flags)
        return self._known[same]

    def _given(self, flags: Mapping[str, str]) -> Given:
        known = dict(self.servers)
        for name in (flags.get("--agent", ""), *_names(flags, "--agents")):
            for servers in self.agents.values() if name == EVERY else [self.agents.get(name, {})]:
                known |= servers
        names = Selections(tuple(self.servers), {a: tuple(s) for a, s in self.agents.items()})
        absent = self.in_pods.difference(_names(flags, "--run"))
        given = {
            key for name, key in known.items() if name not in absent and names.has(name, flags)
        }
        own = {key for key in self.servers.values() if key[0] == self.namespace}
        has_all = bool(own) and own <= given and not flags.keys() & {"--servers", "--agent"}
        return has_all, sorted(given - own if has_all else given)


@dataclass(frozen=True)
class _Namespaces:
    """A Lookup of Namespaces alone, which is all that their imports are read from."""

    bodies: Objects

    def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        return self.bodies.get((namespace, name))

    def all(self, kind: Kind, namespace: str) -> Sequence[Json]:
        return ()


def spaces(
    namespaces: Objects, servers: Objects, tools: Objects, agents: Objects
) -> dict[str, Space]:
    names = {name for _, name in namespaces} | {name for name, _ in (*servers, *agents)}
    found = {name: Space(name) for name in names}
    for key, server in servers.items():
        found[key[0]].servers[key[1]] = key
        if _own(server).get("run", {}).get("placement") == "pod":
            found[key[0]].in_pods.add(key[1])
    for name, space in found.items():
        by_name = defaultdict(list)
        for key in scope.imports(_Namespaces(namespaces), name)[0]:
            by_name[key[1]].append(key)
        for key, *namesakes in by_name.values():
            if not namesakes and _may_use(name, key, servers, namespaces):
                space.servers.setdefault(key[1], key)
    for (namespace, name), agent in agents.items():
        given = _of_agent(agent.get("spec", {}), found[namespace], tools)
        found[namespace].agents[name] = {
            alias: key
            for alias, key in given.items()
            if _may_use(namespace, key, servers, namespaces)
        }
    return found


def _may_use(user: str, key: Key, servers: Objects, namespaces: Objects) -> bool:
    """A server in a namespace that is out of sight is taken to be shared."""
    if key not in servers:
        return key[0] != user and ("", key[0]) not in namespaces
    return key[0] == user or user in _own(servers[key]).get("shareWith", ())


def _of_agent(spec: Json, space: Space, tools: Objects) -> dict[str, Key]:
    given = {}
    for entry in spec.get("tools", ()):
        name = str(entry.get("partial", {}).get("name") or entry["name"]).strip()
        tool = tools.get((space.namespace, name), {}).get("spec", {})
        if tool.get("type") == "mcp":
            reference = tool["mcp"]["mcpServerRef"]
            key = reference.get("namespace") or space.namespace, reference["name"]
            key = space.servers.get(key[1], key) if key[0] == space.namespace else key
            is_taken = space.servers.get(key[1], key) != key
            given["_".join(key) if is_taken else key[1]] = key
    names = tuple(space.servers)
    for glob in spec.get("pillion", {}).get("tools", {}).get("allow", ()):
        given |= {name: space.servers[name] for name in _reached(glob.strip(), names)}
    return given


# A server's status changes far more often than its namespace's names do.
@functools.lru_cache(maxsize=1024)
def _reached(glob: str, servers: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in servers if patterns.may_reach(glob, name))


def _own(server: Json) -> Json:
    extensions: Json = server["spec"].get("pillion", {})
    return extensions


def _names(flags: Mapping[str, str], flag: str) -> list[str]:
    return [name.strip() for name in flags.get(flag, "").split(",")]
