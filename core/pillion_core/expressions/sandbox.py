"""Runs expressions in a worker process that has a limit on time and memory.

Neither library can be interrupted, so ending a process is the only way to stop one. The worker is
started for the first job, and leaves when it has had none for a while.
"""

import contextlib
import signal
import subprocess
import sys
import threading
from typing import Any, Literal

import msgspec

from pillion_core.expressions.errors import ExpressionError, NotStarted, OverLimit

MAX_BYTES = 160 << 20
IDLE_SECONDS = 60

Language = Literal["cel", "jq_filter"]


class Job(msgspec.Struct):
    """A call of one function of a language's module."""

    language: Language
    function: str
    arguments: tuple[Any, ...]
    seconds: float


class Answer(msgspec.Struct):
    """What a job's function returned, or why it did not."""

    value: Any = None
    error: str | None = None


class Sandbox:
    """Owns one worker, which runs one job at a time."""

    def __init__(self) -> None:
        self._worker: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()

    def run(self, job: Job) -> Any:
        """Blocks until the job has ended. Raises only `ExpressionError`."""
        line = msgspec.json.encode(job) + b"\n"
        with self._turn:
            while not (reply := self._exchange(line)).endswith(b"\n"):
                status = self._bury()
                if status == -signal.SIGPROF:
                    raise OverLimit(f"it ran for more than its limit of {job.seconds:g} s")
                # A worker that left for want of work has not seen the job.
                if status != -signal.SIGALRM:
                    raise OverLimit(
                        f"it needed more than its limit of {MAX_BYTES >> 20} MiB, or crashed"
                    )
        answer = msgspec.json.decode(reply, type=Answer)
        if answer.error is not None:
            raise ExpressionError(answer.error)
        return answer.value

    def close(self) -> None:
        """Ends the worker, which also leaves by itself when this process does."""
        with self._turn:
            if self._worker:
                self._bury()

    def _exchange(self, line: bytes) -> bytes:
        worker = self._worker = self._worker or _start()
        assert worker.stdin
        assert worker.stdout
        with contextlib.suppress(BrokenPipeError):
            worker.stdin.write(line)
            worker.stdin.flush()
        return worker.stdout.readline()

    def _bury(self) -> int:
        worker, self._worker = self._worker, None
        assert worker
        worker.communicate()
        return worker.returncode


def _start() -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # jq's `debug` and `stderr` would write a result's content to the log.
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise NotStarted(f"no process could be started for it: {error.strerror}") from None


# One for the whole process, so that its memory limit is the most that expressions can take.
run = Sandbox().run
