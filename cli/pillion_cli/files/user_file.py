"""How a command names a user. The JWT is never an argument, which would show in a process list."""

import json
import os
import re

import click

from pillion_core import conventions

# The proxy has the exact limit. This one keeps a wrong file from being read whole.
_MAX_BYTES = 48 << 10


def _jwt(ctx: click.Context, _: click.Parameter, path: str | None) -> str | None:
    if path is None:
        source, text = f"${conventions.USER_VARIABLE}", os.environ.get(conventions.USER_VARIABLE)
    else:
        source, text = "--user-file", _read(path)
    if text is not None and not re.fullmatch(r"[ -~]+", text := text.strip()):
        raise click.UsageError(f"{source} must hold the user's JWT, on one line", ctx)
    return text


def _read(path: str) -> str:
    """A message never repeats the path, which may be a JWT in the wrong place."""
    try:
        with click.open_file(path, "rb") as file:
            data: bytes = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise click.BadParameter(
            f"{error.strerror}; it takes the name of a file that holds the JWT"
        ) from None
    if len(data) > _MAX_BYTES:
        raise click.BadParameter("the file is too large for a JWT")
    return data.decode(json.detect_encoding(data), errors="replace")


option = click.option(
    "--user-file",
    "user_jwt",
    metavar="FILE",
    callback=_jwt,
    help="Act for the user whose JWT is in this file, or with - on stdin. "
    f"Default: the JWT in ${conventions.USER_VARIABLE}.",
)
