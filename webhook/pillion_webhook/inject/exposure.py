"""Refuses a pod in which anything but the proxy could read the config Secret or its tokens.

These checks come before every reason to skip a pod, so opting out does not avoid them. Labels and
annotations are the author's to write, so none of them counts as proof of an earlier injection.
"""

import posixpath
import re
from fnmatch import fnmatchcase

from pillion_core import runner
from pillion_core.conventions import CONFIG_SECRET, INJECT_LABEL, SIDECAR_NAME
from pillion_webhook.inject import runners, sidecar, tokens
from pillion_webhook.inject.errors import RefusalError, quoted
from pillion_webhook.inject.pod import Container, KeyRef, Named, Pod, Volume
from pillion_webhook.inject.settings import Settings

OPT_OUT = f"label the pod {INJECT_LABEL}: disabled"

_HOLDS = f'the Secret "{CONFIG_SECRET}", which holds the credentials of every MCP server'
# Through these, a genuine image can be made to run other code or to give away its TLS keys.
_LOADER_VARIABLE = re.compile(
    r"PATH|PYTHON(?!UNBUFFERED$|DONTWRITEBYTECODE$).*|LD_.*|GCONV_PATH|OPENSSL_.*|SSLKEYLOGFILE"
)
_PROGRAM_PATH = re.compile(r"/|/etc|/etc/(ld\.so|python).*|/(app|usr|opt|s?bin|lib[^/]*)(/.*)?")


def check(pod: Pod, settings: Settings, before: Pod | None = None) -> None:
    """Raises RefusalError if the pod exposes the Secret. On an update, `before` is the old pod."""
    proxy = sidecar.find(pod)
    volumes = {volume.name for volume in pod.spec.volumes if CONFIG_SECRET in _secrets_in(volume)}
    for container in pod.all_containers():
        if container is not proxy:
            _check_container(container, volumes)
    tokens.check(pod, proxy)
    if proxy is None:
        return
    check_shareable(pod)
    check_servers(pod)
    # An update may keep the sidecar as it is: it was checked at creation, and other webhooks may
    # have edited it since.
    known = sidecar.find(before) if before else None
    if known and known.image == proxy.image:
        return
    if problem := _image_problem(proxy, settings) or (not known and _forgery(proxy, settings)):
        raise RefusalError(
            f'init container "{SIDECAR_NAME}" is not Pillion\'s sidecar: {problem}. Remove it '
            "and let the webhook add the real one, or give your own container another name"
        )


def check_shareable(pod: Pod) -> None:
    """Refuses a pod whose shared process or network namespace would expose the sidecar."""
    if pod.spec.share_process_namespace:
        raise RefusalError(
            "shareProcessNamespace lets the pod's containers read the sidecar's credentials; "
            f"remove it (for kubectl debug, pass --share-processes=false), or {OPT_OUT}"
        )
    if pod.spec.host_pid:
        raise RefusalError(
            "hostPID lets the pod's containers read the sidecar's credentials; "
            f"remove it, or {OPT_OUT}"
        )
    if pod.spec.host_network:
        raise RefusalError(
            "hostNetwork would open the sidecar to every process on the node; "
            f'remove it, or the container "{SIDECAR_NAME}"'
        )


def check_servers(pod: Pod) -> None:
    """Refuses a container, in a pod with a sidecar, that would get round it to a stdio server."""
    private = {volume.name for volume in pod.spec.volumes if _has_settings(_secrets_in(volume))}
    proxy, servers = sidecar.find(pod), runners.present(pod)
    for container in pod.all_containers():
        own = runners.own_volumes(container.name) if container.name in servers else set()
        # A mount may name a volume that the webhook has yet to add.
        names = {mount.name for mount in container.volume_mounts} - own
        mounted = [it for it in names if it in private or it.startswith(runners.VOLUME_PREFIXES)]
        if mounted and container is not proxy:
            problem = f"mounts {quoted(min(mounted))}, a volume"
        elif _has_settings(_secrets_of(container)):
            problem = "takes variables from the Secret"
        elif container.target_container_name in servers:
            problem = "targets the container"
        else:
            continue
        raise RefusalError(
            f"container {quoted(container.name)} {problem} of a stdio server, and so could get at "
            "its credentials; remove that, and call its tools through AGENT_MCP_URL"
        )


def mount_refusal(container: Container, volume: str) -> RefusalError:
    return RefusalError(
        f"container {quoted(container.name)} mounts {_HOLDS}; remove its mount of the volume "
        f"{quoted(volume)}, and call tools through AGENT_MCP_URL"
    )


def _secrets_in(volume: Volume) -> list[str]:
    sources = volume.projected.sources if volume.projected else []
    names = [source.secret.name for source in sources if source.secret]
    return [*names, volume.secret.secret_name] if volume.secret else names


def _secrets_of(container: Container) -> list[str]:
    """The Secrets from which the container takes variables."""
    references: list[KeyRef | Named | None] = [
        variable.value_from.secret_key_ref for variable in container.env if variable.value_from
    ]
    references += [source.secret_ref for source in container.env_from]
    return [reference.name for reference in references if reference]


def _has_settings(secrets: list[str]) -> bool:
    return any(name.startswith(runner.PREFIX) for name in secrets)


def _check_container(container: Container, volumes: set[str]) -> None:
    who = f"container {quoted(container.name)}"
    for mount in container.volume_mounts:
        if mount.name in volumes:
            raise mount_refusal(container, mount.name)
    if CONFIG_SECRET in _secrets_of(container):
        raise RefusalError(
            f"{who} takes variables from {_HOLDS}; remove the reference, "
            "and call tools through AGENT_MCP_URL"
        )
    if container.target_container_name == SIDECAR_NAME:
        raise RefusalError(
            f"{who} targets the sidecar, and so could read its credentials; "
            "target another container, or use pillion tools and kubectl logs"
        )


def _image_problem(proxy: Container, settings: Settings) -> str | None:
    """Why the image is not trusted. Any tag is, since a copied pod may predate an upgrade."""
    own = _repository(settings.image)
    trusted = settings.trusted_repositories
    if trusted is None:
        trusted = ("*/" + own.rpartition("/")[2],)
    theirs = _repository(proxy.image)
    if theirs == own or any(fnmatchcase(theirs, pattern) for pattern in trusted):
        return None
    return f"its image {quoted(proxy.image)} is not from {own} or the chart's trustedRepositories"


def _repository(image: str) -> str:
    folder, slash, name = image.partition("@")[0].rpartition("/")
    return folder + slash + name.partition(":")[0]


def _forgery(proxy: Container, settings: Settings) -> str | None:
    """How a sidecar that the pod brings could run something other than the proxy."""
    if tuple(proxy.command) != sidecar.COMMAND or proxy.args[:1] != ["proxy"]:
        return "it runs another command"
    if proxy.restart_policy != "Always":
        return "its restartPolicy is not Always"
    hooks = proxy.lifecycle
    probes = (proxy.startup_probe, proxy.readiness_probe, proxy.liveness_probe)
    for handler in (*probes, hooks.post_start, hooks.pre_stop):
        if handler and handler.exec and tuple(handler.exec.command[:-1]) != sidecar.PROBE_COMMAND:
            return "a probe or a hook runs another command"
    if proxy.working_dir:
        return "it has a workingDir"
    if proxy.env_from:
        return "it has an envFrom"
    chosen = {(variable.name, variable.value) for variable in settings.env}
    for variable in proxy.env:
        is_chosen = (variable.name, variable.value) in chosen and not variable.value_from
        if _LOADER_VARIABLE.fullmatch(variable.name) and not is_chosen:
            return f"it sets {quoted(variable.name)}"
    for mount in proxy.volume_mounts:
        if _PROGRAM_PATH.fullmatch(posixpath.normpath("/" + mount.mount_path.lstrip("/"))):
            return f"it mounts a volume over its program, at {quoted(mount.mount_path)}"
    return None
