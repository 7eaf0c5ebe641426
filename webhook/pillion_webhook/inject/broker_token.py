"""The token that tells the broker which pod is calling. Only the sidecar may read it."""

import posixpath
from typing import Any

import msgspec

from pillion_core import broker_api, conventions
from pillion_webhook.inject.errors import RefusalError, quoted
from pillion_webhook.inject.pod import Container, Pod, Volume

VOLUME = "pillion-broker"
_FOLDER, _FILE = posixpath.split(conventions.BROKER_TOKEN_FILE)
# The shortest life that Kubernetes gives a token. The kubelet renews it.
_LIFE_SECONDS = 600


def mount() -> dict[str, Any]:
    return {"name": VOLUME, "mountPath": _FOLDER, "readOnly": True}


def volumes(pod: Pod) -> list[dict[str, Any]]:
    """The token's volume, unless the pod is a copy of an injected one and has kept it."""
    token = {"audience": broker_api.AUDIENCE, "expirationSeconds": _LIFE_SECONDS, "path": _FILE}
    wanted = {"name": VOLUME, "projected": {"sources": [{"serviceAccountToken": token}]}}
    existing = next((volume for volume in pod.spec.volumes if volume.name == VOLUME), None)
    if existing not in (None, msgspec.convert(wanted, Volume)):
        raise RefusalError(f'the volume name "{VOLUME}" is the sidecar\'s; rename yours')
    # A mount may name the volume before the webhook has added it.
    for container in pod.all_containers():
        _check_mounts(container, {VOLUME})
    return [] if existing else [wanted]


def check(pod: Pod, proxy: Container | None) -> None:
    """Refuses a pod in which any other container could speak to the broker as the sidecar."""
    holders = {volume.name for volume in pod.spec.volumes if _holds_token(volume)}
    for container in pod.all_containers():
        if container is not proxy:
            _check_mounts(container, holders)


def _holds_token(volume: Volume) -> bool:
    sources = volume.projected.sources if volume.projected else []
    tokens = (source.service_account_token or {} for source in sources)
    return any(token.get("audience") == broker_api.AUDIENCE for token in tokens)


def _check_mounts(container: Container, holders: set[str]) -> None:
    for each in container.volume_mounts:
        if each.name in holders:
            raise RefusalError(
                f"container {quoted(container.name)} mounts {quoted(each.name)}, a token for "
                f'the audience "{broker_api.AUDIENCE}", which only the sidecar may hold; '
                "remove that mount"
            )
