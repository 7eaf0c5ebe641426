"""Starts and stops the `pillion` processes that serve a command on this machine."""

import contextlib
import json
import socket
import subprocess
import sys
import time
from collections.abc import Collection, Mapping, Sequence

Child = subprocess.Popen[bytes]


def start(
    arguments: Sequence[str],
    *,
    words: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    descriptors: Collection[int] = (),
    stderr: int | None = None,
) -> Child:
    """`words` follow the arguments. They and the variables go through a pipe, unseen by `ps`."""
    child = subprocess.Popen(
        # -P keeps modules in the user's folder from shadowing Pillion's.
        [sys.executable, "-P", "-m", "pillion_cli.child", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        pass_fds=descriptors,
        # Ctrl-C is for the user's program, which may still want its tools while it winds down.
        start_new_session=True,
    )
    assert child.stdin
    child.stdin.write(json.dumps([words, variables or {}]).encode() + b"\n")
    child.stdin.flush()
    return child


def stop(children: Collection[Child], seconds: float) -> None:
    """Asks them all to end, and kills those that have not after that long."""
    for child in children:
        child.terminate()
    deadline = time.monotonic() + seconds
    for child in children:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(max(deadline - time.monotonic(), 0))
        child.kill()
        child.wait()
        assert child.stdin
        child.stdin.close()


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]
