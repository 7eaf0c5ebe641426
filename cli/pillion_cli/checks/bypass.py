"""Finds policy that an agent can go round, because the server asks it for no credential.

The agent's container shares the sidecar's network, so no NetworkPolicy can tell the two apart.
"""

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from msgspec.structs import replace

from pillion_cli.checks.findings import Note, some, warning
from pillion_cli.checks.setup import Setup
from pillion_controller.render import declared, selections
from pillion_core import config, credentials
from pillion_core.mcp import names, patterns
from pillion_kube.resources.kinds import AGENT, MCP_SERVER, TOOL

_GOES_ROUND = "so an agent can call it directly and go round"


def of(setup: Setup) -> Iterator[Note]:
    for server in setup.servers:
        entry = setup.entries[server.metadata.name]
        if (parts := _policy(entry)) and _is_open(setup, entry) and not _given_key(setup, entry):
            yield warning(
                f"the sidecar sends it no credential, {_GOES_ROUND} {some(parts, 7)}",
                "make the server demand a key, and give that in spec.headers from a Secret",
            ).about(setup.subject(MCP_SERVER, entry.name), "spec.pillion")
    for entry in setup.rendering.tools:
        if (parts := _policy(entry)) and _is_open(setup, entry):
            yield warning(
                f"the sidecar sends its API no credential, {_GOES_ROUND} {some(parts)}",
                "make the API demand a key, and give that in spec.http.headers from a Secret",
            ).about(setup.subject(TOOL, declared.tool_name(entry)), "spec.http.headers")
    for _, resolved in setup.agents:
        if open_ones := list(_open_to(setup, resolved.entry)):
            has_own = resolved.entry.deny or resolved.entry.rules or resolved.entry.gates
            yield warning(
                f"{some(open_ones)} gets no credential, {_GOES_ROUND} this Agent's policy",
                "make the server demand a key, and give that in the headers of its MCPServer or "
                "Tool",
            ).about(
                setup.subject(AGENT, resolved.entry.name),
                "spec.pillion.tools" if has_own else "spec.tools",
            )


def _policy(entry: config.ServerConfig) -> list[str]:
    policy = entry.tools
    parts = {
        "allow": policy.allow is not None,
        "deny": policy.deny,
        "readOnly": policy.read_only,
        "rules": policy.rules,
        "approval": policy.gates,
        "limits": entry.limits != config.Limits(),
    }
    # A pin is left out, since it guards the agent against the server.
    return [name for name, is_set in parts.items() if is_set]


def _is_open(setup: Setup, entry: config.ServerConfig, given: Mapping[str, str] = {}) -> bool:
    """Whether the sidecar's requests hold nothing that the agent could not send too."""
    if entry.withheld or setup.is_unseen(entry.name):
        return False
    if entry.tool and (entry.tool.builtin or entry.tool.secret):
        return False
    key = setup.keys.get(entry.name)
    body = (key and setup.objects.get(MCP_SERVER, *key)) or {}
    whole = replace(entry, url=entry.url + entry.tool.path) if entry.tool else entry
    return not (
        (body.get("spec") or {}).get("authorization")
        or entry.identity
        or entry.socket
        or entry.secret_url
        or "@" in urlsplit(entry.url).netloc
        or credentials.secrets(whole, {**entry.headers, **given})
    )


def _given_key(setup: Setup, entry: config.ServerConfig) -> bool:
    """Whether an Agent's override gives it a credential, which shows that it demands one."""
    giving = (agent for agent in setup.config.agents if agent.headers or agent.for_query)
    return any(not _is_open_to(setup, entry, agent) for agent in giving)


def _is_open_to(setup: Setup, entry: config.ServerConfig, agent: config.Agent) -> bool:
    if agent.for_query and entry.name in agent.for_query.headers:
        return False
    if entry.name not in agent.headers:
        return _is_open(setup, entry)
    marked = replace(entry, secret_headers=entry.secret_headers + agent.secret_headers)
    return _is_open(setup, marked, agent.headers[entry.name])


def _open_to(setup: Setup, agent: config.Agent) -> Iterator[str]:
    """The open servers whose tools the Agent restricts."""
    globs = [*agent.deny, *(glob for each in agent.rules for glob in each.tools)]
    globs += (glob for gate in agent.gates for glob in gate.tools)
    later = agent.for_query.tools if agent.for_query else ()
    narrowed = {
        tool.server
        for tool in (*agent.narrowed, *later)
        if tool.gate or tool.fixed or tool.query_parameters or tool.query_templates
    }
    inline = {each.name: config.ServerConfig(each.name, url=each.url) for each in agent.mcp_servers}
    for name in selections.servers_of(agent):
        entry = inline.get(name) or setup.entries[name]
        is_bound = any(names.SEPARATOR not in g or patterns.may_reach(g, name) for g in globs)
        if (is_bound or name in narrowed) and _is_open_to(setup, entry, agent):
            yield entry.label
