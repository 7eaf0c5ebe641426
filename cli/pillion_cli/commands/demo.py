"""`pillion demo`."""

import click


@click.command()
def command() -> None:
    """See Pillion work on this machine, with no cluster and no keys."""
    click.echo("Pillion's own webhook, renderer and proxy, on this machine.")
    from pillion_cli.local import demo

    demo.tell()
