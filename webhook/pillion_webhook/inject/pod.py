"""The few fields of a pod that injection reads.

This is a view. Patches address the raw pod, so a field that is not listed here is never touched.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from pillion_webhook.inject.errors import MalformedError, RefusalError, quoted

# Each container gets its own copy of the variables, so this bounds the size of a patch.
MAX_CONTAINERS = 256


class _View(msgspec.Struct, rename="camel", omit_defaults=True):
    """Reads the listed fields under their camelCase names, and ignores the rest."""


class Named(_View):
    """Anything of which only the name is read, such as a reference to a Secret."""

    name: str = ""


class KeyRef(_View):
    """One key of a ConfigMap or a Secret."""

    name: str = ""
    key: str = ""
    optional: bool = False


class ValueFrom(_View):
    """Where a variable's value comes from. Other origins leave both fields unset."""

    config_map_key_ref: KeyRef | None = None
    secret_key_ref: KeyRef | None = None


class Variable(_View):
    """An entry of a container's `env`."""

    name: str
    value: str = ""
    value_from: ValueFrom | None = None


class EnvFrom(_View):
    """An entry of a container's `envFrom`."""

    prefix: str = ""
    config_map_ref: Named | None = None
    secret_ref: Named | None = None


class Mount(_View):
    """An entry of a container's `volumeMounts`."""

    name: str
    mount_path: str = ""
    sub_path: str = ""
    sub_path_expr: str = ""
    read_only: bool = False


class Port(_View):
    """A port that a container declares."""

    container_port: int = 0
    protocol: str = "TCP"


class Exec(_View):
    """The command of a probe or a hook."""

    command: list[str] = []


class Handler(_View):
    """A probe or a lifecycle hook."""

    exec: Exec | None = None


class Lifecycle(_View):
    """A container's hooks."""

    post_start: Handler | None = None
    pre_stop: Handler | None = None


class SecurityContext(_View):
    """Who a pod or a container runs as."""

    run_as_user: int | None = None
    run_as_group: int | None = None


class Resources(_View):
    """The requests and limits of a container, or of a whole pod."""

    requests: dict[str, Any] = {}
    limits: dict[str, Any] = {}


class Container(_View):
    """A container, an init container or an ephemeral container."""

    name: str
    image: str = ""
    command: list[str] = []
    args: list[str] = []
    env: list[Variable] = []
    env_from: list[EnvFrom] = []
    ports: list[Port] = []
    volume_mounts: list[Mount] = []
    working_dir: str = ""
    restart_policy: str = ""
    target_container_name: str = ""
    startup_probe: Handler | None = None
    readiness_probe: Handler | None = None
    liveness_probe: Handler | None = None
    lifecycle: Lifecycle = msgspec.field(default_factory=Lifecycle)
    resources: Resources = msgspec.field(default_factory=Resources)
    security_context: SecurityContext = msgspec.field(default_factory=SecurityContext)

    def index_of(self, variable: str, before: int | None = None) -> int | None:
        """Where a variable is defined. Of several definitions, the last counts."""
        indexes = range(len(self.env) if before is None else before)
        return next((i for i in reversed(indexes) if self.env[i].name == variable), None)


class SecretSource(_View):
    """The Secret of a `secret` volume."""

    secret_name: str = ""


class Projection(_View):
    """One source of a projected volume."""

    secret: Named | None = None
    service_account_token: dict[str, Any] | None = None


class Projected(_View):
    """A projected volume's sources."""

    sources: list[Projection] = []


class Volume(_View):
    """A volume, as far as it can hold a Secret or be one of Pillion's."""

    name: str
    secret: SecretSource | None = None
    projected: Projected | None = None
    empty_dir: dict[str, Any] | None = None


class Requirement(_View):
    """A condition on a node's label or field."""

    key: str
    operator: str
    values: list[Any] = []


class NodeTerm(_View):
    """Requirements that a node must meet together."""

    match_expressions: list[Requirement] = []
    match_fields: list[Requirement] = []


class NodeAffinity(_View):
    """The scheduling rules that bind a pod. Preferences are not read."""

    required: dict[str, list[NodeTerm]] = msgspec.field(
        default={}, name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(_View):
    """A pod's affinities, of which only that for nodes is read."""

    node_affinity: NodeAffinity = msgspec.field(default_factory=NodeAffinity)


class Spec(_View):
    """A pod's spec."""

    containers: list[Container]
    init_containers: list[Container] = []
    ephemeral_containers: list[Container] = []
    volumes: list[Volume] = []
    image_pull_secrets: list[Named] = []
    host_network: bool = False
    host_pid: bool = msgspec.field(default=False, name="hostPID")
    share_process_namespace: bool = False
    node_selector: dict[str, Any] = {}
    affinity: Affinity = msgspec.field(default_factory=Affinity)
    os: Named = msgspec.field(default_factory=Named)
    security_context: SecurityContext = msgspec.field(default_factory=SecurityContext)
    resources: Resources = msgspec.field(default_factory=Resources)


class Metadata(_View):
    """A pod's labels and annotations. `read` checks that their values are text."""

    labels: dict[str, Any] = {}
    annotations: dict[str, Any] = {}


class Pod(_View):
    """A pod, or a workload's pod template."""

    spec: Spec
    metadata: Metadata = msgspec.field(default_factory=Metadata)

    def all_containers(self) -> Iterator[Container]:
        yield from self.spec.init_containers
        yield from self.spec.containers
        yield from self.spec.ephemeral_containers


def read(raw: object, path: str = "") -> Pod:
    """The view of a raw pod. `path` locates the pod in its workload, for error messages."""
    pod = _convert(raw, path)
    _check_text_values(pod.metadata, f"{path}.metadata")
    if sum(1 for _ in pod.all_containers()) > MAX_CONTAINERS:
        raise RefusalError(f"the pod has more than {MAX_CONTAINERS} containers")
    return pod


def _convert(raw: object, path: str) -> Pod:
    try:
        return msgspec.convert(_without_nulls(raw), Pod, strict=False)
    except RecursionError:
        raise MalformedError("the pod is nested too deeply") from None
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        field = (path + place.rstrip("`")).lstrip(".") or "the pod"
        hint = "; put it in quotes" if problem.startswith("Expected `str`") else ""
        raise MalformedError(f"{field}: {problem}{hint}") from None


def _without_nulls(value: object, parent: str = "") -> object:
    """The API reads null as an absent field, and as an empty label or annotation."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    if parent in ("labels", "annotations"):
        return {key: "" if item is None else item for key, item in value.items()}
    return {key: _without_nulls(item, key) for key, item in value.items() if item is not None}


def _check_text_values(metadata: Metadata, path: str) -> None:
    for field, values in (("labels", metadata.labels), ("annotations", metadata.annotations)):
        for key, value in values.items():
            if not isinstance(value, str):
                place = f"{path}.{field}[{quoted(key)}]".lstrip(".")
                raise MalformedError(f"{place}: the value must be text; put it in quotes")
