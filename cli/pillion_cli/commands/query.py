"""`pillion query`."""

from __future__ import annotations

import signal
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

import click

from pillion_cli import terminal
from pillion_cli.commands import options
from pillion_core.errors import PillionError
from pillion_core.query_api import MAX_PLAN_BYTES
from pillion_core.text import visible

if TYPE_CHECKING:
    from pillion_cli.cluster.access import Cluster
    from pillion_cli.files.query_request import Request
    from pillion_kube.resources.kinds import Json

_PLURALS = {"agent": "agents", "model": "models", "tool": "tools", "query": "queries"}
_INTERRUPTED = 130


def _subject(ctx: click.Context, _: click.Parameter, value: str) -> tuple[str, str]:
    """Takes a kind as kubectl prints it too, as in query.ark.mckinsey.com/NAME."""
    from pillion_cli.cluster.access import is_name

    written, _slash, name = (part.strip() for part in value.partition("/"))
    kind = written.lower().partition(".")[0]
    type = next((one for one, many in _PLURALS.items() if kind in (one, many)), None)
    if kind in ("team", "teams"):
        raise click.BadParameter("Pillion has no Team; ask one of its Agents")
    if type is None or not name:
        raise click.BadParameter("it must be agent/NAME, model/NAME, tool/NAME or query/NAME")
    if not is_name(name):
        raise click.BadParameter(f"{name!r} is not a Kubernetes name: use a-z, 0-9, '-' and '.'")
    return type, name


def _complete(ctx: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    type, slash, name = start.partition("/")
    if not slash or type not in _PLURALS:
        return [f"{each}/" for each in _PLURALS if each.startswith(start)]
    return [f"{type}/{each}" for each in options.names_of(_PLURALS[type])(ctx, parameter, name)]


def _utf8(data: bytes) -> str:
    if len(data) > MAX_PLAN_BYTES:
        raise click.BadParameter(f"it may have {MAX_PLAN_BYTES >> 10} KiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise click.BadParameter("it is not UTF-8") from None


def _text(ctx: click.Context, _: click.Parameter, value: str | None) -> str | None:
    if value is None or ctx.resilient_parsing:
        return None
    if value == "-":
        return _utf8(sys.stdin.buffer.read(MAX_PLAN_BYTES + 1))
    return _utf8(value.encode(errors="surrogateescape"))


def _parameters(ctx: click.Context, _: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    parameters = {}
    for written in values:
        name, equals, value = _utf8(written.encode(errors="surrogateescape")).partition("=")
        if not (equals and name.strip()):
            raise click.BadParameter("it must be NAME=VALUE")
        parameters[name.strip()] = value
    return parameters


@click.command()
@click.argument("subject", metavar="KIND/NAME", callback=_subject, shell_complete=_complete)
@click.argument("text", required=False, callback=_text)
@click.option(
    "-p",
    "--parameter",
    "parameters",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parameters,
    help="For the templates in TEXT and in the Agent. May be repeated.",
)
@click.option("--timeout", metavar="DURATION", help="The Query's timeout. Default: 30m.")
@click.option("--attach", is_flag=True, help="Wait for query/NAME itself, and create nothing.")
@options.files("Run on this machine, with these manifests and no cluster.")
@options.cluster
@options.formats("text", "json", help="Default: text. With json, the whole Query.")
def command(
    subject: tuple[str, str],
    text: str | None,
    parameters: dict[str, str],
    timeout: str | None,
    attach: bool,
    files: tuple[str, ...],
    output: str,
    **target: str | None,
) -> None:
    """Ask agent/NAME, model/NAME or tool/NAME, or run a copy of query/NAME, and print the answer.

    TEXT is the question, or a Tool's arguments as a JSON object; - reads it from standard input.
    Progress goes to stderr. Ctrl-C cancels the Query.
    """
    from pillion_cli.files.query_request import Request

    request = Request(*subject, text, parameters, timeout and timeout.strip())
    if request.type in ("agent", "model") and not (text or "").strip():
        raise click.UsageError(f"give the question after {request.type}/{request.name}")
    if attach and (request.type != "query" or text is not None or parameters or timeout):
        raise click.UsageError("--attach takes query/NAME, and no TEXT, -p or --timeout")
    if files:
        if attach or output != "text":
            raise click.UsageError("-f creates no Query, so it takes neither --attach nor -o json")
        from pillion_cli.local import query

        query.run(files, target["namespace"], request)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _print(_on_cluster(request, attach, target), output)


def _on_cluster(request: Request, attach: bool, target: Mapping[str, str | None]) -> Json:
    from pillion_cli.cluster import queries
    from pillion_kube.resources.kinds import QUERY

    cluster = options.connect(target)
    original = queries.named(cluster, request) if request.type == "query" else None
    if original and attach:
        try:
            return cluster.run(queries.outcome(cluster.kube, original, _tell))
        except KeyboardInterrupt:
            _tell(f"query/{request.name} goes on. To stop it, set its spec.cancel.")
            sys.exit(_INTERRUPTED)
    body = request.body(cluster.namespace, original)
    if original is None:
        queries.named(cluster, request)
    try:
        created = cluster.run(cluster.kube.create(QUERY, body))
        _tell(f"Created query/{body['metadata']['name']}")
        return cluster.run(queries.outcome(cluster.kube, created, _tell))
    except KeyboardInterrupt:
        _cancel(cluster, body["metadata"]["name"])
        sys.exit(_INTERRUPTED)


def _cancel(cluster: Cluster, name: str) -> None:
    from pillion_cli.cluster import queries

    try:
        cluster.run(queries.cancel(cluster.kube, (cluster.namespace, name)))
    except PillionError as error:
        raise PillionError(f"query/{name} was not canceled, and may go on: {error}") from None
    _tell(f"Canceled query/{name}")


def _tell(line: str) -> None:
    click.echo(visible(line), err=True)


def _print(body: Json, output: str) -> None:
    from pillion_kube.resources.query import QueryStatus, Response

    status = QueryStatus.model_validate(body["status"])
    response = status.response or Response()
    if output == "json":
        body["metadata"].pop("managedFields", None)
        terminal.print_json(body)
    elif status.phase == "done":
        terminal.print_prose(response.content)
    if status.phase != "done":
        cause = response.content or (status.completed.message if status.completed else "")
        raise PillionError(f"query/{body['metadata']['name']}: {visible(cause, keep=chr(10))}")
    if response.cut_characters:
        _tell(f"Warning: the last {response.cut_characters} characters did not fit in the Query.")
