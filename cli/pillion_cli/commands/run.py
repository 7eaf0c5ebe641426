"""`pillion run`."""

import os
from collections.abc import Mapping

import click

from pillion_cli.commands import options
from pillion_cli.files import manifests
from pillion_core import config, conventions, server_list
from pillion_core.errors import PillionError


@click.command(context_settings={"allow_interspersed_args": False})
@manifests.files_option
@click.option("-n", "--namespace", metavar="NAME", help="Default: the files' own.")
@click.option("--servers", metavar="A,B", help="Only these, as with pillion.dev/servers.")
@click.option("--agent", metavar="NAME", help="That Agent's tools, as with pillion.dev/agent.")
@options.log_level("warning", "Of the proxy, on stderr. With info, it shows each call.")
@click.argument("program", metavar="-- COMMAND [ARG]...", nargs=-1, required=True)
def command(
    files: tuple[str, ...],
    namespace: str | None,
    servers: str | None,
    agent: str | None,
    log_level: str,
    program: tuple[str, ...],
) -> None:
    """Run a program with your manifests' tools, with no cluster.

    COMMAND gets AGENT_MCP_URL and AGENT_MCP_SERVERS, as in a pod. Its exit status is this one's.
    """
    from pillion_cli.local import foreground, local_proxy
    from pillion_controller.render.offline import render_manifests

    # The shell expands `-f *.yaml` to several files, and the second would be run as the program.
    if program[0].lower().endswith(manifests.SUFFIXES):
        raise click.UsageError(f"{program[0]!r} needs its own -f; or give -f the folder")
    rendered = render_manifests(manifests.load(files), namespace)
    for warning in rendered.warnings + _unapproved(rendered.config):
        click.echo(f"Warning: {warning}", err=True)
    flags, names = [f"--log-level={log_level}"], None
    if servers is not None:
        names = list(dict.fromkeys(filter(None, map(str.strip, servers.split(",")))))
        _require("MCPServer", names, [s.name for s in rendered.config.servers if not s.agent_only])
        flags.append(f"--servers={','.join(names)}")
    if agent is not None:
        _require("Agent", [agent.strip()], [each.name for each in rendered.config.agents])
        flags.append(f"--agent={agent.strip()}")
    with local_proxy.start(rendered.config, flags) as proxy:
        status = foreground.run(program, _environment(os.environ, proxy.port, names))
        if proxy.process.poll() is not None:
            click.echo("Warning: the proxy ended before the command did", err=True)
    foreground.exit_like(status)


def _require(kind: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            others = ", ".join(known) or "none"
            raise PillionError(f"the files hold no {kind} {name!r} (they have: {others})")


def _unapproved(rendered: config.Config) -> list[str]:
    return [
        f"{server.name} is pinned and the files hold no approvals, so its tools are withheld; "
        f"add the output of `kubectl get configmap pillion-pins-{server.name} -o yaml`"
        for server in rendered.servers
        if server.tools.pins == {}
    ]


def _environment(own: Mapping[str, str], port: int, names: list[str] | None) -> dict[str, str]:
    from pillion_webhook.inject.environment import variables

    added = {
        conventions.URL_VARIABLE: server_list.aggregate_url(port),
        conventions.SERVERS_VARIABLE: server_list.dumps(server_list.through_proxy(port, names)),
    }
    if any(own[name] for name in own if name.lower() in variables.PROXY_VARIABLES):
        for name, other in variables.NO_PROXY_VARIABLES:
            added[name] = variables.with_loopback(own.get(name, own.get(other, "")))
    return {**own, **added}
