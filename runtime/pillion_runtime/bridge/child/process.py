"""One process of the server, as lines in and lines out. No pipe ever blocks the bridge."""

import asyncio
import os
import signal
from collections.abc import Callable
from typing import IO, Protocol

from pillion_core.background import spawn
from pillion_core.mcp import wire
from pillion_runtime.bridge.child.family import PIPE_BYTES, Family
from pillion_runtime.bridge.child.lines import Lines, TooLong
from pillion_runtime.bridge.child.output import MAX_LINE_BYTES, Output
from pillion_runtime.bridge.settings import Program

# A pipe holds 1 MiB at most, so more than this comes from a descendant that still writes.
_LAST_READS = 8


class Owner(Protocol):
    """Takes a process's standard output."""

    def on_line(self, line: bytes | TooLong) -> None: ...

    def on_exit(self, how: str) -> None:
        """Called once, after the last line. `how` continues "the server ..."."""


class Process:
    """Owns a process's three pipes. Creating one starts it, or raises OSError."""

    def __init__(
        self, family: Family, program: Program, redact: Callable[[str], str], owner: Owner
    ) -> None:
        self._family = family
        self._owner = owner
        self._loop = asyncio.get_running_loop()
        self._popen = popen = family.start(program, self._on_exit)
        self.pid = popen.pid
        self.output = Output(popen.pid, redact)
        self._unsent = bytearray()
        self._stopping = asyncio.Event()
        # Ends when the process and its whole group have.
        self.gone = spawn(self._end_when_stopped())
        assert popen.stdin and popen.stdout and popen.stderr
        self._stdin = popen.stdin
        os.set_blocking(self._stdin.fileno(), False)
        self._pipes = (
            _Pipe(popen.stderr, MAX_LINE_BYTES, lambda lines: self.output.add("stderr", lines)),
            # A server that has closed its output can answer nothing more.
            _Pipe(popen.stdout, wire.MAX_MESSAGE_BYTES, self._deliver, on_end=self.stop),
        )

    @property
    def has_exited(self) -> bool:
        return self._popen.returncode is not None

    @property
    def unsent_bytes(self) -> int:
        return len(self._unsent)

    def write(self, line: bytes) -> None:
        if self._stdin.closed:
            return
        if self._unsent:
            self._unsent += line
        elif (sent := self._write(line)) < len(line):
            self._unsent += memoryview(line)[sent:]
            self._loop.add_writer(self._stdin.fileno(), self._write_unsent)

    def stop(self) -> None:
        """Begins to end the process and its group."""
        if not self._stopping.is_set():
            if self._unsent:
                self._loop.remove_writer(self._stdin.fileno())
            self._unsent.clear()
            self._stdin.close()
            self._stopping.set()

    async def _end_when_stopped(self) -> None:
        await self._stopping.wait()
        await self._family.end(self._popen)

    def _write(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self._stdin.fileno(), data)
        except BlockingIOError:
            return 0
        except BrokenPipeError:
            self._loop.call_soon(self.stop)
            return len(data)

    def _write_unsent(self) -> None:
        del self._unsent[: self._write(self._unsent)]
        if not self._unsent:
            self._loop.remove_writer(self._stdin.fileno())

    def _deliver(self, lines: list[bytes | TooLong]) -> None:
        for line in lines:
            self._owner.on_line(line)

    def _on_exit(self) -> None:
        for pipe in self._pipes:
            pipe.finish()
        self.output.report_skipped()
        self.stop()
        code = self._popen.returncode
        if code >= 0:
            self._owner.on_exit(f"exited with status {code}")
        else:
            self._owner.on_exit(f"was ended by signal {-code} ({signal.strsignal(-code)})")


class _Pipe:
    """Reads one output of a process from its start, since an unread pipe would block it."""

    def __init__(
        self,
        file: IO[bytes],
        limit: int,
        take: Callable[[list[bytes | TooLong]], None],
        on_end: Callable[[], object] = lambda: None,
    ) -> None:
        self._file = file
        self._lines = Lines(limit)
        self._take = take
        self._on_end = on_end
        os.set_blocking(file.fileno(), False)
        asyncio.get_running_loop().add_reader(file.fileno(), self._read)

    def finish(self) -> None:
        """Reads what the process left in the pipe, which its descendants may be keeping open."""
        for _ in range(_LAST_READS):
            if self._file.closed or not self._read():
                break
        self._close()

    def _read(self) -> bool:
        try:
            chunk = os.read(self._file.fileno(), PIPE_BYTES)
        except BlockingIOError:
            return False
        if chunk:
            self._take(self._lines.feed(chunk))
        else:
            self._close()
        return bool(chunk)

    def _close(self) -> None:
        if not self._file.closed:
            asyncio.get_running_loop().remove_reader(self._file.fileno())
            self._file.close()
            self._take(self._lines.flush())
            self._on_end()
