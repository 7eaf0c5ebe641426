"""`pillion demo`."""

import click


@click.command()
@click.option("--console", is_flag=True, help="Stay open, and show it in the browser.")
@click.option("--port", type=click.IntRange(0, 65535), help="The console's. Default: a free one.")
@click.option("--no-open", is_flag=True, help="Print the console's URL, and open no browser.")
def command(console: bool, port: int | None, no_open: bool) -> None:
    """See Pillion work on this machine, with no cluster and no keys."""
    if console:
        _show(port or 0, not no_open)
        return
    if port is not None or no_open:
        raise click.UsageError("--port and --no-open need --console")
    click.echo("Pillion's own webhook, renderer and proxy, on this machine.")
    from pillion_cli.local import demo

    demo.tell()


def _show(port: int, open_browser: bool) -> None:
    click.echo(
        "Starting sample servers, Pillion's proxy, and scripts that call tools as agents do."
    )
    from pillion_cli.console import foreground
    from pillion_cli.console.demo import stage
    from pillion_cli.console.local import source

    with stage.opened() as shown:
        source.print_endpoints(shown)
        foreground.show(shown, port, open_browser)
