"""The console's details and actions on a cluster, through the functions that the commands use."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping, Sequence

from pillion_cli import terminal
from pillion_cli.cluster import access, approval_views, approvals, pins, pods, sidecar_client
from pillion_cli.cluster.access import Cluster
from pillion_cli.console import shared_views, views
from pillion_cli.console.cluster import calls, sections
from pillion_cli.console.cluster.live import Live
from pillion_cli.console.cluster.logins import Logins
from pillion_cli.console.source import NotFound, Source
from pillion_controller.render.tools import SERVER_LABEL
from pillion_core import __version__
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.resources import kinds


@contextlib.contextmanager
def open_cluster(cluster: Cluster, namespace: str | None) -> Iterator[Source]:
    """Shows one namespace or, with None, all. A cluster that does not answer is an error."""
    access.check_names(namespace)
    about = views.About(
        mode="cluster",
        title=visible(cluster.target.context or cluster.target.url),
        namespace=namespace,
        user=visible(approvals.user_name(cluster)),
        version=__version__,
    )
    live = Live(cluster, about)

    async def start() -> asyncio.Task[None]:
        return asyncio.create_task(live.follow())

    following = cluster.run(start())
    try:
        yield _ClusterSource(cluster, namespace, live)
    finally:
        following.get_loop().call_soon_threadsafe(following.cancel)


class _ClusterSource:
    """What is decided on is read from the API server at that moment, never from a copy."""

    def __init__(self, cluster: Cluster, only: str | None, live: Live) -> None:
        self._cluster, self._only, self._live = cluster, only, live
        self._logins = Logins(cluster)

    def overview(self) -> views.Overview:
        return self._live.overview()

    def check(self) -> None:
        self._live.checks.start()

    def server(self, namespace: str, name: str) -> views.ServerDetail:
        body = self._within(namespace).get(kinds.MCP_SERVER, name, namespace)
        owned = self._live.owned_tools()
        if owned is None:
            tools = self._cluster.items(kinds.TOOL, namespace, SERVER_LABEL)
            owned = sections.owned_tools({kinds.key_of(tool): tool for tool in tools})
        return views.ServerDetail(
            facts=shared_views.facts(body),
            tools=tuple(map(sections.tool, sections.tools_of(body, owned))),
            problems=sections.server_problems(body),
        )

    @contextlib.contextmanager
    def sidecar(self, namespace: str, pod: str) -> Iterator[sidecar_client.Sidecar]:
        body = self._within(namespace).get(kinds.POD, pod, namespace)
        with pods.tunnel(self._cluster, body) as url, sidecar_client.at(url) as sidecar:
            yield sidecar

    def known_tools(self, namespace: str) -> Mapping[str, Sequence[str]]:
        owned = self._live.owned_tools() or {}
        return {
            name: [sections.tool_name(tool) for tool in sections.tools_of(body, owned)]
            for (home, name), body in (self._live.servers.objects() or {}).items()
            if home == namespace
        }

    def calls(self, namespace: str | None, pod: str | None) -> views.Calls:
        if namespace and pod:
            access.check_names(pod)
            return self._cluster.run(calls.recent(self._within(namespace).kube, [(namespace, pod)]))
        if (error := self._live.pods.error) and error.status == 403:
            return views.Calls(problems=("Calls are read from pods, which you may not list.",))
        running = [
            body
            for (home, _), body in (self._live.pods.objects() or {}).items()
            if namespace in (None, home) and pods.sidecar(body) and not pods.sidecar_trouble(body)
        ]
        running.sort(key=lambda body: body["metadata"]["creationTimestamp"], reverse=True)
        return self._cluster.run(calls.recent(self._cluster.kube, list(map(kinds.key_of, running))))

    def held_call(self, namespace: str, name: str) -> views.HeldCallDetail:
        record = approvals.get(self._within(namespace), name)
        return views.HeldCallDetail(
            call=sections.held_call(record),
            arguments=approval_views.arguments(record.spec.request.arguments),
        )

    def decide(self, namespace: str, name: str, decision: views.Decision) -> None:
        cluster = self._within(namespace)
        record = approvals.get(cluster, name)
        # A request cannot be edited, so the same UID means the same tool and arguments.
        if record.metadata.uid != decision.uid:
            raise PillionError(
                f"another call has the name {name} now, so nothing was decided; review it first"
            )
        approvals.decide(cluster, record, decision.verdict, decision.reason.strip())

    def changes(self, namespace: str, server: str) -> Sequence[views.Change]:
        return list(map(shared_views.change, self._review(namespace, server).changes()))

    def accept(self, namespace: str, server: str, shown: views.Acceptance) -> None:
        review = self._review(namespace, server)
        review.approve([shared_views.shown_change(review.changes(), shown)])

    def query(self, namespace: str, name: str) -> views.QueryDetail:
        body = self._within(namespace).get(kinds.QUERY, name, namespace)
        answer = body.get("status", {}).get("response", {}).get("content")
        return views.QueryDetail(
            query=sections.query(body),
            input=visible(str(body["spec"].get("input", "")), keep=terminal.PROSE),
            response=answer and visible(answer, keep=terminal.PROSE),
        )

    def log_in(self, namespace: str, server: str) -> views.Login:
        return self._logins.start((self._within(namespace).namespace, server))

    def login(self, namespace: str, server: str) -> views.Login:
        return self._logins.latest((namespace, server))

    def _review(self, namespace: str, server: str) -> pins.Review:
        return pins.Review(self._within(namespace), server)

    def _within(self, namespace: str) -> Cluster:
        """A console for one namespace does nothing in another, whatever the user's rights."""
        if self._only not in (None, namespace):
            raise NotFound(
                f"this console shows only namespace {self._only}; start it with -A, or another -n"
            )
        return self._cluster.within(namespace)
