"""Which servers a namespace's pods can select: the names in its config, and nothing else of it."""

from collections.abc import Mapping

import msgspec

from pillion_core import config, server_list

# The ConfigMap that holds them, and its key.
NAME = "pillion-selections"
KEY = "selections.json"


class Selections(msgspec.Struct, frozen=True):
    """The servers of a pod with no Agent, and those of each Agent."""

    servers: tuple[str, ...] = ()
    agents: dict[str, tuple[str, ...]] = {}

    def has(self, server: str, flags: Mapping[str, str]) -> bool:
        """Whether a sidecar that was started with these flags gets the server."""
        if server in _inline_names(flags.get("--inline", "[]")):
            return True
        if "--servers" in flags and server not in map(str.strip, flags["--servers"].split(",")):
            return False
        if "--agent" in flags:
            return server in self.agents.get(flags["--agent"], ())
        # Inline servers replace the default of all.
        return server in self.servers and ("--servers" in flags or "--inline" not in flags)


def dumps(rendered: config.Config) -> str:
    selections = Selections(
        tuple(server.name for server in rendered.servers if not server.agent_only),
        {agent.name: _servers_of(agent) for agent in rendered.agents},
    )
    return msgspec.json.encode(selections).decode()


def loads(text: str) -> Selections:
    """Text that does not parse selects nothing."""
    try:
        return msgspec.json.decode(text, type=Selections)
    except (msgspec.DecodeError, RecursionError):
        return Selections()


def _servers_of(agent: config.Agent) -> tuple[str, ...]:
    names = {tool.server for tool in (*agent.tools, *agent.narrowed)}
    return tuple(sorted(names.union(agent.servers, (inline.name for inline in agent.mcp_servers))))


def _inline_names(text: str) -> list[str]:
    try:
        return [server.name for server in server_list.parse(text)]
    except server_list.ServerListError:
        return []
