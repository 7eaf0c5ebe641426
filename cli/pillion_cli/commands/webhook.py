"""`pillion webhook`."""

from pathlib import Path
from typing import Any

import click

from pillion_cli.commands import options
from pillion_cli.files import injection_settings
from pillion_core import log


@click.command("webhook")
@click.option(
    "--port", type=click.IntRange(1, 65535), default=8443, show_default=True, help="The HTTPS port."
)
@options.https_server
@injection_settings.options
@click.option("--host", help="The address to listen on.  [default: all]")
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
