"""`pillion broker`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from pillion_cli.commands import options
from pillion_core import log

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_RETENTION_SECONDS = 120, 90 * 24 * 3600


def _retention(ctx: click.Context, _: click.Parameter, value: str) -> float:
    from pillion_kube.resources.parts import duration

    try:
        seconds = duration.seconds(value.strip())
    except ValueError as error:
        raise click.BadParameter(f"it {error}") from None
    if not _RETENTION_SECONDS[0] <= seconds <= _RETENTION_SECONDS[1]:
        raise click.BadParameter("it must be from 2m to 2160h")
    return seconds


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8443,
    show_default=True,
    help="The HTTPS port. Outside a cluster, on loopback.",
)
@click.option("--tls-cert", type=_FILE, required=True, help="PEM certificate; reloaded on change.")
@click.option("--tls-key", type=_FILE, required=True, help="Its PEM key.")
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve /metrics here, as HTTP.")
@options.served_namespaces
@click.option(
    "--max-open",
    type=click.IntRange(1, 100),
    default=20,
    show_default=True,
    help="How many requests for approval one pod may have open.",
)
@click.option(
    "--retention",
    metavar="DURATION",
    default="24h",
    show_default=True,
    callback=_retention,
    help="How long a ToolApproval is kept after it has ended.",
)
@click.option(
    "--notify-url-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Post each request to the URL in this file, as a Slack incoming webhook takes it.",
)
@click.option("--notify-arguments", is_flag=True, help="Put the call's arguments in that message.")
@click.option(
    "--drain-seconds",
    type=click.IntRange(0, 600),
    default=0,
    show_default=True,
    help="How long to keep serving after a signal to stop.",
)
@options.log_level("info")
def command(log_level: str, **settings: Any) -> None:
    """Record the calls that wait for a person's approval.

    It uses its pod's ServiceAccount or, outside a cluster, KUBECONFIG.
    """
    from pillion_controller.broker import app

    log.configure(log_level)
    asyncio.run(app.run(app.Settings(**settings)))
