"""`pillion run`."""

import os

import click

from pillion_cli.commands import options
from pillion_cli.files import manifests
from pillion_core import config
from pillion_core.errors import PillionError
from pillion_core.text import visible


@click.command(context_settings={"allow_interspersed_args": False})
@manifests.files_option
@click.option("-n", "--namespace", metavar="NAME", help="Default: the files' own.")
@click.option("--servers", metavar="A,B", help="Only these, as with pillion.dev/servers.")
@click.option("--agent", metavar="NAME", help="That Agent's tools, as with pillion.dev/agent.")
@click.option("--models", metavar="A,B", help="Relay these too, as with pillion.dev/models.")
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
    models: str | None,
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
    from pillion_cli.local import approvers, bridges, foreground, local_proxy, stdio_servers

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
    if models is not None:
        named = [name for name in options.names(models) if name != "*"]
        _require("Model", named, [each.name for each in plan.config.models])
        flags.append(f"--models={models}")
    withheld = plan.withheld - set(options.names(",".join(keep_env)))
    own = {name: value for name, value in os.environ.items() if name not in withheld}
    attended, approvals = approvers.for_selection(plan.config, plan.chosen, agent)
    with (
        bridges.start(plan, agent, log_level) as rendered,
        local_proxy.start(rendered, flags, approvals) as proxy,
    ):
        status = foreground.run(program, proxy.environment(own, plan.chosen), attended)
        if proxy.process.poll() is not None:
            click.echo("Warning: the proxy ended before the command did", err=True)
    if status > 0 and withheld:
        click.echo(
            f"Note: the command did not get {visible(', '.join(sorted(withheld)))}, which servers "
            "use; if it needs one too, add --keep-env NAME",
            err=True,
        )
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
