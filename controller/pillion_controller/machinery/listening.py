"""The socket and the HTTP server of a control plane process."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import Any

import uvicorn
from fastapi import FastAPI

from pillion_core.errors import PillionError
from pillion_kube.client.kubeconfig import in_cluster


def listen(port: int, flag: str = "--port") -> socket.socket:
    """On every address of a pod, and on loopback anywhere else."""
    try:
        if in_cluster():
            both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both else socket.AF_INET
            listener = socket.create_server(("", port), family=family, dualstack_ipv6=both)
        else:
            listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise PillionError(f"cannot listen on port {port}: {cause}; use {flag}") from None
    # Connections inherit this. Without it, each body waits 40 ms for its headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """uvicorn's server, without its handling of signals. `options` are uvicorn's."""

    def __init__(self, application: FastAPI, **options: Any) -> None:
        super().__init__(
            uvicorn.Config(
                application,
                log_config=None,
                access_log=False,
                lifespan="off",
                timeout_graceful_shutdown=5,
                **options,
            )
        )

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn would raise the signal again, and end the process before it has cleaned up.
        yield
