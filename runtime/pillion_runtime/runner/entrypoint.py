"""Learns an image's entrypoint, which the Kubernetes API does not tell.

The pod has a second container of the image, which the kubelet starts with that entrypoint. Its
LD_PRELOAD names a pipe that nobody writes to, so the dynamic loader waits there, before the program
can run or change its command line. A static program has no loader, so it runs, and waits on its
input. The pod's containers share their processes, so the command line can be read from /proc.
"""

import contextlib
import os
import time
from pathlib import Path

from pillion_core.errors import PillionError
from pillion_core.runner import HOLDING_PIPE

PATIENCE_SECONDS = 20.0
_MARK = f"LD_PRELOAD={HOLDING_PIPE}".encode()


def find() -> tuple[str, ...]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (words := _held()):
        if time.monotonic() > deadline:
            raise PillionError(
                "The image's entrypoint did not stay running, so its command line is unknown; "
                "see the log of the container entrypoint, or name the program in command"
            )
        time.sleep(0.05)
    return words


def _held() -> tuple[str, ...]:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            # The parent of a container's first process is outside the pod, and shows as 0.
            is_first = b"\nPPid:\t0\n" in (process / "status").read_bytes()
            if is_first and _MARK in (process / "environ").read_bytes().split(b"\0"):
                return tuple(map(os.fsdecode, (process / "cmdline").read_bytes().split(b"\0")[:-1]))
    return ()
