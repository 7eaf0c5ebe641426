"""The sidecar container and its volume."""

from collections.abc import Sequence
from typing import Any

import msgspec

from pillion_core import conventions, runner, server_list
from pillion_core.config import InlineServer
from pillion_webhook.inject import resources, tokens
from pillion_webhook.inject.annotations import Options
from pillion_webhook.inject.environment.expansion import escape
from pillion_webhook.inject.pod import Container, Pod
from pillion_webhook.inject.settings import Settings

VOLUME = "pillion-config"
CONFIG_FOLDER = "/etc/pillion"
COMMAND = ("pillion",)
# A mesh can cut the kubelet off from the pod until its own proxy runs, which may be after every
# init container. So the check runs inside the sidecar.
PROBE_COMMAND = ("python3", "-I", "-m", "pillion_runtime.await_proxy")
POD_IP_VARIABLE = "PILLION_POD_IP"
ADMIN_PORT_NAME = "pillion-admin"

# The one flag that takes no value.
_TOOL_SEARCH = "--tool-search"
# What the call log says of the pod.
_POD_FIELDS = {
    conventions.POD_NAME_VARIABLE: "metadata.name",
    conventions.POD_NAMESPACE_VARIABLE: "metadata.namespace",
    conventions.SERVICE_ACCOUNT_VARIABLE: "spec.serviceAccountName",
}


def find(pod: Pod) -> Container | None:
    """The init container that claims to be the sidecar."""
    return next((c for c in pod.spec.init_containers if c.name == conventions.SIDECAR_NAME), None)


def flags(args: Sequence[str]) -> dict[str, str]:
    """The `--flag=value` arguments of a sidecar, as they are written in the pod."""
    return {flag: value for flag, _, value in (arg.partition("=") for arg in args[1:])}


def asked_flags(options: Options) -> dict[str, str]:
    """The flags that the pod's annotations decide."""
    values = {
        "--port": options.port,
        "--admin-port": options.admin_port,
        "--log-level": options.log_level,
        "--max-name-length": options.max_name_length,
        "--servers": options.servers,
        "--agent": options.agent,
        "--agents": options.agents,
        "--models": options.models,
        "--wait-for": options.wait_for or None,
        "--run": options.run or None,
        _TOOL_SEARCH: "" if options.tool_search else None,
    }
    return {
        flag: escape(",".join(value) if isinstance(value, tuple) else str(value))
        for flag, value in values.items()
        if value is not None
    }


def container(
    pod: Pod, options: Options, inline: list[InlineServer] | None, settings: Settings
) -> dict[str, Any]:
    arguments = {
        "--config": f"{CONFIG_FOLDER}/{conventions.CONFIG_KEY}",
        "--port": str(settings.port),
        "--admin-port": str(settings.admin_port),
        "--admin-host": f"$({POD_IP_VARIABLE})",
        "--log-level": settings.log_level,
        "--max-name-length": str(settings.max_name_length),
    } | asked_flags(options)
    if inline is not None:
        arguments["--inline"] = escape(server_list.dumps(inline))
    admin_port = int(arguments["--admin-port"])
    variables = [
        _from_field(POD_IP_VARIABLE, "status.podIP"),
        *(msgspec.to_builtins(each) for each in settings.env if each.name not in _POD_FIELDS),
        *(_from_field(name, field) for name, field in _POD_FIELDS.items()),
    ]
    config_mount = {"name": VOLUME, "mountPath": CONFIG_FOLDER, "readOnly": True}
    if settings.broker:
        # An older sidecar image would stop at a flag that it does not know.
        variables.append({"name": conventions.BROKER_URL_VARIABLE, "value": settings.broker.url})
    return {
        "name": conventions.SIDECAR_NAME,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "restartPolicy": "Always",
        "command": [*COMMAND],
        "args": ["proxy", *(_argument(flag, value) for flag, value in arguments.items())],
        "env": variables,
        "ports": [{"name": ADMIN_PORT_NAME, "containerPort": admin_port}],
        **_start_check(admin_port, options),
        "resources": resources.merge(
            settings.quantities(), options.resources(), pod.spec.resources
        ),
        "securityContext": security_context(pod),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [config_mount, *tokens.mounts(options, settings)],
    }


def _start_check(admin_port: int, options: Options) -> dict[str, Any]:
    """What holds back the pod's other containers until the proxy serves."""
    check = {"exec": {"command": [*PROBE_COMMAND, str(admin_port)]}}
    if not options.wait_for:
        # The kubelet runs a hook as soon as the container has started. A probe first waits until
        # the kubelet has listed the new container, which puts the pod a second behind.
        return {"lifecycle": {"postStart": check}}
    # A server may stay away for long, and the kubelet shows no log while a hook runs.
    # A restart would not bring that server up any sooner.
    timing = {"periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 1_000_000}
    return {"startupProbe": check | timing}


def _argument(flag: str, value: str) -> str:
    return flag if flag == _TOOL_SEARCH else f"{flag}={value}"


def _from_field(name: str, field: str) -> dict[str, Any]:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}}


def volume() -> dict[str, Any]:
    # Optional, so that a pod starts while the controller is down.
    return {"name": VOLUME, "secret": {"secretName": conventions.CONFIG_SECRET, "optional": True}}


def security_context(pod: Pod) -> dict[str, Any]:
    context: dict[str, Any] = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": True,
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    # The sidecar names a user only in a pod that runs as root, since OpenShift refuses a fixed one.
    if pod.spec.security_context.run_as_user == 0:
        context["runAsUser"] = runner.IMAGE_USER
    return context
