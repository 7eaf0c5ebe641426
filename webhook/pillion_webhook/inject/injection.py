"""The decision: a pure function from a pod to its patch, for the webhook and `pillion inject`."""

from dataclasses import dataclass, field
from typing import Any

import jsonpatch
import msgspec

from pillion_core import conventions, runner, server_list
from pillion_core.config import InlineServer
from pillion_webhook.inject import (
    annotations,
    exposure,
    meshes,
    patch,
    qos,
    runners,
    sidecar,
    tokens,
)
from pillion_webhook.inject import pod as pods
from pillion_webhook.inject.annotations import Options
from pillion_webhook.inject.environment import adoption, env_from, variables
from pillion_webhook.inject.errors import RefusalError, quoted
from pillion_webhook.inject.patch import Operation
from pillion_webhook.inject.pod import Container, Pod
from pillion_webhook.inject.settings import Settings
from pillion_webhook.inject.skips import Skip, skip_reason


@dataclass(frozen=True)
class Decision:
    """What becomes of an admitted pod: its patch or the reason it has none, and warnings."""

    patch: list[Operation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: Skip | None = None

    def apply(self, raw: dict[str, Any]) -> dict[str, Any]:
        """A patched copy."""
        return dict(jsonpatch.apply_patch(raw, self.patch))


def decide(raw: dict[str, Any], settings: Settings, path: str = "") -> Decision:
    """Raises RefusalError or MalformedError. `path` locates the pod in its workload."""
    pod = pods.read(raw, path)
    exposure.check(pod, settings)
    if reason := skip_reason(pod):
        warnings = [f"no sidecar was added: {reason.value}"] if reason.is_surprising else []
        return Decision(warnings=warnings, skipped=reason)
    options = annotations.read(pod.metadata)
    if existing := sidecar.find(pod):
        _check_agreement(existing, options)
        return Decision(skipped=Skip.ALREADY_INJECTED)
    exposure.check_shareable(pod)
    exposure.check_servers(pod)
    _check_names(pod)
    _check_ports(pod, options.port or settings.port, options.admin_port or settings.admin_port)
    return _inject(raw, pod, options, settings)


def _inject(raw: dict[str, Any], pod: Pod, options: Options, settings: Settings) -> Decision:
    port = options.port or settings.port
    position = _position(pod, settings)
    agents = _agents(pod, options, position, settings)
    env_from.check_size(agents.values())
    usual = server_list.through_proxy(port, options.servers)
    inline = adoption.own_servers(agents.values(), port, usual)
    _check_selection(options, inline)
    if inline is not None:
        names = [server.name for server in inline] + [*(options.servers or ())]
        usual = server_list.through_proxy(port, names)
    servers = server_list.dumps(usual)
    if max(len(servers), len(server_list.dumps(inline or []))) > server_list.MAX_CHARACTERS:
        raise RefusalError(
            f"{conventions.SERVERS_VARIABLE} would be longer than {server_list.MAX_CHARACTERS} "
            "characters; select fewer servers, or all of them"
        )

    edits = patch.Patch(raw)
    warnings = options.warnings() + _order_warnings(pod, options, position, settings)
    for path, container in agents.items():
        warnings += variables.add(edits, path, container, server_list.aggregate_url(port), servers)
    proxy = sidecar.container(pod, options, inline, settings)
    if inline is None:
        proxy["env"] += msgspec.to_builtins(env_from.sidecar_variables(agents.values()))
    proxy["volumeMounts"] += runners.socket_mounts(options)
    start = runners.position(pod, options, position)
    stdio = runners.containers(pod, options, agents.values(), settings, is_late=start > position)
    added = [(server, runners.asked_resources(options)) for server in stdio]
    warnings += qos.keep_class(pod, [(proxy, options.resources()), *added])
    if start > position:
        edits.insert(("spec", "initContainers"), first=stdio, last=[], at=start)
        stdio = []
    edits.insert(("spec", "initContainers"), first=[*stdio, proxy], last=[], at=position)
    _add_volumes_and_secrets(edits, pod, options, settings)
    edits.set(("metadata", "labels", conventions.INJECTED_LABEL), "true")
    return Decision(edits.operations, warnings)


def _add_volumes_and_secrets(
    edits: patch.Patch, pod: Pod, options: Options, settings: Settings
) -> None:
    has_config = any(volume.name == sidecar.VOLUME for volume in pod.spec.volumes)
    volumes = ([] if has_config else [sidecar.volume()]) + runners.volumes(pod, options)
    volumes += tokens.volumes(pod, options, settings)
    edits.insert(("spec", "volumes"), first=[], last=volumes)
    wanted = [secret.name for secret in settings.image_pull_secrets]
    wanted += settings.runner.image_pull_secrets if options.run else ()
    present = {secret.name for secret in pod.spec.image_pull_secrets}
    missing = [{"name": name} for name in dict.fromkeys(wanted) if name not in present]
    edits.insert(("spec", "imagePullSecrets"), first=[], last=missing)


def _position(pod: Pod, settings: Settings) -> int:
    """The sidecar's index among the init containers: first, or after a mesh's proxy."""
    numbered = enumerate(pod.spec.init_containers, 1)
    return max((number for number, c in numbered if meshes.is_proxy(c, settings)), default=0)


def _agents(
    pod: Pod, options: Options, position: int, settings: Settings
) -> dict[patch.Path, Container]:
    """The containers that get the variables, by their path in the pod."""
    candidates: dict[patch.Path, Container] = {
        ("spec", group, index): container
        for group, containers, start in (
            ("initContainers", pod.spec.init_containers, position),
            ("containers", pod.spec.containers, 0),
        )
        for index, container in enumerate(containers[start:], start)
    }
    if options.containers is None:
        return {path: c for path, c in candidates.items() if not meshes.is_part(c, settings)}
    names = [container.name for container in candidates.values()]
    for name in options.containers:
        if name not in names:
            is_early = any(container.name == name for container in pod.spec.init_containers)
            raise RefusalError(
                f"annotation pillion.dev/containers names {quoted(name)}, which "
                + (
                    "starts before the sidecar; move it after the mesh's proxy"
                    if is_early
                    else f"is not in the pod (it has: {', '.join(map(quoted, names[:10]))})"
                )
            )
    return {path: c for path, c in candidates.items() if c.name in options.containers}


def _order_warnings(pod: Pod, options: Options, position: int, settings: Settings) -> list[str]:
    warnings = [
        f"init container {quoted(container.name)} starts before the mesh's proxy, "
        "and so gets no tools"
        for container in pod.spec.init_containers[:position]
        if not meshes.is_part(container, settings) and options.containers is None
    ]
    if options.wait_for and any(meshes.is_proxy(c, settings) for c in pod.spec.containers):
        warnings.append(
            "pillion.dev/wait-for holds back the mesh's proxy, so the pod never starts "
            "if it needs the mesh to reach those servers"
        )
    return warnings


def _check_agreement(existing: Container, options: Options) -> None:
    """Refuses a copy of an injected pod whose annotations no longer match its sidecar's flags."""
    frozen = sidecar.flags(existing.args)
    for flag, value in sidecar.asked_flags(options).items():
        if frozen.get(flag) != value:
            raise RefusalError(
                f"the pod already has a sidecar, whose {flag} differs from the pod's annotation; "
                "create the pod from its original manifest, without the sidecar"
            )


def _check_names(pod: Pod) -> None:
    if any(container.name == conventions.SIDECAR_NAME for container in pod.all_containers()):
        raise RefusalError(
            f'the container name "{conventions.SIDECAR_NAME}" is the sidecar\'s; '
            f"rename yours, or {exposure.OPT_OUT}"
        )
    for volume in pod.spec.volumes:
        # A copy of an injected pod that dropped its init containers still has Pillion's volume.
        is_real = volume.secret and volume.secret.secret_name == conventions.CONFIG_SECRET
        if volume.name == sidecar.VOLUME and not is_real:
            raise RefusalError(
                f'the volume name "{sidecar.VOLUME}" is the sidecar\'s; '
                f"rename yours, or {exposure.OPT_OUT}"
            )
    for container in pod.all_containers():
        if any(mount.name == sidecar.VOLUME for mount in container.volume_mounts):
            raise exposure.mount_refusal(container, sidecar.VOLUME)


def _check_ports(pod: Pod, port: int, admin_port: int) -> None:
    if port == admin_port:
        raise RefusalError(
            f"the sidecar's port and admin port would both be {port}; change the annotation "
            "pillion.dev/proxy-port or pillion.dev/proxy-admin-port"
        )
    movers = {port: "pillion.dev/proxy-port", admin_port: "pillion.dev/proxy-admin-port"}
    for container in pod.all_containers():
        for declared in container.ports:
            if declared.container_port in movers and declared.protocol == "TCP":
                raise RefusalError(
                    f"container {quoted(container.name)} declares port {declared.container_port}, "
                    "which the sidecar listens on; move the sidecar with the annotation "
                    f"{movers[declared.container_port]}"
                )


def _check_selection(options: Options, inline: list[InlineServer] | None) -> None:
    own = {server.name for server in inline or []}
    if clashes := sorted(own.intersection(options.servers or ())):
        raise RefusalError(
            f"{quoted(clashes[0])} is both in the annotation pillion.dev/servers and in the pod's "
            f"own {conventions.SERVERS_VARIABLE}; remove or rename one of them"
        )
    if options.agents and (options.servers is not None or options.wait_for):
        raise RefusalError(
            f"annotation {conventions.AGENTS_ANNOTATION} gives each Agent its own tools, so "
            "pillion.dev/servers and pillion.dev/wait-for would not apply to them; remove those"
        )
    has_agent = options.agent is not None or bool(options.agents)
    is_closed = options.servers is not None or (inline is not None and not has_agent)
    selected = own.union(options.servers or ())
    for name in options.run or ():
        if name in own or (is_closed and name not in selected):
            raise RefusalError(
                f"annotation {runner.RUN_ANNOTATION} names {quoted(name)}, which is not among the "
                "MCPServers that the pod selects; add it to pillion.dev/servers"
            )
    for name in options.wait_for or ():
        if name not in selected and (is_closed or not annotations.is_object_name(name)):
            raise RefusalError(
                f"annotation pillion.dev/wait-for names {quoted(name)}, which cannot be among the "
                "pod's servers, so the pod would never start; select it, or stop waiting for it"
            )
