"""The containers of the stdio servers that a pod names in `pillion.dev/run`, and their volumes.

Each server has three volumes: its settings, a home, and a folder for its socket. Only its own
container mounts them, and the sidecar the last.
"""

import posixpath
import re
from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from pillion_core import runner
from pillion_webhook.inject import resources, sidecar
from pillion_webhook.inject.annotations import Options
from pillion_webhook.inject.errors import RefusalError, quoted
from pillion_webhook.inject.pod import Container, Mount, Pod, Volume
from pillion_webhook.inject.settings import Settings

_HOME, _SOCKET = "pillion-home-", "pillion-sock-"
VOLUME_PREFIXES = (runner.PREFIX, _HOME, _SOCKET)
_VOLUMES = f"annotation {runner.RUN_ANNOTATION}-volumes"
_TOKEN_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount"
_RUNNERS_PATH = re.compile(
    rf"/|/(etc|opt|usr|usr/local)|{re.escape(_TOKEN_FOLDER)}"
    r"|/(pillion|s?bin|lib|lib64|opt/(pillion|node)|usr/(local/)?(s?bin|lib))(/.*)?"
)


def present(pod: Pod) -> set[str]:
    """The names of the servers' containers that the pod has already."""
    return {c.name for c in pod.spec.init_containers if c.name.startswith(runner.PREFIX)}


def own_volumes(container: str) -> set[str]:
    return {prefix + container.removeprefix(runner.PREFIX) for prefix in VOLUME_PREFIXES}


def containers(
    pod: Pod, options: Options, agents: Collection[Container], settings: Settings, is_late: bool
) -> list[dict[str, Any]]:
    """`is_late` says that they start after the sidecar."""
    _check(pod, options)
    shared = [_sharer(pod, name, agents) for name in options.run_volumes or ()]
    mounts = [mount for _, its_mounts in shared for mount in its_mounts]
    context = sidecar.security_context(pod)
    if shared:
        # As the agent's own user, so that each can change the files that the other makes.
        identity = msgspec.to_builtins(shared[0][0].security_context)
        context |= {name: number for name, number in identity.items() if number}
    asked = asked_resources(options)
    common = {
        "image": settings.runner.image,
        "imagePullPolicy": settings.runner.image_pull_policy,
        "restartPolicy": "Always",
        "command": [*runner.PYTHON, runner.MODULE],
        "env": [*msgspec.to_builtins(settings.runner.env), {"name": "HOME", "value": runner.HOME}],
        "resources": resources.merge(settings.runner.quantities(), asked, pod.spec.resources),
        "securityContext": context,
    }
    proxy_port = (options.port or settings.port) if is_late else None
    return [_own_fields(server, mounts, proxy_port) | common for server in options.run or ()]


def asked_resources(options: Options) -> resources.Resources:
    return {"requests": {}, "limits": {"memory": options.run_memory} if options.run_memory else {}}


def position(pod: Pod, options: Options, first: int) -> int:
    """Where the servers start: before the sidecar, or after what prepares one of their volumes."""
    shared = set(options.run_volumes or ())
    numbered = enumerate(pod.spec.init_containers, 1)
    preparing = (number for number, c in numbered if shared & {m.name for m in c.volume_mounts})
    start = max([first, *preparing])
    if start > first and (awaited := {*(options.wait_for or ())} & {*(options.run or ())}):
        raise RefusalError(
            f"annotation pillion.dev/wait-for names {quoted(min(awaited))}, which starts after the "
            "sidecar; leave it out, since the pod waits for that server anyway"
        )
    return start


def socket_mounts(options: Options) -> list[dict[str, Any]]:
    return [_socket_mount(server) | {"readOnly": True} for server in options.run or ()]


def volumes(pod: Pod, options: Options) -> list[dict[str, Any]]:
    """Those that the pod lacks. A copy of an injected pod may have kept its volumes."""
    wanted: list[dict[str, Any]] = []
    for server in options.run or ():
        name = runner.object_name(server)
        item = {"key": runner.POD_FILE, "path": runner.POD_FILE}
        wanted.append({"name": name, "secret": {"secretName": name, "items": [item]}})
        wanted += [
            {"name": it + runner.short_name(server), "emptyDir": {}} for it in (_HOME, _SOCKET)
        ]
    existing = {volume.name: volume for volume in pod.spec.volumes}
    for volume in wanted:
        if existing.get(volume["name"]) not in (None, msgspec.convert(volume, Volume)):
            raise RefusalError(
                f"the volume name {quoted(volume['name'])} is Pillion's; rename yours"
            )
    return [volume for volume in wanted if volume["name"] not in existing]


def _own_fields(server: str, shared: list[Mount], proxy_port: int | None) -> dict[str, Any]:
    name, socket = runner.object_name(server), runner.socket_path(server)
    home = _HOME + runner.short_name(server)
    mounts = [
        {"name": name, "mountPath": runner.SETTINGS_FOLDER, "readOnly": True},
        _socket_mount(server),
        {"name": home, "mountPath": runner.HOME, "subPath": "home"},
        # The API server mounts the pod's token in each container that has nothing at this path.
        {"name": home, "mountPath": _TOKEN_FOLDER, "subPath": "empty", "readOnly": True},
    ]
    if not any(_path(mount) == "/tmp" for mount in shared):
        mounts.append({"name": home, "mountPath": "/tmp", "subPath": "tmp"})
    awaited = [socket, str(proxy_port), server] if proxy_port else [socket]
    return {
        "name": name,
        "args": [f"--settings={runner.SETTINGS_FOLDER}/{runner.POD_FILE}", f"--socket={socket}"],
        "startupProbe": {
            "exec": {"command": [*runner.PYTHON, f"{runner.MODULE}.await_server", *awaited]},
            "periodSeconds": 1,
            "timeoutSeconds": 30,
            # The runner exits by itself if the install or the server takes too long.
            "failureThreshold": 100,
        },
        "volumeMounts": mounts + msgspec.to_builtins(shared),
    }


def _socket_mount(server: str) -> dict[str, Any]:
    return {"name": _SOCKET + runner.short_name(server), "mountPath": runner.socket_folder(server)}


def _check(pod: Pod, options: Options) -> None:
    if not options.run and (options.run_volumes or options.run_memory):
        which = "volumes" if options.run_volumes else "memory"
        raise RefusalError(
            f"annotation {runner.RUN_ANNOTATION}-{which} applies to the servers in "
            f"{runner.RUN_ANNOTATION}, and there are none; name them there, or remove it"
        )
    taken = {container.name for container in pod.all_containers()}
    for server in options.run or ():
        if (name := runner.object_name(server)) in taken:
            raise RefusalError(f"the container name {quoted(name)} is Pillion's; rename yours")


def _sharer(pod: Pod, name: str, agents: Iterable[Container]) -> tuple[Container, list[Mount]]:
    """The first of the agent's containers that mounts the volume, with its mounts of it."""
    # An init container that fills the volume may have it at another path than the agent does.
    for agent in sorted(agents, key=lambda agent: agent not in pod.spec.containers):
        if mounts := [mount for mount in agent.volume_mounts if mount.name == name]:
            break
    else:
        raise RefusalError(
            f"{_VOLUMES} names {quoted(name)}, which no container of the agent's mounts; "
            "give the name of one of its volumeMounts"
        )
    for volume in pod.spec.volumes:
        sources = volume.projected.sources if volume.name == name and volume.projected else []
        if any(source.service_account_token is not None for source in sources):
            raise RefusalError(f"{_VOLUMES} names {quoted(name)}, which holds an API token")
    for mount in mounts:
        if mount.sub_path_expr:
            raise RefusalError(
                f"{_VOLUMES} names {quoted(name)}, whose subPathExpr needs the agent's own "
                "variables; use subPath"
            )
        if _RUNNERS_PATH.fullmatch(_path(mount)):
            raise RefusalError(
                f"{_VOLUMES} names {quoted(name)}, which at {quoted(mount.mount_path)} would hide "
                "the programs of the server's container; mount it elsewhere"
            )
    return agent, mounts


def _path(mount: Mount) -> str:
    return posixpath.normpath("/" + mount.mount_path.lstrip("/"))
