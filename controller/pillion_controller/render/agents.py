"""Turns an Agent into its tools and headers. Whatever is in doubt is left out, with the reason."""

import contextlib
import glob
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from pillion_controller.render import (
    declared,
    models,
    narrowing,
    overrides,
    prompts,
    resolve,
    rules,
    tools,
)
from pillion_controller.render.scope import NotShared, Scope
from pillion_core import config, server_list
from pillion_core.mcp import names, patterns
from pillion_core.text import visible
from pillion_kube.resources.agent import Agent, AgentSpec, AgentTool
from pillion_kube.resources.base import InvalidError
from pillion_kube.resources.conditions import Failure
from pillion_kube.resources.kinds import TOOL, Json
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.tool import Tool

TOOL_NOT_FOUND = "ToolNotFound"
TOOL_UNRESOLVED = "ToolUnresolved"
PROMPT_WITHHELD = "PromptWithheld"
OVERRIDE_UNMATCHED = "OverrideUnmatched"
GLOB_UNMATCHED = "PatternMatchesNoServer"
GLOBS_WITHHELD = "PatternsWithheld"

_UNLISTED = (
    "its server may list tools only to its callers, so select them by spec.pillion.tools.allow, "
    "write the Tool yourself, or give the MCPServer an oauth.listingTokenRef"
)


@dataclass(frozen=True)
class ResolvedAgent:
    """An Agent's entry in the config, and what its status must say."""

    entry: config.Agent
    failures: tuple[Failure, ...] = ()
    ignored_fields: tuple[str, ...] = ()


class _LeftOut(Exception):
    """One of the Agent's tools cannot be served."""

    def __init__(self, reason: str, message: str) -> None:
        self.failure = Failure(reason, message)


def agent(body: Json, scope: Scope, lookup: Lookup) -> ResolvedAgent:
    name = body["metadata"]["name"]
    try:
        spec = Agent.parse(body).spec
    except InvalidError as error:
        return _withheld(name, Failure("InvalidSpec", str(error)))
    try:
        prompt = prompts.of(spec, scope.namespace, lookup)
    except Unresolved as error:
        return _withheld(name, Failure(PROMPT_WITHHELD, str(error)))

    resolution = _Resolution(spec, scope, lookup)
    listed = resolution.tools()
    allow, by_glob = resolution.globs()
    given = resolution.headers([*(t.server for t in listed if not declared.is_meant(t)), *by_glob])
    listed = [tool for tool in listed if tool.server in given or declared.is_meant(tool)]
    by_glob = [server for server in by_glob if server in given]
    asked = {server: named for server, named in resolution.asked.items() if server in given}
    later = [tool for tool in listed if narrowing.needs_query(tool) or tool.server in asked]
    served = [tool for tool in listed if not (narrowing.needs_query(tool) or tool.server in asked)]
    policy = rules.of(spec.pillion.tools)
    resolution.failures += (Failure(rules.INVALID_RULE, problem) for problem in policy.problems)
    # A glob must not give whole a tool whose restricted entry had to be left out.
    lost = {pattern: "its entry in spec.tools is left out" for pattern in resolution.lost if allow}
    reasons, deny = policy.withheld | lost, rules.trimmed(spec.pillion.tools.deny)
    # Nor may it give one whose only entries wait for a Query.
    waiting = set(map(_key, later)) - set(map(_key, served)) if allow else set()
    lifted = sorted(set(map(_pattern, waiting)) - {*deny, *reasons})
    reasons |= dict.fromkeys(lifted, "its entry in spec.tools needs a Query's parameter")
    for_query = config.ForQuery(
        tuple(later), tuple(server for server in by_glob if server in asked), asked, tuple(lifted)
    )
    inline = tuple(_inline_servers(spec, set(given), resolution.failures))
    failures, unserved = resolution.failures, resolution.unserved
    model, model_failures = models.of_agent(spec, scope.namespace, lookup)
    entry = config.Agent(
        name,
        prompt=prompt if isinstance(prompt, str) else "",
        template=None if isinstance(prompt, str) else prompt,
        output_schema=spec.output_schema or None,
        for_query=for_query if later or asked else None,
        tools=tuple(tool for tool in served if _key(tool) not in resolution.restricted),
        narrowed=tuple(tool for tool in served if _key(tool) in resolution.restricted),
        allow=allow,
        servers=tuple(server for server in by_glob if server not in asked),
        headers={server: values for server, values in given.items() if values},
        secret_headers=resolve.secret_names(
            (header for override in spec.overrides for header in override.headers),
            {header for values in given.values() for header in values},
        ),
        mcp_servers=inline,
        deny=(*deny, *reasons),
        reasons=reasons,
        rules=tuple(policy.rules),
        gates=tuple(policy.gates),
        always_listed=rules.trimmed(spec.pillion.tools.always_listed),
        model=model,
        problems=(*(failure.message for failure in failures), *unserved.values()),
    )
    ignored = ("executionEngine",) if spec.execution_engine else ()
    return ResolvedAgent(entry, (*failures, *model_failures), (*ignored, *unserved))


def _withheld(name: str, failure: Failure) -> ResolvedAgent:
    entry = config.Agent(name, withheld=f"Agent {name}: {failure.message}")
    return ResolvedAgent(entry, (failure,))


class _Resolution:
    """Works out one Agent's tools and headers, and collects what it has to leave out."""

    def __init__(self, spec: AgentSpec, scope: Scope, lookup: Lookup) -> None:
        self._spec, self._scope, self._lookup = spec, scope, lookup
        self.failures: list[Failure] = []
        # By field, a sentence for each entry of a type that is not served.
        self.unserved: dict[str, str] = {}
        # By server, the headers that wait for a Query's parameters.
        self.asked: dict[str, dict[str, str]] = {}
        # The servers that the Agent's entries refer to, whether or not their tools are served.
        self._used: set[str] = set()
        # The tools that an entry restricts, and patterns for those whose entry is left out.
        self.restricted: set[tuple[str, str]] = set()
        self.lost: list[str] = []
        # A restricted entry whose Tool is not known, and which could therefore mean any tool.
        self._unbound: str | None = None

    def tools(self) -> list[config.ToolRef]:
        served: list[config.ToolRef] = []
        blocked: set[tuple[str, str]] = set()
        for index, wanted in enumerate(self._spec.tools):
            label = f'Tool "{visible(_names(wanted)[0])}"'
            try:
                if tool := self._serve(wanted, served):
                    served.append(tool)
                else:
                    sentence = f"{label} is left out, since Pillion runs no agent or team as a tool"
                    self.unserved[f"tools[{index}]"] = sentence
            except _LeftOut as error:
                self.failures.append(Failure(error.failure.reason, label + error.failure.message))
                if narrowing.restricts(wanted):
                    blocked.update(self._meant(wanted, label))
        # A second entry for the same tool does not stand in for a restriction that is left out.
        self.lost = sorted(map(_pattern, blocked))
        kept = (tool for tool in served if _key(tool) not in blocked)
        return list({msgspec.json.encode(tool): tool for tool in kept}.values())

    def globs(self) -> tuple[tuple[str, ...], list[str]]:
        """The patterns of `allow`, and the servers whose tools they can match."""
        allow = rules.trimmed(self._spec.pillion.tools.allow)
        if allow and self._unbound:
            message = (
                f"spec.pillion.tools.allow selects nothing until {self._unbound} is found, "
                "since it might give that tool without the entry's restrictions"
            )
            self.failures.append(Failure(GLOBS_WITHHELD, message))
            return (), []
        entries = self._scope.entries
        usable = sorted(name for name, entry in entries.items() if not entry.server.agent_only)
        reached: dict[str, None] = {}
        for pattern in allow:
            servers = [name for name in usable if patterns.may_reach(pattern, name)]
            reached |= dict.fromkeys(servers)
            if not servers:
                message = (
                    f'"{visible(pattern)}" in spec.pillion.tools.allow fits none of the '
                    "namespace's servers; write it as SERVER__TOOL, such as github__get_*"
                )
                self.failures.append(Failure(GLOB_UNMATCHED, message))
        self._used.update(reached)
        return allow, sorted(reached)

    def headers(self, servers: list[str]) -> dict[str, dict[str, str]]:
        """The headers for each server. One that is absent from the result is withheld."""
        entries, given = self._scope.entries, {}
        for server in dict.fromkeys(servers):
            try:
                given[server], asked = overrides.with_query(
                    self._spec, entries[server], self._scope.namespace, self._lookup
                )
                self.asked |= {server: asked} if asked else {}
            except Unresolved as error:
                message = f'the tools of server "{server}" are withheld: {error}'
                self.failures.append(Failure("OverrideUnresolved", message))
        used = [entries[server] for server in self._used]
        for field, override in overrides.unmatched(self._spec, used):
            doubtful = [
                server
                for server, values in given.items()
                if overrides.may_be_meant(override, entries[server].server, values)
            ]
            given = {server: values for server, values in given.items() if server not in doubtful}
            self.failures.append(Failure(OVERRIDE_UNMATCHED, _unmatched(field, doubtful)))
        return given

    def _serve(self, wanted: AgentTool, earlier: list[config.ToolRef]) -> config.ToolRef | None:
        """None if the entry is for an Agent or a Team."""
        if wanted.type in ("agent", "team"):
            return None
        if (tool := self._bind(_names(wanted)[0])) is None:
            if wanted.type == "custom":
                return None
            raise _LeftOut("ToolTypeMismatch", f" is an agent or a team, and not {wanted.type}")
        try:
            tool = narrowing.entry(tool, wanted, self._scope.namespace, self._lookup)
            _check_name(tool, earlier)
        except Unresolved as error:
            raise _LeftOut(rules.INVALID_RULE, f" is withheld: {error}") from None
        if narrowing.restricts(wanted):
            self.restricted.add(_key(tool))
        return tool

    def _meant(self, wanted: AgentTool, label: str) -> list[tuple[str, str]]:
        """The tools that a restricted entry may stand for."""
        meant = []
        for name in _names(wanted):
            with contextlib.suppress(_LeftOut):
                if tool := self._bind(name):
                    meant.append(_key(tool))
        if not meant:
            self._unbound = label
        return meant

    def _bind(self, name: str) -> config.ToolRef | None:
        """As in Ark, the Tool's own type decides. None if Pillion does not serve that type."""
        scope = self._scope
        body = self._lookup.get(TOOL, scope.namespace, name)
        if body is None:
            # A generated Tool starts with its server's name, and is missing until the first probe.
            likely = [server for server in scope.entries if name.startswith(f"{server}-")]
            self._used.update(likely)
            has_own_mode = any(scope.entries[server].server.identity for server in likely)
            fix = _UNLISTED if has_own_mode else "create it, or see `kubectl get tools`"
            raise _LeftOut(TOOL_NOT_FOUND, f" is not in namespace {scope.namespace}; {fix}")
        try:
            if tools.is_declared(body):
                declared.server(body, self._lookup)
                return declared.reference(name)
            spec = Tool.parse(body).spec
            if spec.type != "mcp" or spec.mcp is None:
                return None
            reference = spec.mcp.mcp_server_ref
            entry = scope.find((reference.namespace or scope.namespace, reference.name))
        except InvalidError as error:
            raise _LeftOut("InvalidSpec", f": {error}") from None
        except NotShared as error:
            raise _LeftOut("ServerNotShared", f": {error}") from None
        except Unresolved as error:
            reason = TOOL_UNRESOLVED if tools.is_declared(body) else "ServerNotFound"
            raise _LeftOut(reason, f": {error}") from None
        self._used.add(entry.server.name)
        return config.ToolRef(entry.server.name, tools.bound_name(body))


def _check_name(tool: config.ToolRef, earlier: list[config.ToolRef]) -> None:
    """Refuses a second tool under one name. Entries that only list the same Tool add up."""
    if name := _own_name(tool):
        for other in earlier:
            if name == _own_name(other) and (tool.alias or other.alias) and tool != other:
                raise Unresolved(f'another entry is named "{visible(name)}"; rename one')


def _own_name(tool: config.ToolRef) -> str | None:
    """The name that the model sees, if it has no server's prefix."""
    return tool.alias or (tool.tool if declared.is_meant(tool) else None)


def _pattern(key: tuple[str, str]) -> str:
    return glob.escape(names.SEPARATOR.join(key))


def _key(tool: config.ToolRef) -> tuple[str, str]:
    return tool.server, tool.tool


def _names(wanted: AgentTool) -> list[str]:
    """The names that may be the entry's Tool. Ark's code takes `partial.name`, its CRD `name`."""
    partial = (wanted.partial or {}).get("name")
    return [str(name).strip() for name in (partial, wanted.name) if name]


def _unmatched(field: str, withheld: list[str]) -> str:
    message = f"{field} selects none of the Agent's servers"
    if withheld:
        message += f", so those with a shared credential are withheld ({', '.join(withheld)})"
    return f"{message}; correct its labelSelector or the MCPServer's labels, or remove it"


def _inline_servers(
    spec: AgentSpec, taken: set[str], failures: list[Failure]
) -> Iterator[config.InlineServer]:
    for index, written in enumerate(spec.mcp_servers):
        server = config.InlineServer(written.name.strip(), written.url)
        try:
            server_list.check([server])
            if server.name in taken:
                raise Unresolved(f"the Agent has another server named {server.name!r}; rename it")
        except (server_list.ServerListError, Unresolved) as error:
            failures.append(Failure("InvalidSpec", f"mcpServers[{index}]: {error}"))
        else:
            taken.add(server.name)
            yield server
