"""The bridge's command line."""

import os
import re
from pathlib import Path

import click

from pillion_core import log
from pillion_core.errors import PillionError
from pillion_runtime.bridge.settings import KEY_VARIABLE, Address, Program, Settings

BASE_VARIABLES = (
    *("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH"),
    *("SHELL", "TERM", "TMPDIR", "TZ", "USER"),
    # These are paths, and without them no download works on a machine that trusts a private CA.
    *("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE"),
)
_SECONDS = click.FloatRange(0, 1e9, min_open=True)


def _names(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(name.strip() for name in given)
    if KEY_VARIABLE in names:
        raise click.BadParameter(f"the server may not have {KEY_VARIABLE}")
    if not all(name and "=" not in name for name in names):
        raise click.BadParameter("give only a name, and set the value in the bridge's environment")
    return names


def _mode(_: click.Context, __: click.Parameter, text: str) -> int:
    if not re.fullmatch("0?[0-7]{3}", text):
        raise click.BadParameter("give three octal digits, such as 660")
    return int(text, 8)


def _key() -> str | None:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise click.UsageError(f"{KEY_VARIABLE} goes in a header, so it must be printable ASCII")
    return key or None


def _variables(names: tuple[str, ...]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


@click.command("bridge", context_settings={"allow_interspersed_args": False})
@click.option("--port", type=click.IntRange(0, 65535), help="Listen on this port.")
@click.option(
    "--host",
    help=f"The port's address. Default: every address with {KEY_VARIABLE}, else 127.0.0.1.",
)
@click.option(
    "--socket",
    "path",
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    help="Listen on this Unix socket instead.",
)
@click.option(
    "--socket-mode",
    "mode",
    metavar="OCTAL",
    default="600",
    show_default=True,
    callback=_mode,
    help="The socket's permissions.",
)
@click.option("--shared", is_flag=True, help="Serve every session from one process.")
@click.option(
    "--env",
    metavar="NAME",
    multiple=True,
    callback=_names,
    help="Pass this variable on to the server. May be repeated.",
)
@click.option(
    "--secret",
    metavar="NAME",
    multiple=True,
    callback=_names,
    help="Like --env, and treat the value as a credential even if it does not look like one.",
)
@click.option(
    "--cwd",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    help="The server's working directory.",
)
@click.option(
    "--max-sessions",
    type=click.IntRange(1, 1024),
    default=32,
    show_default=True,
    help="The most sessions that may have a process of their own.",
)
@click.option(
    "--idle-timeout",
    type=_SECONDS,
    metavar="SECONDS",
    default=1800,
    show_default=True,
    help="End a session that has had no request and no open stream for this long.",
)
@click.option(
    "--start-timeout",
    type=_SECONDS,
    metavar="SECONDS",
    default=300,
    show_default=True,
    help="How long a new process may take to give its first answer.",
)
@click.option(
    "--log-level",
    type=click.Choice(list(log.LEVELS), case_sensitive=False),
    default="info",
    show_default=True,
    help="The server's own stderr is logged at info.",
)
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    port: int | None,
    host: str | None,
    path: Path | None,
    mode: int,
    shared: bool,
    env: tuple[str, ...],
    secret: tuple[str, ...],
    cwd: Path | None,
    max_sessions: int,
    idle_timeout: float,
    start_timeout: float,
    log_level: str,
    words: tuple[str, ...],
) -> None:
    """Serve a stdio MCP server over HTTP, at /mcp.

    With PILLION_BRIDGE_KEY set, each request must carry that key as its bearer token. Without
    it, the bridge listens on this machine only.
    """
    from pillion_runtime.bridge import serve

    if (port is None) == (path is None):
        raise click.UsageError("give either --port or --socket")
    if host is not None and port is None:
        raise click.UsageError("--host needs --port")
    log.configure(log_level)
    own = _variables(env + secret)
    for name in sorted({*env, *secret} - own.keys()):
        log.warning("a variable for the server is not set", name=name)
    program = Program(words, own, _variables(BASE_VARIABLES), frozenset(secret), cwd)
    address = Address(port, host, path, mode)
    try:
        serve.run(
            Settings(program, address, _key(), shared, max_sessions, idle_timeout, start_timeout)
        )
    except PillionError as error:
        raise click.ClickException(str(error)) from None
