"""The real proxy as a child process on free ports, for `pillion run` and `pillion demo`."""

import contextlib
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pillion_cli.local import children
from pillion_core import config
from pillion_core.errors import PillionError
from pillion_runtime.await_proxy import is_healthy

START_SECONDS = 60
STOP_SECONDS = 3


@dataclass(frozen=True)
class LocalProxy:
    """A running proxy's ports and process."""

    port: int
    admin_port: int
    process: children.Child


@contextlib.contextmanager
def start(
    rendered: config.Config, flags: Sequence[str], approvals: socket.socket | None = None
) -> Iterator[LocalProxy]:
    """Starts the proxy and yields once it is healthy. Its log goes to stderr.

    It asks about gated calls on `approvals`, which this process then closes.
    """
    port, admin_port = children.free_ports(2)
    # The config holds credentials. A file with no name cannot be found by others or left behind.
    with tempfile.TemporaryFile() as file:
        file.write(config.dumps(rendered))
        file.seek(0)
        settings = [f"--config=/dev/fd/{file.fileno()}", f"--port={port}", *flags]
        arguments = ["proxy", *settings, f"--admin-port={admin_port}"]
        descriptors = [file.fileno()]
        if approvals:
            arguments.append(f"--approval-socket={approvals.fileno()}")
            descriptors.append(approvals.fileno())
        process = children.start(arguments, descriptors=descriptors)
    if approvals:
        approvals.close()
    try:
        _wait_until_healthy(process, admin_port)
        yield LocalProxy(port, admin_port, process)
    finally:
        children.stop([process], STOP_SECONDS)


def _wait_until_healthy(process: children.Child, admin_port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not is_healthy("127.0.0.1", admin_port):
        if (status := process.poll()) is not None:
            raise PillionError(f"the proxy exited with status {status} before it was ready")
        if time.monotonic() > deadline:
            raise PillionError(f"the proxy was not ready within {START_SECONDS} s")
        time.sleep(0.02)
