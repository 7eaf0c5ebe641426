"""The runner's command line, and how its failures reach the pod's status."""

import os
import signal
import sys
from pathlib import Path

import click

from pillion_core import log, runner
from pillion_core.errors import PillionError
from pillion_runtime.bridge import serve
from pillion_runtime.bridge.settings import KEY_VARIABLE, Address, Settings
from pillion_runtime.runner import launch_file, program
from pillion_runtime.runner.packages import InstallFailed

MAX_SESSIONS = 32
IDLE_SECONDS = 1800.0
START_SECONDS = 300.0
# The sidecar may run as another user. Only it and this container mount the socket's folder.
_SOCKET_MODE = 0o666


@click.command("runner")
@click.option("--settings", type=Path, required=True, help="The server's launch settings.")
@click.option("--revision", help="Wait until the settings are these. Without it, follow them.")
@click.option("--port", type=int, help=f"Listen on this port, and demand {KEY_VARIABLE}.")
@click.option("--socket", type=Path, help="Listen on this Unix socket instead.")
@click.option("--report", type=Path, default="/dev/termination-log", help="Where a failure goes.")
def command(
    settings: Path, revision: str | None, port: int | None, socket: Path | None, report: Path
) -> None:
    """Install and serve the stdio server that the controller has described."""
    log.configure()
    # Process 1 ignores a signal that it has no handler for, and the bridge sets its own only later.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    key = os.environ.get(KEY_VARIABLE)
    follower = None
    try:
        content = launch_file.read(settings, key, revision)
        if revision is None:
            follower = launch_file.Follower(settings, content)
        launch = launch_file.parse(content)
        serve.run(
            Settings(
                program.prepare(launch, os.environ),
                Address(port, None, socket, _SOCKET_MODE),
                key,
                launch.shared,
                MAX_SESSIONS,
                IDLE_SECONDS,
                START_SECONDS,
            )
        )
    except PillionError as error:
        log.error("the server cannot start", error=str(error))
        report.write_text(str(error), encoding="utf-8")
        sys.exit(runner.INSTALL_FAILED if isinstance(error, InstallFailed) else 1)
    finally:
        if follower and follower.has_changed:
            # An exit would count as a failure towards a Job's backoffLimit.
            os.execv(sys.executable, sys.orig_argv)
