"""The process in which expressions run when their cost is not known. `sandbox.py` starts it.

It reads one job a line and writes one answer a line. The kernel ends it when a job has used its
time. It has no environment variables, and cannot open a file or a socket while a job runs.
"""

import contextlib
import importlib
import os
import resource
import signal
import sys
from collections.abc import Iterator

import msgspec

from pillion_core.expressions import outline
from pillion_core.expressions.errors import ExpressionError
from pillion_core.expressions.sandbox import IDLE_SECONDS, MAX_BYTES, Answer, Job


def main() -> None:
    os.environ.clear()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # macOS does not let this limit be lowered.
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    signal.alarm(IDLE_SECONDS)
    while line := sys.stdin.buffer.readline():
        signal.alarm(0)
        sys.stdout.buffer.write(msgspec.json.encode(_answer(line)) + b"\n")
        sys.stdout.buffer.flush()
        signal.alarm(IDLE_SECONDS)


def _answer(line: bytes) -> Answer:
    job = msgspec.json.decode(line, type=Job)
    language = importlib.import_module(f"{__package__}.{job.language}")
    if job.language == "cel" and outline.of(job.arguments[0]).needs_strings:
        importlib.import_module("cel_expr_python.ext.ext_strings")
    try:
        with _confined(job.seconds):
            return Answer(getattr(language, job.function)(*job.arguments))
    except ExpressionError as error:
        return Answer(error=str(error)[:500])


@contextlib.contextmanager
def _confined(seconds: float) -> Iterator[None]:
    files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, files[1]))
    # Processor time, so that a busy node does not make a job fail.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_NOFILE, files)


if __name__ == "__main__":
    main()
