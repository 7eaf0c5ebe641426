"""`pillion import`."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from pillion_cli.commands import options
from pillion_cli.files import kube_yaml, manifests
from pillion_core.errors import PillionError
from pillion_core.text import visible

if TYPE_CHECKING:
    from pillion_cli.files.clients.convert import Server

_HIDDEN = "(hidden on a terminal)"


@click.command("import")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, readable=False))
@click.option("-n", "--namespace", metavar="NAME", help="Default: none, so kubectl chooses.")
@click.option("--servers", metavar="A,B", help="Only these entries.")
@options.formats("yaml", "json", help="Default: yaml. With json, the objects come as a List.")
def command(file: str, namespace: str | None, servers: str | None, output: str) -> None:
    """Print MCPServers and Secrets for an mcp.json, to pipe into kubectl apply.

    FILE is an MCP client's config, a registry's server.json, or - for standard input. Nothing is
    run. An entry that cannot be imported is left out with the reason, and the exit status is 1.
    """
    from pillion_kube.resources.base import NAMESPACE_PATTERN

    if namespace is not None and not re.fullmatch(NAMESPACE_PATTERN, namespace):
        raise click.BadParameter("must be lower-case letters, digits and dashes", param_hint="-n")
    read = manifests.read_client_file(file)
    chosen = manifests.servers(read, for_cluster=True)
    if servers is not None:
        chosen = _chosen(chosen, options.names(servers))
    objects = [each.body for each in manifests.of_servers([s for s in chosen if not s.problem])]
    for body in objects:
        body["metadata"] |= {"namespace": namespace} if namespace else {}
    notes = list(_notes(chosen, namespace))
    if sys.stdout.isatty() and (secrets := [body for body in objects if body["kind"] == "Secret"]):
        for secret in secrets:
            secret["stringData"] = dict.fromkeys(secret["stringData"], _HIDDEN)
        notes.append("the Secrets' values are hidden; pipe or redirect the output to get them")
    if objects:
        click.echo(_text(objects, output), nl=False)
    for note in notes:
        click.echo(f"Note: {note}", err=True)
    if problems := [f"{each.label} is left out: {each.problem}" for each in chosen if each.problem]:
        raise PillionError("\n".join(problems))
    if not objects:
        raise PillionError(f"{read.source}: it has no server to import")


def _chosen(servers: "Sequence[Server]", names: Sequence[str]) -> "list[Server]":
    from pillion_cli.files.clients.convert import choose

    for name in names:
        if not choose(servers, [name]):
            others = visible(", ".join(each.name for each in servers), limit=1000) or "none"
            raise PillionError(f"the file has no server {name!r} (it has: {others})")
    return choose(servers, names)


def _notes(servers: "Sequence[Server]", namespace: str | None) -> Iterator[str]:
    for server in servers:
        if server.disabled:
            yield f"{server.label} is disabled, so it is left out"
        if server.objects and server.name != server.written_name:
            yield f"{server.label} is named {server.name}"
        # The file may be someone else's, and its servers get these values.
        if server.objects and server.taken:
            taken = visible(", ".join(dict.fromkeys(server.taken)), limit=1000)
            yield f"{server.label} gets {taken} from your environment"
    if any(
        "run" in each.objects[-1]["spec"].get("pillion", ()) for each in servers if each.objects
    ):
        yield (
            "stdio servers start only in a namespace that allows it: "
            f"kubectl label namespace {namespace or 'NAME'} pillion.dev/run=enabled"
        )


def _text(objects: list[dict[str, Any]], output: str) -> str:
    if output == "yaml":
        return kube_yaml.dumps(objects)
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=2) + "\n"
