"""The startup probe of a server in an agent's pod: `await_server SOCKET [PROXY_PORT NAME]`.

It waits, where a plain probe would fail and be run again, so that the pod goes on at once. A proxy
that started first has found the server down, so it also waits until that one has tried again.
"""

import http.client
import json
import socket
import sys
import time

# Less than the probe's timeoutSeconds.
PATIENCE_SECONDS = 25


def is_healthy(path: str) -> bool:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(2)
            connection.connect(path)
            connection.sendall(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n")
            return connection.makefile("rb").readline(256).split()[1:2] == [b"200"]
    except OSError:
        return False


def is_noticed(port: str, name: str) -> bool:
    """Whether the proxy no longer has the server as down. One that it withholds is not awaited."""
    connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=2)
    try:
        connection.request("GET", "/status")
        servers = json.load(connection.getresponse())["servers"]
    except OSError:
        return False
    finally:
        connection.close()
    return not any(it["name"] == name and it["state"] == "unreachable" for it in servers)


if __name__ == "__main__":
    path, *proxy = sys.argv[1:]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_healthy(path) or (proxy and not is_noticed(*proxy)):
        if time.monotonic() > deadline:
            sys.exit("the server is still being installed or starting; see its log")
        time.sleep(0.1)
