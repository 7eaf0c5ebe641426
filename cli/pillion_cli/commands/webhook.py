"""`pillion webhook`."""

from pathlib import Path

import click

from pillion_cli import injection_settings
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
@click.option(
    "--log-level",
    type=click.Choice(list(log.LEVELS), case_sensitive=False),
    default="info",
    show_default=True,
)
def command(
    port: int,
    tls_cert: Path,
    tls_key: Path,
    settings_file: str | None,
    image: str | None,
    host: str | None,
    metrics_port: int | None,
    drain_seconds: int,
    log_level: str,
) -> None:
    """Serve the admission webhook that adds the sidecar."""
    from pillion_webhook.serving import server
    from pillion_webhook.serving.certificate import ServingCertificate

    log.configure(log_level)
    server.serve(
        injection_settings.load(settings_file, image),
        ServingCertificate(tls_cert, tls_key),
        host=host,
        port=port,
        metrics_port=metrics_port,
        drain_seconds=drain_seconds,
    )
