"""Which servers a namespace's pods can select: the names in its config, and nothing else of it."""

from collections.abc import Iterable, Mapping

import msgspec

from pillion_controller.render.broker_servers import MODES
from pillion_core import config, server_list
from pillion_core.query_api import EVERY
from pillion_kube.resources.kinds import Key

# The ConfigMap that holds them, and its key.
NAME = "pillion-selections"
KEY = "selections.json"


class Selections(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """The servers of a pod with no Agent, and those of each Agent."""

    servers: tuple[str, ...] = ()
    agents: dict[str, tuple[str, ...]] = {}
    # The MCPServer behind each name whose server takes users' tokens.
    for_users: dict[str, Key] = {}
    # For each Agent, those of these names that it gives to an address of its own.
    shadowed: dict[str, tuple[str, ...]] = {}
    # The entries that no pod gets by default, such as those of http Tools.
    agent_only: tuple[str, ...] = ()

    def has(self, server: str, flags: Mapping[str, str]) -> bool:
        """Whether a sidecar that was started with these flags gets the server."""
        if server in _inline_names(flags.get("--inline", "[]")):
            return True
        if any(server in self.agents.get(name, ()) for name in self._run_for(flags)):
            return True
        # Any Tool can be the target of a Query that such a pod runs.
        if EVERY in _listed(flags, "--agents") and server in (*self.servers, *self.agent_only):
            return True
        if "--servers" in flags and server not in _listed(flags, "--servers"):
            return False
        if "--agent" in flags:
            return server in self.agents.get(flags["--agent"], ())
        # Inline servers replace the default of all, and so do an executor's Agents.
        is_replaced = "--inline" in flags or "--agents" in flags
        return server in self.servers and ("--servers" in flags or not is_replaced)

    def taking_users(self, server: str, flags: Mapping[str, str]) -> Key | None:
        """The MCPServer whose users' tokens such a sidecar may have under that name."""
        agents = (flags.get("--agent", ""), *self._run_for(flags))
        shadowed = (name for agent in agents for name in self.shadowed.get(agent, ()))
        is_inline = server in (*shadowed, *_inline_names(flags.get("--inline", "[]")))
        return self.for_users.get(server) if self.has(server, flags) and not is_inline else None

    def agent_of(self, named: str, flags: Mapping[str, str]) -> str | None:
        """The Agent that a call is for: the one that its sidecar names, if it runs that one."""
        is_run = named in self.agents and named in self._run_for(flags)
        return named if is_run else flags.get("--agent")

    def _run_for(self, flags: Mapping[str, str]) -> Iterable[str]:
        """The Agents whose Queries such a sidecar runs."""
        listed = _listed(flags, "--agents")
        return self.agents if EVERY in listed else listed


def _listed(flags: Mapping[str, str], flag: str) -> list[str]:
    return [name.strip() for name in flags.get(flag, "").split(",")]


def dumps(rendered: config.Config) -> str:
    for_users = {
        server.name: _key(server.source)
        for server in rendered.servers
        if server.identity and server.identity.mode in MODES and not server.withheld
    }
    inline = {a.name: for_users.keys() & (s.name for s in a.mcp_servers) for a in rendered.agents}
    selections = Selections(
        tuple(server.name for server in rendered.servers if not server.agent_only),
        {agent.name: servers_of(agent) for agent in rendered.agents},
        for_users,
        {agent: tuple(sorted(names)) for agent, names in inline.items() if names},
        tuple(server.name for server in rendered.servers if server.agent_only),
    )
    return msgspec.json.encode(selections).decode()


def loads(text: str) -> Selections:
    """Text that does not parse selects nothing."""
    try:
        return msgspec.json.decode(text, type=Selections)
    except (msgspec.DecodeError, RecursionError):
        return Selections()


def _key(source: str) -> Key:
    namespace, _, name = source.partition("/")
    return namespace, name


def servers_of(agent: config.Agent) -> tuple[str, ...]:
    later = agent.for_query or config.ForQuery()
    names = {*later.servers, *(t.server for t in (*agent.tools, *agent.narrowed, *later.tools))}
    return tuple(sorted(names.union(agent.servers, (inline.name for inline in agent.mcp_servers))))


def _inline_names(text: str) -> list[str]:
    try:
        return [server.name for server in server_list.parse(text)]
    except server_list.ServerListError:
        return []
