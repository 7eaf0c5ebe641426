"""The cluster's overview, kept current by watches."""

import asyncio
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from pillion_cli.cluster import freshness, overview
from pillion_cli.cluster.access import Cluster
from pillion_cli.cluster.diagnosis import chain
from pillion_cli.console import shared_views, views
from pillion_cli.console.cluster import notices, reach, sections
from pillion_cli.console.cluster.derived import Background, Memo
from pillion_cli.console.cluster.mirror import Mirror, whole
from pillion_kube.resources import kinds
from pillion_kube.resources.tool_approval import ToolApproval

CONTROL_PLANE_SECONDS = 10.0
# The checks run again this soon after a change, and this often without one.
CHECK_SOON_SECONDS = 10.0
CHECK_ANYWAY_SECONDS = 120.0


class Live:
    """Apart from the watches, it asks the cluster nothing while no page is open."""

    def __init__(self, cluster: Cluster, about: views.About) -> None:
        self._cluster, self._about, self._only = cluster, about, about.namespace
        only = about.namespace
        self.namespaces, self.servers, self.tools, self.agents, self.pods = (
            Mirror(kind, only, whole)
            for kind in (kinds.NAMESPACE, kinds.MCP_SERVER, kinds.TOOL, kinds.AGENT, kinds.POD)
        )
        self._approvals = Mirror(
            kinds.TOOL_APPROVAL, only, lambda body: sections.held_call(ToolApproval.parse(body))
        )
        self._queries = Mirror(kinds.QUERY, only, sections.query)
        self._mirrors: list[Mirror[Any]] = [
            *(self.namespaces, self.servers, self.tools, self.agents, self.pods),
            *(self._approvals, self._queries),
        ]
        self._webhooks = Background(lambda: overview.Webhooks(cluster))
        self._controller = Background(lambda: freshness.of_cluster(cluster, only))
        self.checks = Background(self._check)
        self._checked: object = None
        self._lock = threading.RLock()
        self._owned, self._spaces = Memo(sections.owned_tools), Memo(reach.spaces)
        self._sections: dict[str, Memo[Any]] = {
            "namespaces": Memo(sections.namespaces),
            "servers": Memo(sections.servers),
            "changes": Memo(sections.changes),
            "agents": Memo(sections.agents),
            "pods": Memo(sections.PodRows()),
            "approvals": Memo(sections.held_calls),
            "queries": Memo(sections.queries),
        }

    async def follow(self) -> None:
        await asyncio.gather(*(mirror.follow(self._cluster.kube) for mirror in self._mirrors))

    def owned_tools(self) -> sections.Owned | None:
        with self._lock:
            return self._owned(self.tools.objects())

    def overview(self) -> views.Overview:
        for work in (self._webhooks, self._controller):
            if work.is_older_than(CONTROL_PLANE_SECONDS):
                work.start()
        with self._lock:
            namespaces, servers = self.namespaces.objects(), self.servers.objects()
            agents, owned = self.agents.objects(), self.owned_tools()
            spaces = self._spaces(namespaces, servers, self.tools.objects(), agents)
            inputs = {
                "namespaces": (self._only or "", namespaces, servers, agents),
                "servers": (servers, owned),
                "changes": (servers, owned),
                "agents": (agents, spaces),
                "pods": (self.pods.objects(), namespaces, self._webhooks.value, spaces),
                "approvals": (self._approvals.objects(),),
                "queries": (self._queries.objects(),),
            }
            made = {name: self._sections[name](*given) for name, given in inputs.items()}
            told = tuple(self._notices())
            watched = [told, *(made[name] for name in ("namespaces", "servers", "agents", "pods"))]
            return views.Overview(
                about=self._about, notices=told, findings=self._findings(watched), **made
            )

    def _notices(self) -> Iterator[views.Notice]:
        errors = {mirror.kind: error for mirror in self._mirrors if (error := mirror.error)}
        yield from notices.of_errors(errors, self._only)
        yield from notices.of_controller(self._controller.value)
        if (count := len(self._queries.objects() or ())) > sections.MAX_QUERIES:
            yield views.Notice(
                kind="absent",
                sections=("queries",),
                message=f"Only the newest {sections.MAX_QUERIES} of {count:,} Queries are shown.",
                fix="`kubectl get queries` lists them all.",
            )

    def _findings(self, watched: object) -> views.Findings:
        is_due = self.checks.is_older_than(
            CHECK_ANYWAY_SECONDS if watched == self._checked else CHECK_SOON_SECONDS
        )
        if is_due and not self.checks.is_running:
            self._checked = watched
            self.checks.start()
        is_running = self.checks.is_running
        return replace(self.checks.value or views.Findings(), is_running=is_running)

    def _check(self) -> views.Findings:
        found = tuple(map(shared_views.finding, chain.walk(self._cluster, self._only)))
        now = datetime.now(UTC).isoformat(timespec="seconds")
        return views.Findings(checked_at=now, findings=found)
