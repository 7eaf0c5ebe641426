"""Finds the patterns, rules and gates that bind no tool, and the Agents that are left with none.

A cluster's generated Tools say what each server lists. Files seldom do, and then only what holds
for any listing is reported.
"""

import dataclasses
import glob
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec.structs import replace

from pillion_cli.checks import wording
from pillion_cli.checks.findings import Note, failure, some, warning
from pillion_cli.checks.setup import Setup, generator
from pillion_controller.render import tools
from pillion_core import config
from pillion_core.mcp import names, patterns
from pillion_core.mcp.tool import Tool
from pillion_kube.resources.agent import Agent, AgentToolPolicy
from pillion_kube.resources.kinds import AGENT, MCP_SERVER, TOOL
from pillion_kube.resources.mcpserver import ToolPolicy
from pillion_runtime.proxy.policy import selection
from pillion_runtime.proxy.policy.selection import Grant

_POLICY = "spec.pillion.tools"
_EFFECTS = {
    "allow": "gives nothing",
    "deny": "withholds nothing",
    "rules": "restricts no call",
    "approval": "holds no call",
    "alwaysListed": "keeps nothing listed",
}


def of_servers(setup: Setup) -> Iterator[Note]:
    for server in setup.servers:
        name, policy = server.metadata.name, server.spec.pillion.tools
        listed = setup.listing(name)
        for part, field, pattern in _written(policy):
            # A precaution in `deny` may well name a tool that `allow` leaves out.
            known = listed if listed is not None or part == "deny" else _allowed(name, policy.allow)
            if known is None:
                found = _for_another_server(pattern, part, [name], setup)
            elif not any(patterns.matches(pattern, name, tool) for tool in known):
                found = _unmatched(pattern, part, known, "the tools that the server gives")
            else:
                continue
            if found:
                yield found.about(setup.subject(MCP_SERVER, name), field)


def of_tools(setup: Setup) -> Iterator[Note]:
    by_key = {key: name for name, key in setup.keys.items()}
    for tool in setup.objects.real(TOOL, setup.name):
        reference = (tool["spec"].get("mcp") or {}).get("mcpServerRef") or {}
        key = reference.get("namespace") or setup.name, reference.get("name", "")
        server = by_key.get(key, key[1] if key[0] == setup.name else "")
        listed, wanted = setup.listing(server), tools.bound_name(tool)
        if tool["spec"].get("type") == "mcp" and listed is not None and wanted not in listed:
            # The controller keeps a gated Tool of its own in case the tool returns.
            found = warning if generator(tool) else failure
            effect = ", so its approval holds no call" if tools.is_gated(tool) else ""
            yield found(
                f'server {server} lists no tool "{wanted}"{effect}',
                wording.choose(wanted, listed, "remove the Tool"),
            ).about(setup.subject(TOOL, tool["metadata"]["name"]), "spec.mcp.toolName")


def of_agents(setup: Setup) -> Iterator[Note]:
    for agent, resolved in setup.agents:
        # What is left of an Agent that does not resolve would give findings that mislead.
        if resolved.entry.withheld or resolved.entry.problems or _has_unseen_tool(setup, agent):
            continue
        grants, subject = _grants(setup, resolved.entry), setup.subject(AGENT, agent.metadata.name)
        for part, field, pattern in _written(agent.spec.pillion.tools) if grants else ():
            if found := _of_agent(pattern, part, grants, setup):
                yield found.about(subject, field)
        for found, field in _lacking(agent, resolved.entry, grants, setup):
            yield found.about(subject, field)


def _has_unseen_tool(setup: Setup, agent: Agent) -> bool:
    """Whether it lists a Tool of which not even the server is known."""
    for entry in agent.spec.tools:
        name = str((entry.partial or {}).get("name") or entry.name).strip()
        body = setup.objects.get(TOOL, setup.name, name)
        if body and tools.is_declared(body) and setup.objects.is_stand_in(TOOL, setup.name, name):
            return True
    return False


def _written(policy: ToolPolicy | AgentToolPolicy) -> Iterator[tuple[str, str, str]]:
    """Each pattern, after the part of the policy and the field that hold it."""
    lists = [
        ("allow", "allow", policy.allow or ()),
        ("deny", "deny", policy.deny),
        *(("rules", f"rules[{n}].tools", rule.tools) for n, rule in enumerate(policy.rules)),
        *(("approval", f"approval[{n}].tools", it.tools) for n, it in enumerate(policy.approval)),
        ("alwaysListed", "alwaysListed", policy.always_listed),
    ]
    for part, field, written in lists:
        for index, pattern in enumerate(map(str.strip, written)):
            if pattern != "*":
                yield part, f"{_POLICY}.{field}[{index}]", pattern


def _allowed(server: str, allow: Sequence[str] | None) -> list[str] | None:
    """Every tool that the server can give, if its `allow` names them one by one."""
    if allow is None or any(map(glob.has_magic, allow)):
        return None
    return [
        name.partition(names.SEPARATOR)[2] if patterns.is_prefixed(name, server) else name
        for name in map(str.strip, allow)
    ]


def _unmatched(pattern: str, part: str, known: Collection[str], among: str) -> Note:
    """A name that is wrong is a fault. A glob may be a precaution against tools yet to come."""
    found = warning if glob.has_magic(pattern) or part == "alwaysListed" else failure
    prefix = "".join(pattern.rpartition(names.SEPARATOR)[:2])
    meant = wording.nearest(pattern.removeprefix(prefix), known)
    fix = f'write "{prefix}{meant}"' if meant and prefix + meant != pattern else "correct it"
    return found(
        f'"{pattern}" matches none of {among} ({some(known) or "none"}), so it {_EFFECTS[part]}',
        f"{fix}, or remove it; letter case counts",
    )


def _for_another_server(
    pattern: str, part: str, servers: Collection[str], setup: Setup
) -> Note | None:
    """Whatever the servers list, a prefix that is none of theirs is almost surely a slip."""
    head, separator, rest = pattern.partition(names.SEPARATOR)
    if not separator or any(patterns.is_prefixed(pattern, server) for server in servers):
        return None
    meant = wording.nearest(head, servers)
    # A server that is itself a gateway can have "__" in its tools' own names.
    found = failure if meant or head in setup.entries else warning
    return found(
        f'"{pattern}" is for a server "{head}", and not for {some(servers)}, '
        f"so it {_EFFECTS[part]}",
        f'write "{meant or min(servers)}{separator}{rest}", or remove it',
    )


def _grants(setup: Setup, agent: config.Agent) -> dict[str, Grant]:
    """What the sidecar gives the Agent at best: during a Query, in a pod that runs its servers."""
    later = agent.for_query or config.ForQuery()
    whole = replace(
        agent,
        template=None,
        narrowed=(*agent.narrowed, *later.tools),
        servers=(*agent.servers, *later.servers),
        deny=tuple(pattern for pattern in agent.deny if pattern not in later.lifted),
    )
    used = tuple({*whole.servers, *(tool.server for tool in (*whole.tools, *whole.narrowed))})
    entries = tuple(setup.entries[name] for name in used)
    narrow = config.Config(config.VERSION, servers=entries, agents=(whole,))
    return selection.plan(narrow, selection.Selection(agent=agent.name, run=used)).grants


def _possible(server: str, grant: Grant, setup: Setup) -> list[str] | None:
    """The tools that the Agent could get of a server, or None if that depends on its listing."""
    if (listed := setup.listing(server)) is not None:
        return listed
    if grant.tools is None or grant.allow:
        return _allowed(server, grant.server.tools.allow)
    return list(grant.tools)


def _of_agent(pattern: str, part: str, grants: dict[str, Grant], setup: Setup) -> Note | None:
    possible = {name: _possible(name, grant, setup) for name, grant in grants.items()}
    if part == "deny":
        # As on a server, a precaution may name a tool that the Agent does not get anyway.
        possible = {name: setup.listing(name) for name in grants}
    servers = [name for name, grant in grants.items() if not grant.server.tool]
    is_unlisted = [name for name, found in possible.items() if found is None]
    if any(_may_bind(pattern, part, name) for name in is_unlisted):
        return None
    for name, found in possible.items():
        if part == "allow":
            if any(patterns.matches_whole(pattern, name, tool) for tool in found or ()):
                return None
        elif grants[name].is_meant_by(pattern, found or ()) or (
            setup.listing(name) is None and grants[name].is_meant_by(_folded(pattern), found or ())
        ):
            return None
    if servers and (other := _for_another_server(pattern, part, servers, setup)):
        return other
    known = {tool for found in possible.values() for tool in found or ()}
    return _unmatched(pattern, part, known, "the Agent's tools")


def _may_bind(pattern: str, part: str, server: str) -> bool:
    is_plain = part != "allow" and names.SEPARATOR not in pattern
    return is_plain or patterns.may_reach(pattern, server)


def _folded(pattern: str) -> str:
    """As a generated Tool's name spells it, which is all that files say of a tool's own name."""
    return re.sub(r"(?<!_)_(?!_)", "-", pattern.lower())


def _lacking(
    agent: Agent, entry: config.Agent, grants: dict[str, Grant], setup: Setup
) -> Iterator[tuple[Note, str]]:
    if not grants:
        # An Agent that only talks to its Model is a set-up that someone may mean.
        found = warning if entry.model else failure
        fix = f"list Tools in spec.tools, or select some in {_POLICY}.allow, as in SERVER__*"
        yield found("it has no tools", fix), "spec.tools"
        return
    refusals = {name: _refusals(grant, setup) for name, grant in grants.items()}
    withheld = [
        (tool, reason)
        for name, grant in grants.items()
        for tool in grant.tools or ()
        if (reason := refusals[name](tool))
    ]
    for tool, reason in withheld:
        message = f'it lists the tool "{tool}", which it never gets: {reason}'
        yield warning(message, "change that policy, or remove the entry"), "spec.tools"
    possible = {name: _possible(name, grant, setup) for name, grant in grants.items()}
    if all(
        found is not None and all(map(refusals[name], found)) for name, found in possible.items()
    ):
        message = f"it has no tools, since it gets none of those of {some(grants)}"
        fix = "correct its allow and deny, or those of the servers"
        yield failure(message, fix), "spec.tools" if agent.spec.tools else f"{_POLICY}.allow"


def _refusals(grant: Grant, setup: Setup) -> Callable[[str], str | None]:
    """Why a tool of that name is withheld whatever its definition, by the sidecar's own rules."""
    policy = replace(grant.server.tools, read_only=False, pins=None)
    exact = dataclasses.replace(grant, server=replace(grant.server, tools=policy))
    allow = policy.allow and tuple(map(_folded, policy.allow))
    reasons = {_folded(each): f"it matches {each!r} in {_POLICY}.deny" for each in policy.deny}
    policy = replace(policy, allow=allow, deny=tuple(reasons), reasons=reasons | policy.reasons)
    folded = dataclasses.replace(grant, server=replace(grant.server, tools=policy))

    def refusal(name: str) -> str | None:
        is_guessed = setup.objects.is_stand_in(TOOL, setup.name, f"{grant.server.name}-{name}")
        return (folded if is_guessed else exact).refusal(Tool(name, {}, from_modern=False))

    return refusal
