"""The Secret, Service and Deployment that the controller keeps for a stdio server."""

import base64
from collections.abc import Mapping

import msgspec

from pillion_controller.render.run import KEY
from pillion_core import runner
from pillion_core.conventions import INJECT_LABEL
from pillion_core.runner import Launch, RunnerSettings
from pillion_kube.resources.kinds import DEPLOYMENT, MCP_SERVER, SECRET, SERVICE, Json, Kind
from pillion_kube.resources.mcpserver import MCPServer
from pillion_kube.resources.parts.run import Run

REVISION_ANNOTATION = "pillion.dev/revision"
SERVER_CONTAINER, ENTRYPOINT_CONTAINER = "server", "entrypoint"

_KEY_VARIABLE = "PILLION_BRIDGE_KEY"
# More than the runner allows for the install and the server's first answer together.
_START_SECONDS = 1200
# Enough for a program that only waits. As both request and limit, it fits any LimitRange's ratio
# and leaves a Guaranteed pod in its class.
_ENTRYPOINT_SIZE = {"cpu": "100m", "memory": "128Mi"}


def in_pod(server: MCPServer, launch: Launch) -> dict[Kind, Json]:
    """The webhook makes the container, so a server in the agents' pods needs only its settings."""
    return {SECRET: _secret(server, {runner.POD_FILE: _encode(launch)})}


def as_service(
    server: MCPServer, run: Run, launch: Launch, mounted: bytes, key: str, settings: RunnerSettings
) -> dict[Kind, Json]:
    """In the order in which to write them. `mounted` is whatever else must replace the pod."""
    content = _encode(launch)
    data = {KEY: key.encode(), runner.SERVICE_FILE: content}
    if _needs_entrypoint(run):
        data |= {f"env.{name}": value.encode() for name, value in launch.env.items()}
    pod = _pod(server, run, launch, runner.revision(key, content), settings)
    # It covers the whole pod, so that the status can tell the latest pod from earlier ones.
    revision = runner.revision(key, mounted + _encode(pod))
    metadata = _metadata(server)
    selector = {runner.SERVER_LABEL: runner.short_name(server.metadata.name)}
    template = {
        "labels": metadata["labels"] | {INJECT_LABEL: "disabled"},
        "annotations": metadata["annotations"]
        | {
            REVISION_ANNOTATION: revision,
            "kubectl.kubernetes.io/default-container": SERVER_CONTAINER,
        },
    }
    port = {"name": "http", "port": runner.PORT, "targetPort": runner.PORT, "protocol": "TCP"}
    deployment = {
        # A session lives in one process, so there is only ever one replica.
        "replicas": 1,
        "revisionHistoryLimit": 0,
        "strategy": _strategy(run),
        "selector": {"matchLabels": selector},
        "template": {"metadata": template, "spec": pod},
    }
    service = {"type": "ClusterIP", "selector": selector, "ports": [port]}
    return {
        SECRET: _secret(server, data),
        SERVICE: {"metadata": metadata, "spec": service},
        DEPLOYMENT: {"metadata": metadata, "spec": deployment},
    }


def _encode(value: object) -> bytes:
    return msgspec.json.encode(value, order="deterministic")


def _metadata(server: MCPServer) -> Json:
    namespace, name = server.key
    owner = {"apiVersion": MCP_SERVER.api_version, "kind": MCP_SERVER.name, "name": name}
    return {
        "name": runner.object_name(name),
        "namespace": namespace,
        "labels": {
            runner.SERVER_LABEL: runner.short_name(name),
            "app.kubernetes.io/managed-by": "pillion",
        },
        "annotations": {runner.SERVER_LABEL: name},
        "ownerReferences": [owner | {"uid": server.metadata.uid, "controller": True}],
    }


def _secret(server: MCPServer, data: Mapping[str, bytes]) -> Json:
    encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
    return {"metadata": _metadata(server), "data": encoded}


def _strategy(run: Run) -> Json:
    # Two pods on one claim would both write to it, or wait for each other on different nodes.
    if any(volume.persistent_volume_claim for volume in run.volumes):
        return {"type": "Recreate"}
    return {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}


def _needs_entrypoint(run: Run) -> bool:
    return bool(run.image and not run.command)


def _pod(
    server: MCPServer, run: Run, launch: Launch, revision: str, settings: RunnerSettings
) -> Json:
    secret = runner.object_name(server.metadata.name)
    volumes, mounts = _volumes(run, secret)
    common = {
        "env": [*msgspec.to_builtins(settings.env), {"name": "HOME", "value": runner.HOME}],
        "resources": _resources(run, settings),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            # An image may expect to write to its own folders, as it can under `docker run`.
            "readOnlyRootFilesystem": not run.image,
        },
        "volumeMounts": mounts,
    }
    ours = {"image": settings.image, "imagePullPolicy": settings.image_pull_policy}
    theirs = common | ({"image": run.image} if run.image else ours)
    first = []
    if run.image:
        copier = {"name": "copy-runner", "command": [*runner.PYTHON, f"{runner.MODULE}.portable"]}
        first.append(common | ours | copier | {"volumeMounts": mounts[:1]})
    if _needs_entrypoint(run):
        first.append(_entrypoint(theirs, run, launch, secret))
    identity = dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), settings.user)
    return {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "imagePullSecrets": [{"name": name} for name in settings.image_pull_secrets],
        "securityContext": {
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
            **(identity if settings.user else {}),
        },
        "shareProcessNamespace": _needs_entrypoint(run),
        "initContainers": first,
        "containers": [_server(theirs, run, secret, revision)],
        "volumes": volumes,
    }


def _server(container: Json, run: Run, secret: str, revision: str) -> Json:
    health = {"httpGet": {"path": "/healthz", "port": runner.PORT}, "timeoutSeconds": 5}
    return container | {
        "name": SERVER_CONTAINER,
        "command": [*(runner.COPIED_PYTHON if run.image else runner.PYTHON), runner.MODULE],
        "args": [
            f"--settings={runner.SETTINGS_FOLDER}/{runner.SERVICE_FILE}",
            f"--revision={revision}",
            f"--port={runner.PORT}",
        ],
        "env": [*container["env"], _from_secret(_KEY_VARIABLE, secret, KEY)],
        "ports": [{"name": "http", "containerPort": runner.PORT}],
        "startupProbe": health | {"periodSeconds": 1, "failureThreshold": _START_SECONDS},
        "livenessProbe": health | {"failureThreshold": 6},
    }


def _entrypoint(container: Json, run: Run, launch: Launch, secret: str) -> Json:
    """The container from which `pillion_runtime.runner.entrypoint` reads the command line."""
    # A static program is not held back, and would exit without its variables or its input.
    own = [_from_secret(name, secret, f"env.{name}") for name in launch.env]
    hold = {"name": "LD_PRELOAD", "value": runner.HOLDING_PIPE}
    return container | {
        "name": ENTRYPOINT_CONTAINER,
        "restartPolicy": "Always",
        "stdin": True,
        "args": list(run.args),
        "env": [*container["env"], *own, hold],
        "resources": {"requests": _ENTRYPOINT_SIZE, "limits": _ENTRYPOINT_SIZE},
    }


def _from_secret(variable: str, secret: str, key: str) -> Json:
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}


def _volumes(run: Run, secret: str) -> tuple[list[Json], list[Json]]:
    """The volumes and their mounts. For an image, the first is for the copy of the runner."""
    empty: Json = {"emptyDir": {}}
    # Only this one file, since the server can read it and must not learn the bridge's key.
    item = {"key": runner.SERVICE_FILE, "path": runner.SERVICE_FILE}
    sources = {runner.COPY_FOLDER: empty} if run.image else {}
    sources[runner.SETTINGS_FOLDER] = {"secret": {"secretName": secret, "items": [item]}}
    sources |= {runner.HOME: empty, "/tmp": empty}
    read_only = set()
    for volume in run.volumes:
        path = volume.mount_path.rstrip("/")
        sources[path] = {k: v for k, v in volume.to_json().items() if isinstance(v, dict)}
        read_only |= {path} if volume.read_only else set()
    volumes, mounts = [], []
    for index, (path, source) in enumerate(sources.items()):
        volumes.append({"name": f"volume-{index}", **source})
        mounts.append({"name": f"volume-{index}", "mountPath": path, "readOnly": path in read_only})
    return volumes, mounts


def _resources(run: Run, settings: RunnerSettings) -> Json:
    """A default is dropped for whatever the server names, so that the two cannot conflict."""
    asked = {"requests": run.resources.requests, "limits": run.resources.limits}
    named = asked["requests"].keys() | asked["limits"].keys()
    defaults = settings.quantities()
    return {
        side: {name: v for name, v in defaults.get(side, {}).items() if name not in named} | own
        for side, own in asked.items()
    }
