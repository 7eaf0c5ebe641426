"""The sidecar's startup probe: waits until the proxy beside it is healthy.

It waits, where a plain probe would fail and be run again, so that the pod goes on at once and
gets no warning Event. It shares the CPU with the starting proxy, so it imports next to nothing.
"""

import os
import socket
import sys
import time

# Less than the probe's timeoutSeconds.
PATIENCE_SECONDS = 25


def is_healthy(host: str, port: int) -> bool:
    try:
        with socket.create_connection((host, port), timeout=2) as connection:
            connection.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
            return connection.makefile("rb").readline(256).split()[1:2] == [b"200"]
    except OSError:
        return False


def wait(host: str, port: int, patience: float = PATIENCE_SECONDS) -> bool:
    started = time.monotonic()
    while not is_healthy(host, port):
        waited = time.monotonic() - started
        if waited > patience:
            return False
        time.sleep(0.02 if waited < 3 else 0.25)
    return True


if __name__ == "__main__" and not wait(os.environ["PILLION_POD_IP"], int(sys.argv[1])):
    sys.exit("the proxy is not up, or a server in pillion.dev/wait-for is not; see its log")
