"""`pillion webhook`."""

from pathlib import Path
from typing import Any

import click

from pillion_cli.commands import options
from pillion_cli.files import injection_settings
from pillion_core import log

_PORT = click.IntRange(1, 65535)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("webhook")
@click.option("--port", type=_PORT, default=8443, show_default=True, help="The HTTPS port.")
@click.option("--tls-cert", type=_FILE, required=True, help="PEM certificate; reloaded on change.")
@click.option("--tls-key", type=_FILE, required=True, help="Its PEM key.")
@injection_settings.options
@click.option("--host", help="The address to listen on.  [default: all]")
@click.option("--metrics-port", type=_PORT, help="Also serve /metrics here, over plain HTTP.")
@click.option(
    "--drain-seconds",
    type=click.IntRange(0, 600),
    default=0,
    show_default=True,
    help="How long to keep serving after SIGTERM.",
)
@options.log_level("info")
def command(
    tls_cert: Path,
    tls_key: Path,
    settings_file: str | None,
    image: str | None,
    log_level: str,
    **listening: Any,
) -> None:
    """Serve the admission webhook that adds the sidecar."""
    from pillion_webhook.serving import certificate, server

    log.configure(log_level)
    settings = injection_settings.load(settings_file, image)
    server.serve(settings, certificate.load(tls_cert, tls_key), **listening)
