"""Follows the config file. One that is broken or gone leaves the last good config in force."""

import time
from pathlib import Path

from pillion_core import config, log
from pillion_runtime.proxy.hub import Hub


class ConfigFile:
    def __init__(self, path: Path, hub: Hub) -> None:
        self.revision: str | None = None
        self.loaded_at: float | None = None
        # Why the file as it is now is not in force.
        self.error: str | None = None
        self._path = path
        self._hub = hub
        self._stamp: object = None
        self._content: bytes | None = None

    def check(self) -> None:
        """Cheap unless the file changed. Polling sees the kubelet's swap of links as well."""
        try:
            stat = self._path.stat()
            stamp = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            if stamp == self._stamp:
                return
            with self._path.open("rb") as file:
                content = file.read(config.MAX_BYTES + 1)
        except OSError as error:
            # At first it is normal for the file to be missing.
            if self._content is not None or not isinstance(error, FileNotFoundError):
                self._reject(f"cannot read {self._path}: {error.strerror}")
            self._stamp = None
            return
        self._stamp = stamp
        if content != self._content or self.error:
            self._content = content
            self._load(content)

    def _load(self, content: bytes) -> None:
        try:
            loaded = config.loads(content)
        except config.ConfigError as error:
            self._reject(f"cannot use {self._path}: {error}")
            if isinstance(error, config.UnknownVersionError):
                self.revision = self.loaded_at = None
                self._hub.serve_nothing()
            return
        self.revision, self.loaded_at, self.error = loaded.revision, time.monotonic(), None
        log.info("config loaded", revision=loaded.revision)
        self._hub.apply(loaded)

    def _reject(self, reason: str) -> None:
        if reason != self.error:
            log.error("config not loaded", reason=reason)
        self.error = self._hub.why_no_plan = reason
