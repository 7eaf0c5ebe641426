"""Child processes, their ports and the programs that they need."""

import contextlib
import functools
import itertools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
PILLION = (sys.executable, "-m", "pillion_cli")

# It holds the first port of this process's block, which keeps other test processes out.
_claim = socket.socket()


@functools.cache
def _own_ports():
    """A block of this process's own, below the kernel's range for outgoing connections."""
    for first in range(11000, 31000, 500):
        with contextlib.suppress(OSError):
            _claim.bind(("127.0.0.1", first))
            return itertools.cycle(range(first + 1, first + 500))
    raise AssertionError("too many test processes")


def free_port():
    for port in _own_ports():
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise AssertionError


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def missing(what):
    """Skips the test on a user's machine, and fails it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}: see CONTRIBUTING.md")


def require_tool(name):
    """The path of a program, from `.tools` or PATH."""
    path = os.pathsep.join([str(ROOT / ".tools/conda/bin"), os.environ["PATH"]])
    return shutil.which(name, path=path) or missing(name)


def pillion(*arguments, env=None, **options):
    """Runs a `pillion` command to its end."""
    return subprocess.run(
        [*PILLION, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        **options,
    )


class Process:
    """A background process. With `port`, entering waits until it listens there."""

    def __init__(self, *command, port=None, env=None, **options):
        self.port = port
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.popen = subprocess.Popen(
            [*map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(env or {})},
            **options,
        )

    @property
    def output(self):
        return self.output_from(0).decode(errors="replace")

    def output_from(self, offset):
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size - offset, offset)

    def stop(self):
        self.popen.kill()
        self.popen.wait()

    def _is_up(self):
        assert self.popen.poll() is None, f"{self.popen.args} exited"
        return is_listening(self.port)

    def __enter__(self):
        try:
            if self.port:
                wait_until(self._is_up, f"port {self.port}", timeout=300)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        # pytest shows this only when the test failed.
        print(f"--- {' '.join(self.popen.args)[:200]}\n{self.output[-6000:]}")
        self._log.close()
