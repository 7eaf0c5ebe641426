"""A namespace's rendering for the Queries that wait in it, kept until something in it changes."""

import asyncio
import base64
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from pillion_controller.machinery.live import Cluster
from pillion_controller.machinery.loop import Loop
from pillion_controller.reconcilers.configs import is_ours
from pillion_controller.render import namespaces
from pillion_controller.render.identity import Platform
from pillion_core import config
from pillion_core.conventions import CONFIG_KEY, CONFIG_SECRET, TASK_KEY
from pillion_kube.resources.kinds import SECRET, Key
from pillion_kube.resources.lookup import Lookup

# A config that cannot be written, or had to be cut, never comes to equal its rendering.
_WRITE_SECONDS = 2.0


@dataclass(frozen=True)
class Current:
    """The rendering, and the revision and key that sidecars get. No config means no key."""

    rendering: namespaces.Rendering
    revision: str = ""
    key: bytes | None = field(default=None, repr=False)
    # Until this monotonic time, the config is taken to be one write behind the rendering.
    expected_by: float = 0


class Renderings:
    """Renders a namespace when it is first asked for, so one with no Query costs nothing."""

    def __init__(
        self, cluster: Cluster, platform: Platform, on_change: Callable[[str], None]
    ) -> None:
        self._cluster, self._platform, self._on_change = cluster, platform, on_change
        self._kept: dict[str, Current] = {}
        # Queries come in bursts, which share one rendering.
        self._turn = asyncio.Lock()
        self.loop = Loop("renderings", self._drop)

    async def get(self, namespace: str) -> Current:
        async with self._turn:
            if namespace not in self._kept:
                read = functools.partial(self._read, namespace)
                self._kept[namespace] = await self._cluster.read(self.loop, ("", namespace), read)
            return self._kept[namespace]

    async def _drop(self, key: Key) -> None:
        async with self._turn:
            self._kept.pop(key[1], None)
            self._cluster.forget(self.loop, key)
        self._on_change(key[1])

    def _read(self, namespace: str, lookup: Lookup) -> Current:
        secret = lookup.get(SECRET, namespace, CONFIG_SECRET)
        rendering = namespaces.render(namespace, lookup, self._platform)
        data = (secret.get("data") or {}) if secret and is_ours(secret) else {}
        if not data.keys() >= {CONFIG_KEY, TASK_KEY}:
            return Current(rendering)
        revision = config.loads(base64.b64decode(data[CONFIG_KEY])).revision
        is_behind = revision != rendering.config().revision
        expected_by = time.monotonic() + _WRITE_SECONDS if is_behind else 0
        return Current(rendering, revision, base64.b64decode(data[TASK_KEY]), expected_by)
