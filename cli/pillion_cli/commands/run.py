"""`pillion run`."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from pillion_cli.commands import options
from pillion_cli.files import manifests
from pillion_core import config, conventions, server_list
from pillion_core.errors import PillionError
from pillion_core.text import visible

if TYPE_CHECKING:
    from socket import socket

    from pillion_cli.local.attended import Attended


@click.command(context_settings={"allow_interspersed_args": False})
@manifests.files_option
@click.option("-n", "--namespace", metavar="NAME", help="Default: the files' own.")
@click.option("--servers", metavar="A,B", help="Only these, as with pillion.dev/servers.")
@click.option("--agent", metavar="NAME", help="That Agent's tools, as with pillion.dev/agent.")
@options.tool_search
@click.option(
    "--keep-env",
    metavar="NAME",
    multiple=True,
    help="Let COMMAND have this variable, although a server uses it. May be repeated.",
)
@options.log_level("warning", "On stderr. With info, it shows each call and the servers' stderr.")
@click.argument("program", metavar="-- COMMAND [ARG]...", nargs=-1, required=True)
def command(
    files: tuple[str, ...],
    namespace: str | None,
    servers: str | None,
    agent: str | None,
    tool_search: bool,
    keep_env: tuple[str, ...],
    log_level: str,
    program: tuple[str, ...],
) -> None:
    """Run a program with the tools of your mcp.json or manifests, with no cluster.

    COMMAND gets AGENT_MCP_URL and AGENT_MCP_SERVERS, as in a pod, and none of the variables that
    the servers use. Its exit status is this one's. Calls that need approval are put to you on the
    terminal.
    """
    from pillion_cli.local import bridges, foreground, local_proxy, stdio_servers

    # The shell expands `-f *.yaml` to several files, and the second would be run as the program.
    if program[0].lower().endswith((*manifests.SUFFIXES, ".jsonc", ".toml")):
        raise click.UsageError(f"{program[0]!r} needs its own -f; or give -f the folder")
    chosen = None if servers is None else options.names(servers)
    plan = stdio_servers.plan(files, namespace, chosen, os.environ)
    for warning in plan.warnings + _unapproved(plan.config):
        click.echo(f"Warning: {warning}", err=True)
    flags = [f"--log-level={log_level}"]
    if tool_search:
        flags.append("--tool-search")
    if plan.chosen is not None:
        known = [server.name for server in plan.config.servers if not server.agent_only]
        _require("MCPServer", plan.chosen, known)
        flags.append(f"--servers={','.join(plan.chosen)}")
    if agent is not None:
        agent = agent.strip()
        _require("Agent", [agent], [each.name for each in plan.config.agents])
        flags.append(f"--agent={agent}")
    withheld = plan.withheld - set(options.names(",".join(keep_env)))
    own = {name: value for name, value in os.environ.items() if name not in withheld}
    has_gates = _has_gates(plan.config, plan.chosen, agent)
    attended, approvals = _someone_to_ask() if has_gates else (None, None)
    with (
        bridges.start(plan, agent, log_level) as rendered,
        local_proxy.start(rendered, flags, approvals) as proxy,
    ):
        status = foreground.run(program, _environment(own, proxy.port, plan.chosen), attended)
        if proxy.process.poll() is not None:
            click.echo("Warning: the proxy ended before the command did", err=True)
    if status > 0 and withheld:
        click.echo(
            f"Note: the command did not get {visible(', '.join(sorted(withheld)))}, which servers "
            "use; if it needs one too, add --keep-env NAME",
            err=True,
        )
    foreground.exit_like(status)


def _has_gates(rendered: config.Config, servers: list[str] | None, agent: str | None) -> bool:
    from pillion_runtime.proxy.policy import gates, selection

    chosen = selection.Selection(None if servers is None else tuple(servers), agent)
    return any(map(gates.has_any, selection.plan(rendered, chosen).grants.values()))


def _someone_to_ask() -> "tuple[Attended, socket] | tuple[None, None]":
    """The terminal that asks about gated calls, and the proxy's end of the way to it."""
    from pillion_cli.local.attended import Attended
    from pillion_cli.local.keyboard import Keyboard
    from pillion_cli.local.questions import Questions

    if (keyboard := Keyboard.find()) is None:
        warning = "calls that need approval will be refused, as there is no terminal to ask on"
        click.echo(f"Warning: {warning}", err=True)
        return None, None
    questions = Questions()
    return Attended(keyboard, questions), questions.proxy_end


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
