"""The real proxy as a child process on free ports, for `pillion run` and `pillion demo`."""

import contextlib
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pillion_cli.local import children
from pillion_core import config, conventions, server_list
from pillion_core.errors import PillionError
from pillion_runtime.await_proxy import is_healthy
from pillion_webhook.inject.environment import variables

START_SECONDS = 60
STOP_SECONDS = 3


@dataclass(frozen=True)
class LocalProxy:
    """A running proxy's ports and process."""

    port: int
    admin_port: int
    process: children.Child

    def environment(self, own: Mapping[str, str], names: list[str] | None) -> dict[str, str]:
        """A program's variables, with those that the webhook would add for these servers."""
        servers = server_list.through_proxy(self.port, names)
        added = {
            conventions.URL_VARIABLE: server_list.aggregate_url(self.port),
            conventions.SERVERS_VARIABLE: server_list.dumps(servers),
        }
        if any(own[name] for name in own if name.lower() in variables.PROXY_VARIABLES):
            for name, other in variables.NO_PROXY_VARIABLES:
                added[name] = variables.with_loopback(own.get(name, own.get(other, "")))
        return {**own, **added}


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
