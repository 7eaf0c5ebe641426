"""kubectl's flags, for the commands that talk to a cluster or print data."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., Any])
Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def names_of(plural: str) -> Completer:
    """Completes an argument with the names of a kind's objects, or of the kubeconfig's contexts."""

    def complete(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
        from pillion_cli import kube

        return [name for name in kube.completions(plural, ctx.params) if name.startswith(start)]

    return complete


def cluster(command: _Command) -> _Command:
    """Adds `namespace`, `context` and `kubeconfig`: the arguments of `kube.connect`."""
    for option in (
        click.option(
            "--kubeconfig",
            type=click.Path(exists=True, dir_okay=False),
            help="The kubeconfig file. Default: $KUBECONFIG, or ~/.kube/config.",
        ),
        click.option(
            "--context",
            metavar="NAME",
            shell_complete=names_of("contexts"),
            help="The kubeconfig's context. Default: the current one.",
        ),
        click.option(
            "-n",
            "--namespace",
            metavar="NAME",
            shell_complete=names_of("namespaces"),
            help="Default: the context's namespace.",
        ),
    ):
        command = option(command)
    return command


all_namespaces = click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace.")

output = click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="Default: text.",
)
