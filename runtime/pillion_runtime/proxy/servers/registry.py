"""The pod's servers under the current config, and the callers that listen to them."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from pillion_core import config, log
from pillion_core.config import ServerConfig
from pillion_core.mcp import names, protocol, wire
from pillion_core.mcp.wire import RpcError
from pillion_core.text import visible
from pillion_runtime.proxy.caller import Call, Caller
from pillion_runtime.proxy.conversation import Conversation, Conversations
from pillion_runtime.proxy.policy import overrides, selection
from pillion_runtime.proxy.policy.overrides import OverrideRefused
from pillion_runtime.proxy.policy.selection import Grant, Plan
from pillion_runtime.proxy.servers import sources
from pillion_runtime.proxy.servers.account import Account
from pillion_runtime.proxy.servers.limits import Limiter
from pillion_runtime.proxy.servers.server import Server
from pillion_runtime.proxy.settings import Scope, Sidecar

CONFIG_WAIT_SECONDS = 2.0

Limiters = dict[str, Limiter]


class ServerRegistry:
    """Owns the plan that is in force, and a `Server` for each grant in it that is not withheld."""

    def __init__(
        self, sidecar: Sidecar, scope: Scope | None = None, limiters: Limiters | None = None
    ) -> None:
        self.sidecar = sidecar
        self.settings = sidecar.settings
        self.scope = scope or Scope(self.settings.selection)
        # By server. An executor's Agents and runs share them, since limits are for the whole pod.
        self.limiters: Limiters = {} if limiters is None else limiters
        # Each is told of every new config.
        self.followers: list[Callable[[config.Config | None], None]] = []
        # Both are None while there is no config that may be served. Only an executor keeps the
        # first, which holds the credentials of servers that other pods do not select.
        self.config: config.Config | None = None
        self.plan: Plan | None = None
        self.why_no_plan = "no config has arrived yet; is the controller running?"
        # In order of name.
        self.servers: dict[str, Server] = {}
        self.listeners: set[Caller] = set()
        self.conversations = Conversations()
        # The server whose result last linked to each URI.
        self.linked_resources: dict[str, str] = {}
        self._by_prefix: dict[str, list[str]] = {}
        self._by_alias: dict[str, str] = {}
        self._planned = asyncio.Event()
        if not self.scope.selection.needs_config:
            self.apply(config.Config(config.VERSION))

    def apply(self, loaded: config.Config) -> None:
        loaded = replace(loaded, servers=tuple(map(self._as_usable, loaded.servers)))
        self.plan = selection.plan(loaded, self.scope.selection, self.settings.max_name_length)
        self._planned.set()
        for problem in self.plan.problems:
            log.warning("tools withheld", reason=problem)
        for name, grant in self.plan.grants.items():
            if grant.server.withheld:
                log.warning("server withheld", server=name, reason=grant.server.withheld)
        # A server that is withheld for a while keeps its counts.
        for name in self.limiters.keys() - {server.name for server in loaded.servers}:
            del self.limiters[name]
        self._serve(self.plan.grants)
        self._pass_on(loaded)

    def serve_nothing(self) -> None:
        if self.scope.selection.needs_config:
            self.plan = None
            self._planned.clear()
            self._serve({})
            self._pass_on(None)

    async def await_plan(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(CONFIG_WAIT_SECONDS):
                await self._planned.wait()

    async def identify(self, call: Call) -> None:
        """Refuses a request that names a user who cannot be verified."""
        if call.user_jwt is not None and call.user is None:
            call.act_for(await self.sidecar.verdicts.user(call.user_jwt))

    async def admit(self, call: Call) -> None:
        """Refuses a request that comes before the config, or for its user or its overrides."""
        if call.user_jwt is not None:
            await self.identify(call)
        if self.plan is None:
            await self.await_plan()
        if self.plan is None:
            raise RpcError(wire.INTERNAL_ERROR, f"The proxy has no servers: {self.why_no_plan}")
        for name, given in call.overrides.items():
            if name not in self.plan.grants:
                raise OverrideRefused(f"this pod has no server named {visible(name, limit=80)}")
            server = self.servers.get(name)
            if server and (problem := overrides.refusal(server.grant.server, given)):
                raise OverrideRefused(problem)

    def has_route(self, name: str) -> bool:
        return self.plan is None or name in self.plan.grants

    def in_scope(self, caller: Caller) -> list[Server]:
        if caller.route is None:
            return list(self.servers.values())
        return [self.servers[caller.route]] if caller.route in self.servers else []

    def accounts(self, caller: Caller) -> Iterable[Account]:
        return (account for server in self.in_scope(caller) for account in server.accounts)

    def owners(self, caller: Caller, name: str) -> list[str]:
        """The servers that a tool's or a prompt's name may belong to, withheld ones included."""
        if caller.route is not None:
            return [caller.route]
        if name in self._by_alias:
            return [self._by_alias[name]]
        found: list[str] = []
        end = name.find(names.SEPARATOR, 0, names.LONGEST_LIMIT)
        while end >= 0:
            found += self._by_prefix.get(name[: end + len(names.SEPARATOR)], ())
            end = name.find(names.SEPARATOR, end + 1, names.LONGEST_LIMIT)
        return found

    def add_listener(self, call: Call) -> None:
        call.caller.listens_as = call.overrides, call.conversation
        self.listeners.add(call.caller)

    def release(self, caller: Caller) -> None:
        """Ends what the servers hold for a caller that has gone."""
        caller.has_ended = True
        self.listeners.discard(caller)
        for account in self.accounts(caller):
            account.release(caller)

    def close(self) -> None:
        self._serve({})

    def _pass_on(self, loaded: config.Config | None) -> None:
        if self.scope.selection.agents:
            self.config = loaded
            for follow in self.followers:
                follow(loaded)

    def _limiter(self, name: str) -> Limiter:
        """An Agent's inline server must not lift the limits of an MCPServer of the same name."""
        inline = self.plan.agent.mcp_servers if self.plan and self.plan.agent else ()
        if any(server.name == name for server in inline):
            return Limiter()
        return self.limiters.setdefault(name, Limiter())

    def _as_usable(self, server: ServerConfig) -> ServerConfig:
        reason = None if server.withheld else sources.withheld(server, self.settings)
        return replace(server, withheld=reason) if reason else server

    def _serve(self, grants: dict[str, Grant]) -> None:
        limit = self.settings.max_name_length
        before, self.servers, self._by_prefix = self.servers, {}, {}
        self._by_alias = {alias: name for name, grant in grants.items() for alias in grant.aliases}
        changed = set()
        for name, grant in grants.items():
            for prefix in {name + names.SEPARATOR, names.prefix(name, limit)}:
                self._by_prefix.setdefault(prefix, []).append(name)
            if grant.server.withheld:
                continue
            server = before.get(name)
            if server is None or _essence(server.grant) != _essence(grant):
                server = Server(
                    grant, self._limiter(name), self.sidecar, self.scope, self._announce
                )
                changed.add(name)
            elif (server := before.pop(name)).grant != grant:
                if _offer(server.grant) != _offer(grant):
                    changed.add(name)
                server.reconfigure(grant)
            self.servers[name] = server
        for server in before.values():
            server.close()
        per_user = [server for server in self.servers.values() if server.is_per_user]
        for server in per_user:
            server.share = 1 / len(per_user)
        changed.update(before)
        for caller in self.listeners:
            if changed and (caller.route is None or caller.route in changed):
                for notice in protocol.LIST_CHANGED:
                    caller.notify(notice, {})

    def _announce(self, account: Account, capability: str, only: Conversation | None) -> None:
        name = account.server.name
        for caller in self.listeners:
            run, conversation = caller.listens_as
            if only:
                is_concerned = conversation is only or caller is only.client
            else:
                is_concerned = not account.overrides or run.get(name) == account.overrides
            if account.user and not only:
                # One legacy client may act for many users, by naming each in its requests.
                is_concerned &= (
                    conversation is not None and conversation.user == account.user
                ) or (caller.conversation is not None and account.user in caller.conversation.parts)
            if is_concerned and caller.route in (None, name):
                caller.notify(f"notifications/{capability}/list_changed", {})


def _essence(grant: Grant) -> object:
    """If this changes it is another server, which gets no token that was fetched for the first."""
    server = grant.server
    return (
        server.source,
        server.tool,
        server.identity and (server.identity, server.url, server.socket),
    )


def _offer(grant: Grant) -> object:
    """What decides the lists, apart from the server's own answers."""
    server = grant.server
    by_agent = grant.tools, grant.allow, grant.agent
    is_paged = server.max_characters is not None
    return server.url, server.socket, server.tools, server.overrides.require, by_agent, is_paged
