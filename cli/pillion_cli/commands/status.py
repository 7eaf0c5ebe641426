"""`pillion status`."""

from dataclasses import asdict
from typing import Any

import click

from pillion_cli import terminal
from pillion_cli.commands import options

Row = dict[str, Any]


@click.command()
@options.cluster
@options.all_namespaces
@options.output
def command(all_namespaces: bool, output: str, **target: str | None) -> None:
    """Show the MCP servers, and which pods have a current sidecar."""
    from pillion_cli.cluster import freshness, overview

    cluster = options.connect(target)
    namespace = None if all_namespaces else cluster.namespace
    servers, pods = overview.servers(cluster, namespace), overview.injections(cluster, namespace)
    controller = freshness.of_cluster(cluster, namespace)
    if output == "json":
        terminal.print_json({"controller": asdict(controller), "servers": servers, "pods": pods})
        return
    if controller.state == "down":
        click.secho(f"{controller.message}\n", fg="red")
    where = f"namespace {namespace}" if namespace else "any namespace"
    first = 0 if all_namespaces else 1
    if servers:
        headings = ["NAMESPACE", "SERVER", "AVAILABLE", "AUTH", "TOOLS", "DETAIL"]
        terminal.print_table(headings[first:], [_server(row)[first:] for row in servers])
    else:
        click.echo(f"No MCPServers in {where}.")
    click.echo()
    if pods:
        headings = ["NAMESPACE", "POD", "SIDECAR", "DETAIL"]
        terminal.print_table(headings[first:], [_pod(row)[first:] for row in pods])
    else:
        click.echo(f"No pods to inject in {where}.")
    if any(row["sidecar"] in ("missing", "outdated") for row in pods):
        click.echo("\nA pod gets the current sidecar when it is created: restart its workload.")
    if any(row["image"] and not row["currentImage"] for row in pods):
        click.echo("\nOld sidecars are not marked, as the webhook's settings cannot be read.")
    if controller.state == "unknown":
        click.echo(f"\n{controller.message}")


def _server(row: Row) -> list[object]:
    detail = "" if row["reason"] == "ToolsDiscovered" else row["message"]
    if row["pendingTools"] and not detail:
        detail = f"{row['pendingTools']} awaiting approval: pillion diff {row['name']}"
    detail = ". ".join(filter(None, [detail, row["ruleProblem"], row["patternProblem"]]))
    return [row["namespace"], row["name"], row["available"], row["auth"], row["tools"], detail]


def _pod(row: Row) -> list[object]:
    selection = " ".join(f"{key}={value}" for key, value in row["selection"].items())
    return [row["namespace"], row["name"], row["sidecar"], row["detail"] or selection]
