"""The mounted file that says how to start the server, which the kubelet updates in its own time."""

import contextlib
import os
import signal
import threading
import time
from pathlib import Path

import msgspec

from pillion_core import log, runner
from pillion_core.errors import PillionError

# Longer than the kubelet takes to bring a mounted Secret up to date.
PATIENCE_SECONDS = 120.0
_POLL_SECONDS = 1.0


def read(path: Path, key: str | None, revision: str | None) -> bytes:
    """With a revision it waits for that one, since a new pod may be given a cached Secret."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            content = path.read_bytes()
        except OSError as error:
            raise PillionError(f"Cannot read {path}: {error.strerror}") from None
        if revision in (None, runner.revision(key or "", content)):
            return content
        if time.monotonic() > deadline:
            raise PillionError("The server's settings have changed since this pod was made")
        log.info("waiting for the kubelet to bring the server's settings up to date")
        time.sleep(_POLL_SECONDS)


def parse(content: bytes) -> runner.Launch:
    try:
        return msgspec.json.decode(content, type=runner.Launch)
    except msgspec.DecodeError as error:
        raise PillionError(
            f"This runner cannot use the server's settings ({error}); "
            "create the pod again to get a newer runner"
        ) from None


class Follower:
    """Owns the thread that stops this process, in the orderly way, when the file changes."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.has_changed = False
        threading.Thread(target=self._follow, args=(path, content), daemon=True).start()

    def _follow(self, path: Path, content: bytes) -> None:
        while not self.has_changed:
            time.sleep(_POLL_SECONDS)
            with contextlib.suppress(OSError):
                self.has_changed = path.read_bytes() != content
        log.info("the server's settings changed, so it starts again")
        os.kill(os.getpid(), signal.SIGTERM)
