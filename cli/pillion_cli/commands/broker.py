"""`pillion broker`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from pillion_cli.commands import options
from pillion_core import log
from pillion_core.errors import PillionError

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


def _issuers(ctx: click.Context, _: click.Parameter, value: str | None) -> object:
    if value is None:
        return ()
    from pillion_controller.broker.issuers import trusted

    try:
        return trusted.parse(value)
    except PillionError as error:
        raise click.BadParameter(str(error)) from None


def _login_url(ctx: click.Context, _: click.Parameter, value: str | None) -> str | None:
    from pillion_kube.login import urls

    if value is None:
        return None
    url = value.strip()
    if problem := urls.problem(url, (), allow_loopback=True):
        raise click.BadParameter(f"it {problem}")
    if set("?#{}%") & set(url):
        raise click.BadParameter("it must have a plain path, and no query or fragment")
    return urls.canonical(url).rstrip("/")


def _key_secret(ctx: click.Context, _: click.Parameter, value: str | None) -> object:
    from pillion_cli.cluster.access import is_name

    if value is None:
        return None
    names = tuple(value.strip().split("/"))
    if len(names) != 2 or not all(map(is_name, names)):
        raise click.BadParameter("it must be NAMESPACE/NAME")
    return names


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8443,
    show_default=True,
    help="The HTTPS port. Outside a cluster, on loopback.",
)
@options.https_server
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
    "--query-lease-seconds",
    type=click.IntRange(2, 600),
    default=30,
    show_default=True,
    help="How long an executor may be silent before its Queries are taken from it.",
)
@click.option(
    "--notify-url-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Post each request to the URL in this file, as a Slack incoming webhook takes it.",
)
@click.option("--notify-arguments", is_flag=True, help="Put the call's arguments in that message.")
@click.option(
    "--user-issuers",
    metavar="JSON",
    callback=_issuers,
    help="Whose JWTs name users: the chart's broker.userIssuers, with a clientSecretFile in each.",
)
@click.option(
    "--login-url",
    metavar="URL",
    callback=_login_url,
    help="Where browsers reach --login-port. Without it, users cannot log in to servers.",
)
@click.option(
    "--login-port",
    type=click.IntRange(1, 65535),
    default=8081,
    show_default=True,
    help="Serve the login pages here, as HTTP.",
)
@click.option(
    "--key-secret",
    metavar="NAMESPACE/NAME",
    callback=_key_secret,
    help="The Secret with the key for users' tokens. An empty one is filled.",
)
@click.option("--allow-loopback", is_flag=True, help="Let issuers and providers be on loopback.")
@options.log_level("info")
def command(log_level: str, **settings: Any) -> None:
    """Record calls that wait for approval, verify users, hold their tokens, and hand out Queries.

    It uses its pod's ServiceAccount or, outside a cluster, KUBECONFIG.
    """
    if settings["login_url"] and not (settings["user_issuers"] and settings["key_secret"]):
        raise click.UsageError("--login-url needs --user-issuers and --key-secret")
    from pillion_controller.broker import app

    log.configure(log_level)
    asyncio.run(app.run(app.Settings(**settings)))
