"""`pillion console -f`: starts what the files describe, as `pillion run` does, and shows it."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

import click
import yaml

from pillion_cli.checks.files.given import Given
from pillion_cli.cluster import sidecar_client
from pillion_cli.console import shared_views, views
from pillion_cli.console.local import pins, servers
from pillion_cli.console.local.checks import Checks
from pillion_cli.console.local.listings import Listing, Listings, Target
from pillion_cli.console.local.proxies import Endpoint, Proxies
from pillion_cli.console.local.queries import Queries
from pillion_cli.console.source import NotFound
from pillion_cli.files.manifests import Manifest
from pillion_cli.local import bridges, stdio_servers
from pillion_controller.render import resolve
from pillion_controller.render.offline import Rendered
from pillion_core import __version__, conventions
from pillion_core.config import Config
from pillion_core.errors import PillionError
from pillion_core.text import visible
from pillion_kube.pins import record as records
from pillion_kube.resources.kinds import Json

_LOG_LEVEL = "warning"


@contextlib.contextmanager
def open_files(files: Sequence[str], namespace: str | None) -> Iterator["LocalSource"]:
    objects, entries = stdio_servers.read(files, None)
    plan = stdio_servers.plan_of(objects, entries, namespace, None, os.environ)
    for warning in plan.warnings:
        click.echo(f"Warning: {warning}", err=True)
    # A client's file names programs on this machine, which is no fault while it runs here.
    checks = Checks(plan.rendered.namespace, objects, Given(for_cluster=not entries), files)
    with running(", ".join(files), plan, objects, checks) as source:
        print_endpoints(source)
        try:
            yield source
        finally:
            _print_unsaved_pins(source)


@contextlib.contextmanager
def running(
    title: str, plan: stdio_servers.Plan, objects: list[Manifest], checks: Checks
) -> Iterator["LocalSource"]:
    files = plan.rendered
    with bridges.start(plan, None, _LOG_LEVEL) as started:
        found = servers.servers_of(files, started, plan.stdio)
        source = LocalSource(
            title, files, started, found, checks, Queries(files.namespace, objects)
        )
        with source.proxies.running(started), source.listings.polling():
            yield source


def print_endpoints(source: "LocalSource") -> None:
    click.echo("An agent can connect over MCP:")
    for endpoint in source.proxies.endpoints.values():
        whose = f"the tools of Agent {endpoint.agent}" if endpoint.agent else "every server"
        click.echo(f"  {conventions.URL_VARIABLE}={endpoint.url}  # {whose}")


def _print_unsaved_pins(source: "LocalSource") -> None:
    if unsaved := source.pins.unsaved():
        bodies = [pins.config_map(source.servers[n].resource.key, r) for n, r in unsaved.items()]
        click.echo("\nTo keep the changes that you accepted, put this in your files:", err=True)
        click.echo(yaml.safe_dump_all(bodies, explicit_start=True, sort_keys=False), nl=False)


class LocalSource:
    """A `Source` over one namespace's files. Each Agent has a pod, and one has every server."""

    def __init__(
        self,
        title: str,
        files: Rendered,
        started: Config,
        found: Mapping[str, servers.Server],
        checks: Checks,
        queries: Queries,
    ) -> None:
        self.namespace, self.servers, self.queries = files.namespace, found, queries
        self._checks = checks
        self._about = views.About(
            mode="local", title=title, namespace=self.namespace, version=__version__
        )
        self._agents = {agent.name: agent for agent in servers.agents_of(files, found)}
        self.proxies = Proxies(self.namespace, self._on_call)
        usable = {name: each for name, each in found.items() if not each.entry.withheld}
        stored = {
            name: _record(resolve.stored_pins(each.resource, files.lookup))
            for name, each in usable.items()
            if each.entry.tools.pins is not None
        }
        self.pins = pins.Pins(started, stored, self.proxies.reconfigure)
        targets = {name: Target(each.resource, each.entry) for name, each in usable.items()}
        self.listings = Listings(targets, self.pins.observe)

    def overview(self) -> views.Overview:
        pending = {name: self.pins.pending(name) for name in self.servers}
        return views.Overview(
            about=self._about,
            notices=self._checks.notices,
            namespaces=(views.Namespace(name=self.namespace),),
            servers=tuple(
                server.summary(self._listing(name), len(pending[name]))
                for name, server in self.servers.items()
            ),
            pods=tuple(map(self._pod, self.proxies.endpoints.values())),
            agents=tuple(self._agents.values()),
            approvals=self.proxies.held.summaries(),
            changes=tuple(
                views.PendingChange(namespace=self.namespace, server=server, tool=tool)
                for server, tools in pending.items()
                for tool in tools
            ),
            queries=self.queries.summaries(),
            findings=self._checks.findings,
        )

    def check(self) -> None:
        for name in self.servers:
            self.listings.hurry(name)
        self._checks.run()

    def server(self, namespace: str, name: str) -> views.ServerDetail:
        server = self._server(namespace, name)
        return server.detail(self._listing(name), self.pins.applied_to(server.entry))

    def sidecar(self, namespace: str, pod: str) -> AbstractContextManager[sidecar_client.Sidecar]:
        self._require(namespace)
        if pod not in self.proxies.endpoints:
            raise NotFound(f"there is no pod {visible(pod)}")
        return sidecar_client.at(self.proxies.endpoints[pod].url)

    def known_tools(self, namespace: str) -> Mapping[str, Sequence[str]]:
        self._require(namespace)
        return {n: [tool["name"] for tool in self._listing(n).tools or ()] for n in self.servers}

    def calls(self, namespace: str | None, pod: str | None) -> views.Calls:
        found = self.proxies.calls() if namespace in (None, self.namespace) else []
        return views.Calls(calls=tuple(call for call in found if pod in (None, call.pod)))

    def held_call(self, namespace: str, name: str) -> views.HeldCallDetail:
        self._require(namespace)
        return self.proxies.held.detail(name)

    def decide(self, namespace: str, name: str, decision: views.Decision) -> None:
        self._require(namespace)
        self.proxies.held.decide(name, decision)

    def changes(self, namespace: str, server: str) -> Sequence[views.Change]:
        self._server(namespace, server)
        return [shared_views.change(change) for change in self.pins.changes(server)]

    def accept(self, namespace: str, server: str, shown: views.Acceptance) -> None:
        self._server(namespace, server)
        self.pins.accept(server, shown)

    def query(self, namespace: str, name: str) -> views.QueryDetail:
        self._require(namespace)
        return self.queries.detail(name)

    def log_in(self, namespace: str, server: str) -> views.Login:
        self._server(namespace, server)
        raise PillionError(servers.NO_LOGIN)

    def login(self, namespace: str, server: str) -> views.Login:
        self._server(namespace, server)
        return views.Login(state="failed", message=servers.NO_LOGIN)

    def _require(self, namespace: str) -> None:
        if namespace != self.namespace:
            raise NotFound(f"this console shows only namespace {self.namespace}")

    def _server(self, namespace: str, name: str) -> servers.Server:
        self._require(namespace)
        if name not in self.servers:
            raise NotFound(f"the files hold no MCPServer {visible(name)}")
        return self.servers[name]

    def _listing(self, name: str) -> Listing:
        return self.listings.latest.get(name) or Listing()

    def _pod(self, endpoint: Endpoint) -> views.Pod:
        status = endpoint.proxy.process.poll()
        ended = f"Its proxy exited with status {status}; start the console again"
        return views.Pod(
            namespace=self.namespace,
            name=endpoint.pod,
            health="ok" if status is None else "failure",
            sidecar="injected",
            detail=f"A local proxy at {endpoint.url}" if status is None else ended,
            agent=endpoint.agent,
            all_servers=endpoint.agent is None,
            servers=self._agents[endpoint.agent].servers if endpoint.agent else (),
        )

    def _on_call(self, call: views.Call) -> None:
        """A call that fails may be the first sign that its server is down, or has changed."""
        if call.server and call.outcome in ("failed", "refused"):
            self.listings.hurry(call.server)


def _record(stored: Json | None) -> records.Record:
    """As with `pillion run`, files that hold no pins approve nothing."""
    return records.load(stored) if stored else records.Record({})
