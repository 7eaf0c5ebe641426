"""`pillion auth`."""

import functools

import click

from pillion_cli import terminal
from pillion_cli.commands import options
from pillion_core.errors import PillionError
from pillion_core.text import visible

_server = click.argument("name", shell_complete=options.names_of("mcpservers"))
_api_url = click.option(
    "--api-url",
    metavar="URL",
    help="The login API, such as a port-forward. Default: through the Kubernetes API server.",
)


@click.group("auth")
def command() -> None:
    """Log an MCPServer in to its OAuth provider or out, and see its users' own logins."""


@command.command()
@_server
@options.cluster
@click.option("--force", is_flag=True, help="Log in even if the server is authorized.")
@click.option("--no-open", is_flag=True, help="Only print the URL; open no browser.")
@click.option("--timeout", default="5m", metavar="DURATION", help="How long to wait. Default: 5m.")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    metavar="SCOPE",
    help="A scope to ask for, besides those of the current login. Repeatable.",
)
@click.option(
    "--callback-port",
    type=click.IntRange(0, 65535),
    help="The loopback port that the provider redirects to. Default: 7414, or else any free one.",
)
@_api_url
def login(
    name: str,
    force: bool,
    no_open: bool,
    timeout: str,
    scopes: tuple[str, ...],
    callback_port: int | None,
    api_url: str | None,
    **cluster: str | None,
) -> None:
    """Log in once, in a browser, for every pod that uses MCPServer NAME."""
    from pillion_cli.auth import login
    from pillion_cli.auth.login_api import LoginApi

    seconds = login.timeout_seconds(timeout)
    api = LoginApi(options.connect(cluster), name, api_url)
    offer = functools.partial(login.offer_at_terminal, api.label, not no_open)
    expires_at = login.run(api, force, scopes, callback_port, seconds, offer)
    until = f" Its access token is good until {visible(expires_at)}." if expires_at else ""
    click.echo(f"{api.label} is authorized.{until}")


@command.command()
@_server
@options.cluster
@click.option("--keep-client", is_flag=True, help="Keep a dynamically registered client too.")
@click.option("--delete-secret", is_flag=True, help="Delete the whole token Secret.")
@click.option(
    "--user", help="End this user's own login: a USER or SUBJECT of `pillion auth users`."
)
@click.option("--issuer", metavar="URL", help="That user's issuer, if two have such a user.")
@_api_url
def logout(
    name: str,
    keep_client: bool,
    delete_secret: bool,
    user: str | None,
    issuer: str | None,
    api_url: str | None,
    **cluster: str | None,
) -> None:
    """Remove the tokens of MCPServer NAME, and revoke them. A client of your own stays."""
    if user is not None:
        if keep_client or delete_secret or api_url:
            raise click.UsageError("--user excludes --keep-client, --delete-secret and --api-url")
        _log_user_out(name, user, issuer, cluster)
        return
    if issuer:
        raise click.UsageError("--issuer needs --user")
    if keep_client and delete_secret:
        raise click.UsageError("--keep-client and --delete-secret exclude each other")
    from pillion_cli.auth.login_api import LoginApi

    api = LoginApi(options.connect(cluster), name, api_url)
    done = api.logout(keep_client, delete_secret)
    if done["noop"]:
        click.echo(f"{api.label} was not logged in.")
        return
    what = "deleted its Secret" if done["deleted"] else f"cleared {', '.join(done['cleared_keys'])}"
    revoked = " The provider revoked the tokens." if done.get("revoked") else ""
    click.echo(visible(f"{api.label} is logged out: {what}.{revoked}"))
    if done.get("message"):
        _warn_of_unrevoked(done["message"])


def _log_user_out(name: str, user: str, issuer: str | None, cluster: dict[str, str | None]) -> None:
    from pillion_cli.auth import users

    if not user.strip():
        raise click.UsageError("--user is empty")
    logins = users.UserLogins(options.connect(cluster), name)
    # A misspelt name must not pass for a logout. It is not repeated, as it could be a JWT.
    if (login := users.find(logins.all(), user, issuer)) is None:
        raise PillionError(
            f"{logins.label} has no login of that user; `pillion auth users {name}` lists them"
        )
    problem = logins.log_out(login)
    revoked = (
        "" if problem or login.status.phase == "Pending" else " The provider revoked the tokens."
    )
    click.echo(visible(f"{login.spec.user.display} is logged out of {logins.label}.{revoked}"))
    if problem:
        _warn_of_unrevoked(problem)


def _warn_of_unrevoked(cause: str) -> None:
    click.echo(f"Warning: the tokens were not revoked: {visible(cause)}", err=True)


@command.command("users")
@_server
@options.cluster
@options.output
def list_users(name: str, output: str, **cluster: str | None) -> None:
    """List the users' own logins to MCPServer NAME, whose oauth.mode is perUser."""
    from pillion_cli.auth import users

    logins = users.UserLogins(options.connect(cluster), name)
    found = logins.all()
    if output == "json":
        terminal.print_json({"users": list(map(users.as_json, found))})
    elif found:
        terminal.print_table(users.HEADINGS, list(map(users.row, found)))
    else:
        click.echo(f"Nobody has logged in to {logins.label}.")
