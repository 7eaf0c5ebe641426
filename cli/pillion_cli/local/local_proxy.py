"""The real proxy as a child process on free ports, for commands that need no cluster."""

import contextlib
import os
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from pillion_cli.local import children
from pillion_core import config, conventions, server_list
from pillion_core.errors import PillionError
from pillion_runtime.await_proxy import is_healthy
from pillion_webhook.inject.environment import variables

START_SECONDS = 60
STOP_SECONDS = 3


@dataclass(frozen=True)
class LocalProxy:
    """A running proxy's ports, process and config file."""

    port: int
    admin_port: int
    process: children.Child
    file: IO[bytes]

    def reconfigure(self, rendered: config.Config) -> None:
        """The proxy follows within a moment, as it follows a mounted Secret."""
        descriptor = self.file.fileno()
        # A file with no name cannot be swapped, so spaces cover the rest of a longer config.
        os.pwrite(descriptor, config.dumps(rendered).ljust(os.fstat(descriptor).st_size), 0)
        os.lseek(descriptor, 0, os.SEEK_SET)
        # A proxy that read the file half written reads it again when its time changes.
        os.utime(descriptor, ns=(time.time_ns(),) * 2)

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
    """Starts the proxy and yields once it is healthy. Its log goes to stderr."""
    with launch(rendered, flags, approvals) as proxy:
        wait_until_healthy(proxy)
        yield proxy


@contextlib.contextmanager
def launch(
    rendered: config.Config,
    flags: Sequence[str],
    approvals: socket.socket | None = None,
    stderr: int | None = None,
) -> Iterator[LocalProxy]:
    """Yields at once, so that several proxies can start side by side.

    The proxy asks about gated calls on `approvals`, which this process then closes.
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
        process = children.start(arguments, descriptors=descriptors, stderr=stderr)
        try:
            if approvals:
                approvals.close()
            yield LocalProxy(port, admin_port, process, file)
        finally:
            children.stop([process], STOP_SECONDS)


def wait_until_healthy(proxy: LocalProxy) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not is_healthy("127.0.0.1", proxy.admin_port):
        if (status := proxy.process.poll()) is not None:
            raise PillionError(f"the proxy exited with status {status} before it was ready")
        if time.monotonic() > deadline:
            raise PillionError(f"the proxy was not ready within {START_SECONDS} s")
        time.sleep(0.02)
