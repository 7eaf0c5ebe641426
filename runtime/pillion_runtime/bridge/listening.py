"""Opens the bridge's port or socket. Without a key, no other machine may be able to reach it."""

import contextlib
import ipaddress
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from pillion_core.errors import PillionError
from pillion_runtime.bridge.settings import KEY_VARIABLE, Address

# Stands for every address, of both IP versions.
EVERYWHERE = ""
_BACKLOG = 2048


def host_for(asked: str | None, has_key: bool) -> str:
    if asked is None:
        return EVERYWHERE if has_key else "127.0.0.1"
    host = asked.strip().strip("[]").lower()
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise PillionError("--host must be an IP address, such as 127.0.0.1") from None
    if not has_key and not address.is_loopback:
        raise PillionError(f"set {KEY_VARIABLE} to listen on {address}, which is not loopback")
    return str(address)


@contextlib.contextmanager
def opened(address: Address, has_key: bool) -> Iterator[socket.socket]:
    path = address.path
    try:
        if path:
            listener = _on_path(path, address.mode)
        else:
            listener = _on_port(host_for(address.host, has_key), address.port or 0)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise PillionError(f"cannot listen on {path or f'port {address.port}'}: {reason}") from None
    try:
        yield listener
    finally:
        if path:
            _remove_if_stale(path)


def _on_port(host: str, port: int) -> socket.socket:
    is_dual = host == EVERYWHERE and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in host else socket.AF_INET
    return socket.create_server(
        (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=is_dual
    )


def _on_path(path: Path, mode: int) -> socket.socket:
    _remove_if_stale(path)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    # Nobody can connect before `listen`, so the permissions are in force from the start.
    path.chmod(mode)
    listener.listen(_BACKLOG)
    return listener


def _remove_if_stale(path: Path) -> None:
    """A bridge that was killed leaves its socket behind. One that is in use is left alone."""
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()
