"""`pillion controller`."""

import asyncio
import re
from pathlib import Path
from typing import Any

import click
import msgspec

from pillion_cli.commands import options
from pillion_core import log
from pillion_core.runner import RunnerSettings
from pillion_core.server_list import is_http_url
from pillion_core.text import visible


def _service(ctx: click.Context, _: click.Parameter, value: str | None) -> str | None:
    name = options.NAME
    if value is not None and not re.fullmatch(f"{name}/{name}:{name}", value):
        raise click.BadParameter("write it as NAMESPACE/NAME:PORT")
    return value


def _url(ctx: click.Context, _: click.Parameter, value: str | None) -> str | None:
    if value is not None and not is_http_url(value):
        raise click.BadParameter("it must be a full http:// or https:// URL")
    return value


def _runner(ctx: click.Context, _: click.Parameter, value: str | None) -> RunnerSettings | None:
    try:
        return None if value is None else msgspec.json.decode(value, type=RunnerSettings)
    except msgspec.DecodeError as error:
        raise click.BadParameter(visible(str(error))) from None


@click.command()
@click.option(
    "--allow-loopback",
    is_flag=True,
    help="For development: servers and OAuth endpoints may be on loopback, over plain HTTP.",
)
@options.served_namespaces
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="Health, metrics and the login API. Outside a cluster, on loopback. Default: 7413.",
)
@click.option(
    "--leader-election/--no-leader-election",
    default=True,
    help="Write only while holding the Lease pillion-controller in $POD_NAMESPACE. Default: on.",
)
@click.option(
    "--api-service",
    metavar="NAMESPACE/NAME:PORT",
    callback=_service,
    help="The Service through which `pillion auth` reaches the login API. Default: loopback.",
)
@click.option(
    "--callback-url",
    metavar="URL",
    callback=_url,
    help="The public URL of the OAuth callback. Default: the CLI relays it.",
)
@click.option(
    "--runner",
    metavar="JSON",
    callback=_runner,
    help="Start stdio servers as services, with this image and these defaults. {} will do.",
)
@click.option(
    "--broker-ca",
    type=click.Path(dir_okay=False, path_type=Path),
    help="There is a broker, and this PEM file has its CA, which every sidecar is to trust.",
)
@click.option(
    "--broker-verifies-users",
    "verifies_users",
    is_flag=True,
    help="The broker has user issuers. Without it, servers that need a user are withheld.",
)
@options.log_level("info")
def command(log_level: str, **settings: Any) -> None:
    """Keep configs, statuses, Tools and OAuth tokens current.

    It uses its pod's ServiceAccount or, outside a cluster, KUBECONFIG.
    """
    from pillion_controller import app

    log.configure(log_level)
    asyncio.run(app.run(app.Settings(**settings)))
