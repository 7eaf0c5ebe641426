"""`pillion console`."""

import click

from pillion_cli.commands import options


@click.command()
@options.files("Start and show these manifests or this mcp.json, with no cluster.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. Default: any free one.",
)
@click.option("--no-open", is_flag=True, help="Only print the address; open no browser.")
@options.cluster
@options.all_namespaces
def command(
    files: tuple[str, ...], port: int, no_open: bool, all_namespaces: bool, **target: str | None
) -> None:
    """See servers, pods and calls in a browser, and decide what waits for you.

    It acts with your own rights, and listens only on this machine.
    """
    from pillion_cli.console import foreground

    if files:
        if all_namespaces or target["context"] or target["kubeconfig"]:
            raise click.UsageError(
                "-f uses no cluster, so it takes no -A, --context or --kubeconfig"
            )
        from pillion_cli.console.local.source import open_files

        with open_files(files, target["namespace"]) as local:
            foreground.show(local, port, open_browser=not no_open)
        return
    from pillion_cli.console.cluster.source import open_cluster

    cluster = options.connect(target)
    with open_cluster(cluster, None if all_namespaces else cluster.namespace) as source:
        foreground.show(source, port, open_browser=not no_open)
