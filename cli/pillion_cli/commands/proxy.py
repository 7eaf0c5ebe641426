"""`pillion proxy`."""

import os
import socket
from pathlib import Path

import click

from pillion_cli.commands import options
from pillion_core import conventions, log
from pillion_core.mcp import names

_PORT = click.IntRange(0, 65535)


def _names(text: str) -> tuple[str, ...]:
    return tuple(options.names(text))


def _broker_url(_context: object, _option: object, url: str | None) -> str | None:
    from pillion_core import server_list

    url = (url or "").strip()
    if url and not (server_list.is_http_url(url) and url.lower().startswith("https:")):
        raise click.BadParameter("it must be an https:// URL")
    return url or None


def _socket(_context: object, _option: object, descriptor: int | None) -> socket.socket | None:
    try:
        return None if descriptor is None else socket.socket(fileno=descriptor)
    except OSError:
        raise click.BadParameter(f"descriptor {descriptor} is not a socket") from None


@click.command("proxy")
@click.option(
    "--config",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    help="The output of `pillion render`. It is reloaded when it changes, and may come later.",
)
@click.option(
    "--port",
    type=_PORT,
    default=conventions.PROXY_PORT,
    show_default=True,
    help="For MCP, on loopback.",
)
@click.option(
    "--admin-port",
    type=_PORT,
    default=conventions.ADMIN_PORT,
    show_default=True,
    help="For /healthz and /metrics.",
)
@click.option(
    "--admin-host", default="127.0.0.1", show_default=True, help="The admin port's address."
)
@click.option("--servers", metavar="A,B", help="Serve only these servers. Empty means none.")
@click.option("--agent", metavar="NAME", help="Serve only this Agent's tools, with its overrides.")
@click.option(
    "--agents",
    metavar="A,B",
    default="",
    help="Serve each of these Agents, or * for all, at /agents/NAME/mcp, and run their Queries.",
)
@click.option("--models", metavar="A,B", default="", help="Relay these Models, or * for all.")
@click.option(
    "--inline", metavar="JSON", help='Servers as [{"name", "url"}], in place of the default of all.'
)
@click.option(
    "--wait-for",
    metavar="A,B",
    default="",
    help="Fail /healthz until these servers have listed their tools.",
)
@click.option("--run", metavar="A,B", default="", help="The stdio servers that run in this pod.")
@options.tool_search
@click.option(
    "--broker-url",
    metavar="URL",
    envvar=conventions.BROKER_URL_VARIABLE,
    callback=_broker_url,
    help="Ask this broker about gated calls. Its CA is broker-ca.crt, beside the config.",
)
@click.option(
    "--broker-token",
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    default=conventions.BROKER_TOKEN_FILE,
    help="The file with the pod's token for the broker.",
)
@click.option(
    "--workload-tokens",
    type=click.Path(path_type=Path, file_okay=False, readable=False),
    default=conventions.WORKLOAD_TOKENS_FOLDER,
    help="The folder with the pod's tokens for servers in workload mode.",
)
# `pillion run` gives its proxy one end of a socket pair, and asks on the terminal.
@click.option("--approval-socket", type=click.IntRange(3, 1 << 20), callback=_socket, hidden=True)
@options.log_level("info")
@click.option(
    "--max-name-length",
    type=click.IntRange(names.SHORTEST_LIMIT, names.LONGEST_LIMIT),
    default=names.MAX_LENGTH,
    show_default=True,
    help="The longest prefixed name.",
)
def command(
    config: Path,
    port: int,
    admin_port: int,
    admin_host: str,
    servers: str | None,
    agent: str | None,
    agents: str,
    models: str,
    inline: str | None,
    wait_for: str,
    run: str,
    tool_search: bool,
    broker_url: str | None,
    broker_token: Path,
    workload_tokens: Path,
    approval_socket: socket.socket | None,
    log_level: str,
    max_name_length: int,
) -> None:
    """Run the sidecar: serve the config's MCP servers on loopback."""
    from pillion_core import server_list
    from pillion_runtime.proxy import serve
    from pillion_runtime.proxy.policy.retry import RetryLimits
    from pillion_runtime.proxy.policy.selection import Selection
    from pillion_runtime.proxy.settings import Settings

    try:
        inline_servers = None if inline is None else tuple(server_list.parse(inline))
    except server_list.ServerListError as error:
        raise click.BadParameter(str(error), param_hint="--inline") from None
    selection = Selection(
        None if servers is None else _names(servers),
        None if agent is None else agent.strip(),
        inline_servers,
        _names(run),
        _names(agents),
        _names(models),
    )
    if selection.agents and selection.servers is not None:
        raise click.UsageError("--servers cannot narrow --agents; each Agent has its own tools")
    log.configure(log_level)
    serve.run(
        Settings(
            config,
            selection,
            RetryLimits.from_environment(os.environ),
            port,
            admin_port,
            admin_host,
            _names(wait_for),
            max_name_length,
            broker_url,
            broker_token,
            approval_socket,
            tool_search,
            workload_tokens,
        )
    )
