"""`pillion render`."""

import click
import msgspec

from pillion_cli.commands import options
from pillion_cli.files import manifests
from pillion_core import config


@click.command()
@manifests.files_option
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    help="The namespace to render, and that of objects that name none. Default: the files' own.",
)
@options.formats("json", help="It is always JSON.")
def command(files: tuple[str, ...], namespace: str | None, output: str) -> None:
    """Print the config.json that the controller would render.

    It reads the MCPServers, Tools, Agents, Models, Secrets, ConfigMaps, Services and Namespaces in
    the files, and connects to nothing. The output holds the servers' and Models' credentials.
    """
    from pillion_controller.render.offline import render_manifests

    rendered = render_manifests(manifests.load(files), namespace)
    for warning in rendered.warnings:
        click.echo(f"Warning: {warning}", err=True)
    click.echo(msgspec.json.format(config.dumps(rendered.config)))
