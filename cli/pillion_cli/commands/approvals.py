"""`pillion approvals`."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import click

from pillion_cli import terminal
from pillion_cli.commands import options
from pillion_core.broker_api import MAX_REASON_LENGTH
from pillion_core.text import visible

if TYPE_CHECKING:
    from pillion_cli.cluster.access import Cluster
    from pillion_kube.resources.tool_approval import ToolApproval


def _checked_reason(ctx: click.Context, _: click.Parameter, value: str) -> str:
    # Bytes that are not UTF-8 arrive as surrogates, which JSON cannot carry.
    if len(value := value.strip().encode(errors="replace").decode()) > MAX_REASON_LENGTH:
        raise click.BadParameter(f"it may have {MAX_REASON_LENGTH} characters")
    return value


_name = click.argument("name", shell_complete=options.names_of("toolapprovals"))


@click.group("approvals")
def command() -> None:
    """See and decide the tool calls that wait for a person."""


@command.command("list")
@options.cluster
@options.all_namespaces
@click.option("--all", "with_ended", is_flag=True, help="Also those that no longer wait.")
@click.option("-w", "--watch", is_flag=True, help="Then print each new request, and each outcome.")
@options.output
def list_(
    all_namespaces: bool, with_ended: bool, watch: bool, output: str, **target: str | None
) -> None:
    """List the calls that wait for a decision."""
    from pillion_cli.cluster import approval_views as views
    from pillion_cli.cluster import approvals

    cluster = options.connect(target)
    namespace = None if all_namespaces else cluster.namespace
    first = 0 if all_namespaces else 1
    table = terminal.Table(views.HEADINGS[first:])

    def print_rows(records: list[ToolApproval]) -> None:
        rows = (views.row(each, approvals.seconds_left(cluster, each)) for each in records)
        table.print([row[first:] for row in rows])

    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            for records in _news(cluster, namespace, with_ended):
                if output == "text":
                    print_rows(records)
                    continue
                for record in records:
                    click.echo(json.dumps(views.as_json(record)))
        return
    every = approvals.listed(cluster, namespace)
    shown = [each for each in every if with_ended or approvals.phase_of(each) == "Pending"]
    if output == "json":
        terminal.print_json({"approvals": list(map(views.as_json, shown))})
    elif shown:
        print_rows(shown)
    else:
        where = f"namespace {namespace}" if namespace else "any namespace"
        rest = f" --all shows the earlier requests ({len(every)})." if every else ""
        click.echo(f"No call waits for approval in {where}.{rest}")


def _news(
    cluster: Cluster, namespace: str | None, with_ended: bool
) -> Iterator[list[ToolApproval]]:
    """The present list, and then the records that have reached another phase."""
    from pillion_cli.cluster import approvals

    def tell(cause: str) -> None:
        click.echo(f"Warning: {visible(cause)}; trying again.", err=True)

    phases: dict[str, str] = {}
    for number, records in enumerate(approvals.follow(cluster, namespace, tell)):
        latest = {each.metadata.uid: approvals.phase_of(each) for each in records}
        news = [it for it in records if phases.get(it.metadata.uid) != latest[it.metadata.uid]]
        phases |= latest
        if number == 0:
            yield [each for each in news if with_ended or latest[each.metadata.uid] == "Pending"]
        elif news:
            yield news


@command.command()
@_name
@options.cluster
@options.output
def show(name: str, output: str, **target: str | None) -> None:
    """Show a call, with its whole arguments."""
    from pillion_cli.cluster import approval_views as views
    from pillion_cli.cluster import approvals

    cluster = options.connect(target)
    record = approvals.get(cluster, name)
    if output == "json":
        terminal.print_json(views.as_json(record))
        return
    click.echo(views.whole(record, approvals.seconds_left(cluster, record)))
    if approvals.phase_of(record) == "Pending":
        which = f"{record.metadata.name} {options.repeated(target)}".rstrip()
        # Long arguments may have pushed the tool's name off the screen.
        click.echo(f"\nTo decide {views.title(record)}:")
        click.echo(f"  pillion approvals approve {which}")
        click.echo(f"  pillion approvals deny {which} --reason TEXT")


@command.command()
@_name
@click.option("--reason", default="", callback=_checked_reason, help="Why, for the record.")
@options.cluster
def approve(name: str, reason: str, **target: str | None) -> None:
    """Let a call be sent, once. This is final."""
    _decide(name, "Approved", reason, target)


@command.command()
@_name
@click.option("--reason", default="", callback=_checked_reason, help="Why. The model reads it.")
@options.cluster
def deny(name: str, reason: str, **target: str | None) -> None:
    """Refuse a call. This is final."""
    _decide(name, "Denied", reason, target)


def _decide(name: str, verdict: str, reason: str, target: Mapping[str, str | None]) -> None:
    from pillion_cli.cluster import approval_views as views
    from pillion_cli.cluster import approvals

    cluster = options.connect(target)
    record = approvals.decide(cluster, approvals.get(cluster, name), verdict, reason)
    click.echo(f"{verdict} {record.metadata.name}: {views.title(record)}.")
