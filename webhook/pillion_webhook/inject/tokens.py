"""The ServiceAccount tokens that the kubelet projects for the sidecar. Only it may read them."""

import posixpath
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from pillion_core import broker_api, conventions, workload
from pillion_webhook.inject.annotations import Options
from pillion_webhook.inject.errors import RefusalError, quoted
from pillion_webhook.inject.pod import Container, Pod, Volume
from pillion_webhook.inject.settings import Settings

BROKER_VOLUME = "pillion-broker"
WORKLOAD_VOLUME = "pillion-workload"
# The shortest life that Kubernetes gives a token. The kubelet renews it.
_LIFE_SECONDS = 600


class _Folder(NamedTuple):
    """Where a volume is mounted, and the audience of each token in it, by file name."""

    path: str
    audiences: Mapping[str, str]


def mounts(options: Options, settings: Settings) -> list[dict[str, Any]]:
    return [
        {"name": name, "mountPath": folder.path, "readOnly": True}
        for name, folder in _folders(options, settings).items()
    ]


def volumes(pod: Pod, options: Options, settings: Settings) -> list[dict[str, Any]]:
    """The tokens' volumes, less those that a copy of an injected pod has kept."""
    missing = []
    for name, folder in _folders(options, settings).items():
        tokens = (
            {"audience": audience, "expirationSeconds": _LIFE_SECONDS, "path": file}
            for file, audience in folder.audiences.items()
        )
        sources = [{"serviceAccountToken": token} for token in tokens]
        wanted = {"name": name, "projected": {"sources": sources}}
        existing = next((volume for volume in pod.spec.volumes if volume.name == name), None)
        if existing is None:
            missing.append(wanted)
        elif existing != msgspec.convert(wanted, Volume):
            raise RefusalError(f'the volume name "{name}" is the sidecar\'s; rename yours')
        # A mount may name the volume before the webhook has added it.
        _check_mounts(pod, None, {name: min(folder.audiences.values())})
    return missing


def check(pod: Pod, proxy: Container | None) -> None:
    """Refuses a pod in which any other container could speak as the sidecar."""
    holders = {
        volume.name: audience
        for volume in pod.spec.volumes
        for audience in _audiences(volume)
        if audience == broker_api.AUDIENCE or (proxy and volume.name == WORKLOAD_VOLUME)
    }
    _check_mounts(pod, proxy, holders)


def _folders(options: Options, settings: Settings) -> dict[str, _Folder]:
    folders = {}
    if settings.broker:
        path, file = posixpath.split(conventions.BROKER_TOKEN_FILE)
        folders[BROKER_VOLUME] = _Folder(path, {file: broker_api.AUDIENCE})
    if options.workload_audiences:
        files = {workload.file_name(each): each for each in options.workload_audiences}
        folders[WORKLOAD_VOLUME] = _Folder(conventions.WORKLOAD_TOKENS_FOLDER, files)
    return folders


def _audiences(volume: Volume) -> list[str]:
    sources = volume.projected.sources if volume.projected else []
    return [str((source.service_account_token or {}).get("audience", "")) for source in sources]


def _check_mounts(pod: Pod, proxy: Container | None, holders: Mapping[str, str]) -> None:
    """`holders` has an audience for each volume that no container but `proxy` may mount."""
    for container in pod.all_containers():
        for each in container.volume_mounts:
            if each.name in holders and container is not proxy:
                raise RefusalError(
                    f"container {quoted(container.name)} mounts {quoted(each.name)}, a token for "
                    f"the audience {quoted(holders[each.name])}, which only the sidecar may hold; "
                    "remove that mount"
                )
