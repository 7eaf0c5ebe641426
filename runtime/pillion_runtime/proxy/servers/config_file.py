"""Follows the config file. One that is broken or gone leaves the last good config in force."""

import time
from pathlib import Path

from pillion_core import config, log
from pillion_runtime.proxy.servers.registry import ServerRegistry


class ConfigFile:
    """Owns what was last read from the file, and why it is not in force if it is not."""

    def __init__(self, path: Path, registry: ServerRegistry) -> None:
        self.revision: str | None = None
        self.loaded_at: float | None = None
        # Why the file as it is now is not in force.
        self.error: str | None = None
        self._path = path
        self._registry = registry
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
                self._registry.serve_nothing()
            return
        self.revision, self.loaded_at, self.error = loaded.revision, time.monotonic(), None
        log.info("config loaded", revision=loaded.revision)
        self._registry.apply(loaded)

    def _reject(self, reason: str) -> None:
        if reason != self.error:
            log.error("config not loaded", reason=reason)
        self.error = self._registry.why_no_plan = reason
