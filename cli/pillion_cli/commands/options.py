"""The flags that several commands share. Those for a cluster are kubectl's."""

import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pillion_core import log

if TYPE_CHECKING:
    from pillion_cli.cluster.access import Cluster

_Command = TypeVar("_Command", bound=Callable[..., Any])
NAME = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def names_of(plural: str) -> Completer:
    """Completes an argument with the names of a kind's objects, or of the kubeconfig's contexts."""

    def complete(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
        from pillion_cli.cluster import access

        return [name for name in access.completions(plural, ctx.params) if name.startswith(start)]

    return complete


def names(text: str) -> list[str]:
    """The names in a flag's `A,B`, each once."""
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def cluster(command: _Command) -> _Command:
    """Adds `namespace`, `context` and `kubeconfig`: the arguments of `connect`."""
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


def connect(target: Mapping[str, Any]) -> "Cluster":
    """The cluster that the `cluster` flags name, until the command ends."""
    from pillion_cli.cluster.access import Cluster

    return click.get_current_context().with_resource(Cluster(**target))


def repeated(target: Mapping[str, str | None]) -> str:
    """The `cluster` flags that the user gave, for a command that is suggested next."""
    flags = {"namespace": "-n", "context": "--context", "kubeconfig": "--kubeconfig"}
    return " ".join(
        f"{flags[name]} {shlex.quote(value)}" for name, value in target.items() if value
    )


all_namespaces = click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace.")
tool_search = click.option(
    "--tool-search",
    is_flag=True,
    help="List a tool that searches and one that calls, in place of all the tools.",
)


def _namespaces(ctx: click.Context, _: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(NAME, value) for value in values):
        raise click.BadParameter("give one namespace's name, and repeat the flag for more")
    return tuple(dict.fromkeys(values))


served_namespaces = click.option(
    "--namespace",
    "namespaces",
    multiple=True,
    metavar="NAME",
    callback=_namespaces,
    help="Serve only this namespace. May be repeated. Default: all.",
)


def formats(*choices: str, help: str) -> Callable[[_Command], _Command]:
    """Adds `output`, whose default is the first name."""
    choice = click.Choice(choices, case_sensitive=False)
    return click.option("-o", "--output", type=choice, default=choices[0], help=help)


output = formats("text", "json", help="Default: text.")


def pod(purpose: str) -> Callable[[_Command], _Command]:
    return click.option(
        "--pod",
        metavar="NAME",
        shell_complete=names_of("pods"),
        help=f"{purpose} deploy/NAME is one of a Deployment's pods.",
    )


def proxy(command: _Command) -> _Command:
    """Adds `pod`, `url` and the `cluster` flags: the arguments of `sidecar_client.chosen`."""
    url = click.option(
        "--url",
        metavar="URL",
        help="A local proxy. Default: $AGENT_MCP_URL, or http://127.0.0.1:7411/mcp.",
    )
    return pod("The pod whose sidecar to ask.")(url(cluster(command)))


def files(help: str) -> Callable[[_Command], _Command]:
    """Adds `files`, for a command that uses the cluster when it is given none."""
    return click.option(
        "-f", "--filename", "files", multiple=True, metavar="FILE", help=f"{help} May be repeated."
    )


def https_server(command: _Command) -> _Command:
    """Adds `tls_cert`, `tls_key`, `metrics_port` and `drain_seconds`."""
    file = click.Path(exists=True, dir_okay=False, path_type=Path)
    for option in (
        click.option(
            "--drain-seconds",
            type=click.IntRange(0, 600),
            default=0,
            show_default=True,
            help="How long to keep serving after a signal to stop.",
        ),
        click.option(
            "--metrics-port",
            type=click.IntRange(1, 65535),
            help="Serve /metrics here, over plain HTTP.",
        ),
        click.option("--tls-key", type=file, required=True, help="Its PEM key."),
        click.option(
            "--tls-cert", type=file, required=True, help="PEM certificate; reloaded on change."
        ),
    ):
        command = option(command)
    return command


def log_level(default: str, help: str | None = None) -> Callable[[_Command], _Command]:
    levels = click.Choice(list(log.LEVELS), case_sensitive=False)
    return click.option("--log-level", type=levels, default=default, show_default=True, help=help)
