"""The sidecar's postStart hook or startup probe: waits until the proxy beside it is healthy.

It shares the CPU with the starting proxy, so it imports next to nothing.
"""

import os
import socket
import sys
import time

# For a proxy that answers, but still waits for a server. It is less than the probe's timeout.
PATIENCE_SECONDS = 25
# For a proxy that does not answer yet. A failed hook restarts the container, which would only add
# to the load of a node that is starting many pods.
START_SECONDS = 250


def is_healthy(host: str, port: int) -> bool | None:
    """None if nothing answers."""
    try:
        with socket.create_connection((host, port), timeout=2) as connection:
            connection.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
            return connection.makefile("rb").readline(256).split()[1:2] == [b"200"]
    except OSError:
        return None


def wait(host: str, port: int, patience: float = PATIENCE_SECONDS) -> bool:
    started = time.monotonic()
    while not (answer := is_healthy(host, port)):
        waited = time.monotonic() - started
        if waited > (START_SECONDS if answer is None else patience):
            return False
        time.sleep(0.01 if waited < 3 else 0.25)
    return True


if __name__ == "__main__" and not wait(os.environ["PILLION_POD_IP"], int(sys.argv[1])):
    sys.exit("the proxy is not up, or a server in pillion.dev/wait-for is not; see its log")
