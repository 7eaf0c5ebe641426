"""What the controller does for the broker, which has no right to a team's own Secrets.

The broker's CA goes into each config Secret, so that running sidecars follow a rotation. The names
in each config go into a ConfigMap, against which the broker checks what a pod selects. The
servers that take users' tokens go into the one Secret that the broker may read.
"""

import asyncio
import base64
import functools
from pathlib import Path

from pillion_controller.machinery.live import Cluster
from pillion_controller.machinery.loop import Loop
from pillion_controller.reconcilers.configs import RENDERED_LABEL, Configs, is_ours
from pillion_controller.render import broker_servers, selections
from pillion_controller.render.broker_servers import Entry
from pillion_core import broker_api, config, log
from pillion_core.conventions import CONFIG_KEY, CONFIG_SECRET
from pillion_core.errors import PillionError
from pillion_kube.resources.kinds import CONFIG_MAP, MCP_SERVER, SECRET, Json, Key
from pillion_kube.resources.lookup import BROKER_SECRET, Lookup

MAX_CA_BYTES = 256 << 10
_CA_POLL_SECONDS = 2.0


class BrokerSupport:
    """Follows the CA's file, and runs the loops that write what the broker reads."""

    def __init__(self, cluster: Cluster, configs: Configs, ca_file: Path) -> None:
        self._cluster, self._configs, self._ca_file = cluster, configs, ca_file
        self._problem: str | None = None
        self._loop = Loop("selections", self._publish)
        self._servers_loop = Loop("broker-servers", self._hand_over)
        configs.followers += [self._loop.add, self._servers_loop.add]
        # Before the first render, so that a new leader does not take the CA out of the Secrets.
        self._attach_ca()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._loop.run())
            tasks.create_task(self._servers_loop.run())
            while True:
                await asyncio.sleep(_CA_POLL_SECONDS)
                self._attach_ca()

    def _attach_ca(self) -> None:
        """A file that cannot be used leaves the last good one in place."""
        problem: str | None
        try:
            with self._ca_file.open("rb") as file:
                pem = file.read(MAX_CA_BYTES + 1)
        except OSError as error:
            problem = str(error.strerror)
        else:
            if (problem := ca_problem(pem)) is None:
                self._configs.attach({broker_api.CA_KEY: pem})
        if problem and problem != self._problem:
            log.warning("cannot use the broker's CA", file=str(self._ca_file), reason=problem)
        self._problem = problem

    async def _publish(self, key: Key) -> None:
        namespace = key[1]
        read = functools.partial(_read, namespace)
        secret, published = await self._cluster.read(self._loop, key, read)
        if secret is None or not is_ours(secret) or self._cluster.is_terminating(namespace):
            self._cluster.forget(self._loop, key)
            return
        rendered = config.loads(base64.b64decode((secret.get("data") or {}).get(CONFIG_KEY, "")))
        data = {selections.KEY: selections.dumps(rendered)}
        if published is None:
            await self._cluster.kube.create(CONFIG_MAP, _config_map(secret, data))
        elif not is_ours(published):
            raise PillionError(f'ConfigMap "{selections.NAME}" is not Pillion\'s; delete it')
        elif published.get("data") != data:
            await self._cluster.kube.replace(CONFIG_MAP, published | {"data": data})

    async def _hand_over(self, key: Key) -> None:
        namespace, kube = key[1], self._cluster.kube
        read = functools.partial(_read_servers, namespace)
        entries, secret = await self._cluster.read(self._servers_loop, key, read)
        if not entries or self._cluster.is_terminating(namespace):
            if secret and is_ours(secret):
                await kube.delete(SECRET, namespace, BROKER_SECRET)
            self._cluster.forget(self._servers_loop, key)
            return
        wanted = _servers_secret(namespace, entries)
        owners = wanted["metadata"]["ownerReferences"]
        if secret is None:
            await kube.create(SECRET, wanted)
        elif not is_ours(secret):
            raise PillionError(f'Secret "{BROKER_SECRET}" is not Pillion\'s; delete it')
        elif secret.get("data") != wanted["data"]:
            changes = {"/data": wanted["data"], "/metadata/ownerReferences": owners}
            await kube.assign(SECRET, secret, changes)


def ca_problem(pem: bytes) -> str | None:
    """Why this must not be copied into every namespace."""
    if len(pem) > MAX_CA_BYTES:
        return f"it is larger than {MAX_CA_BYTES >> 10} KiB"
    if b"PRIVATE KEY-----" in pem:
        return "it holds a private key"
    return None if b"-----BEGIN CERTIFICATE-----" in pem else "it holds no PEM certificate"


def _read(namespace: str, lookup: Lookup) -> tuple[Json | None, Json | None]:
    secret = lookup.get(SECRET, namespace, CONFIG_SECRET)
    return secret, lookup.get(CONFIG_MAP, namespace, selections.NAME)


def _read_servers(namespace: str, lookup: Lookup) -> tuple[dict[str, Entry], Json | None]:
    return broker_servers.render(namespace, lookup), lookup.get(SECRET, namespace, BROKER_SECRET)


def _servers_secret(namespace: str, entries: dict[str, Entry]) -> Json:
    # The servers own it, so that it goes with the last of them even when no controller runs.
    kind = {"apiVersion": MCP_SERVER.api_version, "kind": MCP_SERVER.name}
    owners = [kind | {"name": name, "uid": entry.uid} for name, entry in sorted(entries.items())]
    metadata = _metadata(namespace, BROKER_SECRET, owners)
    return {"metadata": metadata, "data": broker_servers.dumps(entries)}


def _config_map(secret: Json, data: Json) -> Json:
    # The Secret owns it, so that it goes when the config does.
    owner = {"apiVersion": "v1", "kind": "Secret", "name": CONFIG_SECRET}
    owners = [owner | {"uid": secret["metadata"]["uid"]}]
    metadata = _metadata(secret["metadata"]["namespace"], selections.NAME, owners)
    return {"metadata": metadata, "data": data}


def _metadata(namespace: str, name: str, owners: list[Json]) -> Json:
    labels = {RENDERED_LABEL: "true", "app.kubernetes.io/managed-by": "pillion"}
    return {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": owners}
