"""`pillion call`."""

import json
import sys

import click

from pillion_cli import terminal
from pillion_cli.cluster import pod_tools
from pillion_cli.commands import options
from pillion_cli.files import user_file

MAX_ARGUMENT_BYTES = 4 << 20


@click.command()
@click.argument("tool")
@click.argument("args", default="{}")
@options.proxy
@user_file.option
@options.output
@click.option(
    "--timeout",
    type=click.IntRange(1, 86400),
    metavar="SECONDS",
    help="Give up after this long. Default: never.",
)
def command(
    tool: str,
    args: str,
    pod: str | None,
    url: str | None,
    user_jwt: str | None,
    output: str,
    timeout: int | None,
    **target: str | None,
) -> None:
    """Call a tool as a pod or a local proxy would.

    ARGS is a JSON object, or - to read one from stdin. Exits with 1 if the tool fails.
    """
    from pillion_cli.cluster import sidecar_client

    body = _request(tool, args)
    with sidecar_client.chosen(pod, url, target, user_jwt) as sidecar:
        result = sidecar.call(body, timeout)
    failed = result.get("isError") is True
    if output == "json":
        terminal.print_json(result)
    elif not result["content"] and "structuredContent" in result:
        terminal.print_json(result["structuredContent"])
    else:
        for block in result["content"]:
            terminal.print_prose(pod_tools.block_text(block), err=failed)
    if failed:
        raise SystemExit(1)


def _request(tool: str, args: str) -> bytes:
    try:
        if args == "-":
            given = sys.stdin.buffer.read(MAX_ARGUMENT_BYTES + 1)
            if len(given) > MAX_ARGUMENT_BYTES:
                raise ValueError(f"it is larger than {MAX_ARGUMENT_BYTES >> 20} MiB")
            args = given.decode(json.detect_encoding(given))
        return pod_tools.call_body(tool.strip(), args)
    except (ValueError, RecursionError) as error:
        example = """'{"query": "pods"}'"""
        raise click.UsageError(f"ARGS must be a JSON object, such as {example}: {error}") from None
