"""Starts processes, collects them when they exit, and lets none outlive the bridge.

`npx` and `uvx` run a server as their own child, so each command gets a process group, and signals
go to the group. On Linux the bridge also adopts the descendants that left their group and lost
their parent. Collecting every child here, and not by id, also makes the bridge a proper process 1.
"""

import asyncio
import contextlib
import ctypes
import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from pillion_runtime.bridge.child import keeper
from pillion_runtime.bridge.child.keeper import GRACE_SECONDS, POLL_SECONDS, signal_group
from pillion_runtime.bridge.settings import Program

# How long a server has to exit by itself once its input is closed.
EXIT_SECONDS = 1.0
# Four times the usual size, so that a large message wakes each side fewer times.
PIPE_BYTES = 256 << 10
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36

Popen = subprocess.Popen[bytes]


class Family:
    """Owns the bridge's descendants. Only one may exist, as it collects every child."""

    def __init__(self) -> None:
        self._running: dict[int, tuple[Popen, Callable[[], None]]] = {}
        self._keeper: Popen | None = None

    async def __aenter__(self) -> Self:
        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGCHLD, lambda *_: loop.call_soon_threadsafe(self._collect))
        if sys.platform == "linux":
            prctl = ctypes.CDLL(None).prctl
            prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
            # A server runs as the same user, so it could read the key from /proc otherwise.
            prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
        # When a container's process 1 ends, the kernel ends all the others.
        if os.getpid() != 1:
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", keeper.__file__],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                start_new_session=True,
            )
        return self

    async def __aexit__(self, *_: object) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if self._keeper:
            self._keeper.communicate()
        # Killing one generation hands the next one to the bridge.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                while adopted := list(_children()):
                    for pid in adopted:
                        with contextlib.suppress(PermissionError, ProcessLookupError):
                            os.kill(pid, signal.SIGKILL)
                    await asyncio.sleep(POLL_SECONDS)
                    self._collect()

    def start(self, program: Program, on_exit: Callable[[], None]) -> Popen:
        """`on_exit` is called once the process has a `returncode`."""
        process = subprocess.Popen(
            program.command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=program.base | program.own,
            cwd=program.cwd,
            start_new_session=True,
        )
        if sys.platform == "linux":
            for pipe in filter(None, (process.stdin, process.stdout)):
                # A user's pipes have a quota, past which they keep their size.
                with contextlib.suppress(OSError):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        self._running[process.pid] = process, on_exit
        self._tell_keeper(process.pid)
        return process

    async def end(self, process: Popen) -> None:
        """Ends the group of a process whose input is closed, as gently as it allows."""
        group = process.pid
        await _until(lambda: process.returncode is not None, EXIT_SECONDS)
        for number in (signal.SIGTERM, signal.SIGKILL):
            signal_group(group, number)
            if await _until(lambda: not signal_group(group, 0), GRACE_SECONDS):
                break
        self._tell_keeper(-group)

    def _tell_keeper(self, number: int) -> None:
        if self._keeper and self._keeper.stdin:
            with contextlib.suppress(BrokenPipeError):
                self._keeper.stdin.write(b"%d\n" % number)

    def _collect(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._running:
                    process, on_exit = self._running.pop(ended[0])
                    process.returncode = os.waitstatus_to_exitcode(ended[1])
                    on_exit()


async def _until(condition: Callable[[], bool], seconds: float) -> bool:
    for _ in range(round(seconds / POLL_SECONDS)):
        if condition():
            return True
        await asyncio.sleep(POLL_SECONDS)
    return condition()


def _children() -> Iterator[int]:
    """The bridge's children, on systems that have /proc."""
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            # The parent's id is the second field after the program's name, which may hold anything.
            if int(file.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(file.parent.name)
