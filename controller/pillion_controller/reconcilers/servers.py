"""The MCPServer loop: resolve, have it probed, then write its Tools and its status."""

import asyncio
import contextlib
import functools
import time
from dataclasses import dataclass, replace

from pillion_controller.machinery import metrics
from pillion_controller.machinery.events import Events
from pillion_controller.machinery.live import Cluster, is_deleted
from pillion_controller.machinery.loop import Loop
from pillion_controller.probing.finding import TOOL_CREATION_FAILED, Finding
from pillion_controller.probing.hooks import Authorizer, Context
from pillion_controller.probing.probes import Outcome, Probes
from pillion_controller.probing.reviewer import Reviewer
from pillion_controller.reconcilers import status
from pillion_controller.reconcilers.configs import Configs
from pillion_controller.reconcilers.runs import Runs
from pillion_controller.reconcilers.tool_sync import ToolSync
from pillion_controller.render import resolve
from pillion_core import config
from pillion_core.errors import PillionError
from pillion_core.text import without_userinfo
from pillion_kube.client.api import KubeError
from pillion_kube.pins import history
from pillion_kube.resources.base import InvalidError, Metadata
from pillion_kube.resources.conditions import AVAILABLE, Claims, Failure
from pillion_kube.resources.kinds import MCP_SERVER, SECRET, Json, Key, condition
from pillion_kube.resources.lookup import Lookup, Unresolved
from pillion_kube.resources.mcpserver import MCPServer, MCPServerStatus

_RETRY_TOOLS_SECONDS = 15.0
_RETRY_TURN_SECONDS = 1.0
# A new server whose probe ends within this time is spared a status that only says to wait.
_FIRST_STATUS_SECONDS = 1.0
# Token endpoints can hang, and must not keep each other's tokens from being refreshed.
_CONCURRENT_REFRESHES = 1000


@dataclass(frozen=True)
class _Resolution:
    """An MCPServer's entry or why it has none, with what else was read for it."""

    shown_address: str | None
    result: config.ServerConfig | Failure
    has_pins: bool
    tokens: Json | None = None


class Servers:
    """The two loops over MCPServers: one writes status and Tools, the other renews tokens."""

    def __init__(
        self,
        cluster: Cluster,
        configs: Configs,
        runs: Runs,
        events: Events,
        context: Context,
        authorizer: Authorizer,
        reviewer: Reviewer,
        login_api: str,
    ) -> None:
        self._cluster, self._configs, self._events = cluster, configs, events
        self._authorizer, self._reviewer, self._login_api = authorizer, reviewer, login_api
        self.loop = Loop("mcpservers", self._reconcile, concurrency=16)
        self.tokens = Loop("tokens", self._maintain, _CONCURRENT_REFRESHES)
        self.probes = Probes(context, authorizer, self.loop.add)
        self.tools = ToolSync(cluster, self.loop.add)
        self._large_catalogue = asyncio.Lock()
        self._first_status_at: dict[Key, float] = {}
        self._mirror = cluster.mirrors[MCP_SERVER]
        self._mirror.listeners.append(self._changed)
        self._runs, self._platform = runs, context.platform
        configs.listeners[MCP_SERVER] = runs.listener = self.loop.add

    def _changed(self, key: Key, old: Json | None, new: Json | None) -> None:
        self.loop.add(key)
        for body, step in ((old, -1), (new, 1)):
            if body:
                metrics.SERVERS.labels(condition(body, AVAILABLE).get("status", "Unknown")).inc(
                    step
                )
                if body.get("spec", {}).get("authorization"):
                    self.tokens.add(key)

    async def _reconcile(self, key: Key) -> float | None:
        body = self._mirror.get(key)
        if body is None or is_deleted(body) or self._cluster.is_terminating(key[0]):
            self._forget(key)
            # While a finalizer holds it, a deletion with --cascade=orphan may be keeping its Tools.
            if body is None:
                await self.tools.remove(key)
            return None
        try:
            server = MCPServer.parse(body)
        except InvalidError as error:
            self._forget(key)
            await self._publish(body, None, Finding(Failure("InvalidSpec", str(error))), None, {})
            return None

        found = await self._cluster.read(self.loop, key, functools.partial(_resolve, server))
        finding: Finding | None = None
        retry = None
        started = self._runs.report(server)
        if server.spec.pillion.run and (started is None or started.failure):
            # The other loop knows why a stdio server cannot be called, or is about to.
            self.probes.stop(key)
            finding = Finding(started.failure) if started and started.failure else None
        elif isinstance(found.result, Failure):
            self.probes.stop(key)
            finding = Finding(found.result, authorization=status.lasting_authorization(server))
        else:
            stamp = server.metadata.uid, server.metadata.generation, found.tokens, started
            if outcome := self.probes.latest(server, found.result, stamp):
                is_large = outcome.catalogue and outcome.catalogue.is_large
                if is_large and self._large_catalogue.locked():
                    # Waiting for the lock would hold one of the loop's slots, which others need.
                    retry = _RETRY_TURN_SECONDS
                else:
                    async with self._large_catalogue if is_large else contextlib.nullcontext():
                        finding = await self._follow(server, outcome)
                    finding = status.under_mode(finding, server, found.result, self._platform)
        if finding is None and not server.status.conditions:
            now = time.monotonic()
            if (due := self._first_status_at.setdefault(key, now + _FIRST_STATUS_SECONDS)) > now:
                return due - now
        self._first_status_at.pop(key, None)
        if not server.spec.pillion.tools.pin:
            self._reviewer.forget(key)
        is_pinned = found.has_pins or history.was_pinned(server)
        pinned = is_pinned if is_pinned or server.spec.pillion.tools.pin else None
        await self._publish(body, found.shown_address, finding, pinned, status.rule_claims(server))
        if is_pinned and history.ANNOTATION not in server.metadata.annotations:
            mark = {"uid": server.metadata.uid, "annotations": {history.ANNOTATION: "true"}}
            await self._cluster.kube.patch(MCP_SERVER, *key, {"metadata": mark})
        reason = finding and finding.failure and finding.failure.reason
        return _RETRY_TOOLS_SECONDS if reason == TOOL_CREATION_FAILED else retry

    async def _follow(self, server: MCPServer, outcome: Outcome) -> Finding:
        """Brings the Tools in line with a listing. After a failed probe they stay as they are."""
        if outcome.catalogue is None:
            return outcome.finding
        listing, policy = outcome.catalogue.tools(), server.spec.pillion.tools
        finding = replace(outcome.finding, unmatched=())
        if policy.allow or policy.deny or policy.rules or policy.approval:
            # In a thread, since thousands of patterns on thousands of tools take seconds.
            names = [tool["name"] for tool in listing]
            unmatched = await asyncio.to_thread(status.unmatched_patterns, server, names)
            finding = replace(finding, unmatched=unmatched)
        try:
            states = await self._reviewer.review(server, listing) if policy.pin else {}
            if states:
                waiting = f"Withheld until approved: {len(states)}; see `pillion diff`"
                finding = replace(finding, note=". ".join(filter(None, [finding.note, waiting])))
            refusal = await self.tools.follow(server.metadata, listing, states)
        except PillionError as error:
            if isinstance(error, KubeError) and not error.needs_telling:
                raise
            refusal = str(error)
        if refusal is None:
            return finding
        return replace(finding, failure=Failure(TOOL_CREATION_FAILED, refusal))

    async def _publish(
        self,
        body: Json,
        address: str | None,
        finding: Finding | None,
        pinned: bool | None,
        claims: Claims,
    ) -> None:
        """Writes the status if it differs. With `pinned` None, that field stays as it is."""
        metadata = Metadata.model_validate(body["metadata"])
        before = MCPServerStatus.model_validate(body.get("status") or {})
        authorization = finding.authorization if finding else before.authorization
        has_shared_state = authorization and not authorization.mode
        uses_login = has_shared_state or body.get("spec", {}).get("authorization")
        after = status.of_server(
            before,
            metadata.generation,
            address,
            finding,
            claims | self._configs.claims(MCP_SERVER, (metadata.namespace, metadata.name)),
            self._login_api if uses_login else None,
            before.pillion.pinned if pinned is None and before.pillion else pinned,
        )
        if after.to_json() != before.to_json():
            fields = {"/status": after.to_json()}
            await self._cluster.kube.assign(MCP_SERVER, body, fields, "status")
            self._events.transitions(MCP_SERVER, metadata, before.conditions, after.conditions)

    async def _maintain(self, key: Key) -> float | None:
        body = self._mirror.get(key)
        server = None
        # The status loop reports an invalid spec, and only an edit can help.
        with contextlib.suppress(InvalidError):
            server = MCPServer.parse(body) if body and not is_deleted(body) else None
        if server is None or server.spec.authorization is None:
            self._cluster.forget(self.tokens, key)
            return None
        found = await self._cluster.read(self.tokens, key, functools.partial(_resolve, server))
        if isinstance(found.result, Failure):
            return None
        return await self._authorizer.maintain(server, found.result)

    def _forget(self, key: Key) -> None:
        self._cluster.forget(self.loop, key)
        self._first_status_at.pop(key, None)
        self.probes.stop(key)
        self._authorizer.forget(key)
        self._reviewer.forget(key)


def _resolve(server: MCPServer, lookup: Lookup) -> _Resolution:
    has_pins = server.spec.pillion.tools.pin and resolve.stored_pins(server, lookup) is not None
    shown = None
    try:
        url = resolve.address(server, lookup)
        shown = "<redacted>" if resolve.has_secret_address(server) else without_userinfo(url)
        target = resolve.for_probes(server, lookup)
    except Unresolved as error:
        reason = "ClientCreationFailed" if shown else "AddressResolutionFailed"
        return _Resolution(shown, Failure(reason, str(error)), has_pins)
    reference = server.spec.authorization and server.spec.authorization.token_secret_ref
    tokens = lookup.get(SECRET, server.metadata.namespace, reference.name) if reference else None
    return _Resolution(shown, target, has_pins, tokens and tokens.get("data", {}))
