"""A bridge for each stdio server, on loopback and with a key that only the proxy gets."""

import contextlib
import os
import secrets
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import click
from msgspec.structs import replace

from pillion_cli.local import children
from pillion_cli.local.stdio_servers import Plan, StdioServer, machine_settings
from pillion_controller.render import selections
from pillion_core import config
from pillion_core.errors import PillionError
from pillion_runtime.await_proxy import is_healthy
from pillion_runtime.bridge.settings import KEY_VARIABLE

MAX_SERVERS = 50
# A first start downloads the package. The user is told of it once it has taken this long.
PATIENCE_SECONDS = 10
# Enough for a bridge to end a server that ignores both its closed input and SIGTERM.
STOP_SECONDS = 8


@dataclass(frozen=True, repr=False)
class _Bridge:
    """A running bridge, and the thread that shows its log."""

    port: int
    key: str
    process: children.Child
    relay: threading.Thread


@contextlib.contextmanager
def start(plan: Plan, agent: str | None, log_level: str) -> Iterator[config.Config]:
    """Yields the proxy's config once each chosen server has answered, or has failed to start."""
    needed = [server for server in plan.config.servers if _is_needed(server.name, plan, agent)]
    if len(needed) > MAX_SERVERS:
        raise PillionError(
            f"{len(needed)} stdio servers would start, and the limit is {MAX_SERVERS}; "
            "choose some with --servers"
        )
    bridges: dict[str, _Bridge] = {}
    try:
        for server, port in zip(needed, children.free_ports(len(needed)), strict=True):
            bridges[server.name] = _start(server, plan.stdio[server.name], port, log_level)
        ready = _those_that_start(bridges, plan.stdio)
        servers = [
            _through(server, ready.get(server.name)) if server.name in plan.stdio else server
            for server in plan.config.servers
        ]
        yield config.build(servers, plan.config.agents, plan.config.models)
    finally:
        children.stop([bridge.process for bridge in bridges.values()], STOP_SECONDS)
        for bridge in bridges.values():
            bridge.relay.join(1)


def _is_needed(name: str, plan: Plan, agent: str | None) -> bool:
    if name not in plan.stdio or (plan.chosen is not None and name not in plan.chosen):
        return False
    agents = (each for each in plan.config.agents if each.name == agent)
    return agent is None or any(name in selections.servers_of(each) for each in agents)


def _start(server: config.ServerConfig, stdio: StdioServer, port: int, log_level: str) -> _Bridge:
    key = secrets.token_urlsafe(32)
    arguments = ["bridge", "--host=127.0.0.1", f"--port={port}", f"--log-level={log_level}"]
    arguments += ["--shared"] if server.sessions == "shared" else []
    arguments += [f"--cwd={stdio.cwd}"] if stdio.cwd else []
    for name in dict.fromkeys([*machine_settings(os.environ), *stdio.variables]):
        arguments.append(f"--{'secret' if name in stdio.secret_names else 'env'}={name}")
    process = children.start(
        arguments,
        words=["--", *stdio.words],
        variables=stdio.variables | {KEY_VARIABLE: key},
        stderr=subprocess.PIPE,
    )
    relay = threading.Thread(target=_relay, args=(server.name, process), daemon=True)
    relay.start()
    return _Bridge(port, key, process, relay)


def _relay(name: str, process: children.Child) -> None:
    """Shows the bridge's log, with the server's name in front of each line."""
    assert process.stderr
    with process.stderr as lines:
        for line in lines:
            # A closed stderr must not end the reading, or the bridge would block on its log.
            with contextlib.suppress(OSError):
                click.echo(f"{name}: ".encode() + line, err=True, nl=False)


def _those_that_start(
    bridges: Mapping[str, _Bridge], stdio: Mapping[str, StdioServer]
) -> dict[str, _Bridge]:
    """Needs no deadline: a bridge exits if its server does not answer in time."""
    waiting, ready = dict(bridges), {}
    tell_at: float | None = time.monotonic() + PATIENCE_SECONDS
    while waiting:
        for name, bridge in list(waiting.items()):
            if bridge.process.poll() is not None:
                waiting.pop(name).relay.join(1)
                warning = f"{stdio[name].label} did not start, so its tools are withheld"
                click.echo(f"Warning: {warning}", err=True)
            elif is_healthy("127.0.0.1", bridge.port):
                ready[name] = waiting.pop(name)
        if waiting and tell_at is not None and time.monotonic() > tell_at:
            click.echo(f"Waiting for {', '.join(waiting)} to start", err=True)
            tell_at = None
        time.sleep(0.02 if waiting else 0)
    return ready


def _through(server: config.ServerConfig, bridge: _Bridge | None) -> config.ServerConfig:
    if bridge is None:
        reason = "its process did not start; the cause is on the terminal"
        return config.ServerConfig(server.name, source=server.source, withheld=reason)
    return replace(
        server,
        url=f"http://127.0.0.1:{bridge.port}/mcp",
        headers={"Authorization": f"Bearer {bridge.key}"},
        secret_headers=("Authorization",),
        login=None,
        # A stdio server sees no header, so no run's own credential could reach it.
        overrides=replace(server.overrides, allow=()),
    )
