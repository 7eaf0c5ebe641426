"""A source with made-up data, for what no local proxy shows: a fleet, a login, a lost right."""

from msgspec.structs import replace

from pillion_cli.console import views
from pillion_cli.console.source import NotFound

ABOUT = views.About(mode="cluster", title="made-up", version="0")


class MadeUp:
    def __init__(self, **sections):
        self.shown = views.Overview(about=ABOUT, **sections)
        self.login_state = None

    def change(self, **sections):
        self.shown = replace(self.shown, **sections)

    def overview(self):
        return self.shown

    def server(self, namespace, name):
        [found] = (each for each in self.shown.servers if each.id == f"{namespace}/{name}")
        return views.ServerDetail(tools=tuple(views.Tool(name=tool) for tool in found.tool_names))

    def log_in(self, namespace, server):
        return self.login_state

    login = log_in

    def _not_made_up(self, *_):
        raise NotFound("this source has no such thing")

    check = sidecar = known_tools = calls = held_call = _not_made_up
    decide = changes = accept = query = _not_made_up


def server(name, namespace="team", health="ok", **fields):
    return views.Server(
        id=f"{namespace}/{name}", namespace=namespace, name=name, health=health, **fields
    )


def fleet(servers=1000, tools_each=5, namespaces=10):
    """The sections of a cluster with as many pods as servers, each of which reaches them all."""
    spaces = [f"team-{number}" for number in range(namespaces)]
    return {
        "namespaces": tuple(views.Namespace(name=name, injection="enabled") for name in spaces),
        "servers": tuple(
            server(
                f"server-{number}",
                spaces[number % namespaces],
                "ok" if number % 50 else "failure",
                message="Its state",
                tool_count=tools_each,
                tool_names=tuple(f"tool_{number}_{each}" for each in range(tools_each)),
            )
            for number in range(servers)
        ),
        "pods": tuple(
            views.Pod(
                namespace=spaces[number % namespaces],
                name=f"pod-{number}",
                health="ok",
                sidecar="injected",
                all_servers=True,
            )
            for number in range(servers)
        ),
        "agents": (),
        "approvals": (),
        "changes": (),
        "queries": (),
    }
