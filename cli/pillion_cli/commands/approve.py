"""`pillion approve`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from pillion_cli.commands import options
from pillion_core.errors import PillionError
from pillion_core.text import visible

if TYPE_CHECKING:
    from pillion_cli.cluster.pins import Change, Review


@click.command()
@click.argument("server", shell_complete=options.names_of("mcpservers"))
@click.argument("tool", required=False)
@click.option(
    "--digest",
    metavar="sha256:HEX",
    help="Accept the waiting version with this digest, which may have been shown to someone else.",
)
@options.cluster
def command(server: str, tool: str | None, digest: str | None, **target: str | None) -> None:
    """Accept the tool changes that `pillion diff` showed.

    A version that the server has offered since then stays withheld.
    """
    from pillion_cli.cluster import pins

    review = pins.Review(options.connect(target), server)
    waiting = review.changes(tool)
    shown = review.recall()
    if digest is not None:
        chosen = _with_digest(waiting, digest)
    else:
        chosen = [change for change in shown if tool in (None, change.tool)]
    if not chosen and not waiting:
        click.echo(f"Nothing of {review.label} awaits approval.")
        return
    chosen = chosen or _ask(waiting, f"pillion diff {server} {options.repeated(target)}".rstrip())
    review.approve(chosen)
    review.remember([change for change in shown if change not in chosen])
    _report(review, chosen)


def _with_digest(waiting: list[Change], digest: str) -> list[Change]:
    wanted = "sha256:" + digest.strip().lower().removeprefix("sha256:")
    if chosen := [change for change in waiting if change.digest == wanted]:
        return chosen
    raise PillionError(f"no waiting version has the digest {digest!r}; run `pillion diff` again")


def _ask(waiting: list[Change], diff_command: str) -> list[Change]:
    from pillion_cli.cluster import pins

    # One that cannot be approved must not stand in the way of the rest.
    if not (approvable := [change for change in waiting if change.definition]):
        raise PillionError(pins.refusal(waiting[0]))
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise PillionError(f"you have not been shown these changes; run `{diff_command}` first")
    for change in waiting:
        pins.show(change)
    click.confirm("Approve?", abort=True)
    return approvable


def _report(review: Review, chosen: list[Change]) -> None:
    for change in chosen:
        click.echo(f"Approved {visible(change.tool)} of {review.label}: {change.digest}")
        if not review.is_offered(change):
            click.echo(
                f"Warning: the server has changed {visible(change.tool)} again since it was shown, "
                "so it stays withheld; run `pillion diff` again.",
                err=True,
            )
