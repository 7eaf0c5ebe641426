"""What the cluster's operator decides for every sidecar. The chart writes it from its values."""

from typing import Annotated, Literal

import msgspec

from pillion_core import __version__, conventions
from pillion_core.mcp import names
from pillion_core.runner import RunnerSettings, Variable
from pillion_webhook.inject import resources
from pillion_webhook.inject.errors import MalformedError

# The sidecar has no capability to bind a lower port.
LOWEST_PORT = 1024
HIGHEST_PORT = 65535

_Port = Annotated[int, msgspec.Meta(ge=LOWEST_PORT, le=HIGHEST_PORT)]
_NameLength = Annotated[int, msgspec.Meta(ge=names.SHORTEST_LIMIT, le=names.LONGEST_LIMIT)]


class _Strict(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Has camelCase keys, and refuses unknown ones."""


class PullSecret(_Strict, frozen=True):
    """An entry for a pod's `imagePullSecrets`."""

    name: str


class Broker(_Strict, frozen=True):
    """Where sidecars find the broker."""

    url: Annotated[str, msgspec.Meta(pattern=r"\Ahttps://[^\s/$]+/?\Z")]


def _default_resources() -> dict[Literal["requests", "limits"], dict[str, str | int | float]]:
    return {
        "requests": {"cpu": "100m", "memory": "96Mi"},
        "limits": {"cpu": "1", "memory": "384Mi"},
    }


class Settings(_Strict, frozen=True):
    """The sidecar's image and defaults, from the settings file."""

    image: Annotated[str, msgspec.Meta(pattern=r"^\S+$")] = f"pillion-runtime:{__version__}"
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    image_pull_secrets: tuple[PullSecret, ...] = ()
    # Globs for where a sidecar that a pod already has may come from, besides `image`'s own
    # repository. None trusts any repository with the same last name, such as a mirror's.
    trusted_repositories: tuple[str, ...] | None = None
    # Globs for the container names of meshes' proxies that Pillion does not know.
    mesh_proxies: tuple[str, ...] = ()
    port: _Port = conventions.PROXY_PORT
    admin_port: _Port = conventions.ADMIN_PORT
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    max_name_length: _NameLength = names.MAX_LENGTH
    resources: dict[Literal["requests", "limits"], dict[str, str | int | float]] = msgspec.field(
        default_factory=_default_resources
    )
    env: tuple[Variable, ...] = ()
    runner: RunnerSettings = msgspec.field(default_factory=RunnerSettings)
    broker: Broker | None = None

    def quantities(self) -> dict[str, dict[str, str]]:
        return {
            side: {name: str(value).strip() for name, value in values.items()}
            for side, values in self.resources.items()
        }


def read(raw: object) -> Settings:
    """Settings from a parsed file. A key that is absent or null has its default."""
    if isinstance(raw, dict):
        raw = {key: value for key, value in raw.items() if value is not None}
    try:
        settings = msgspec.convert({} if raw is None else raw, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise MalformedError(str(error)) from None
    if settings.port == settings.admin_port:
        raise MalformedError("port and adminPort must differ")
    _check_resources("resources", settings.quantities())
    _check_resources("runner.resources", settings.runner.quantities())
    return settings


def _check_resources(field: str, quantities: resources.Resources) -> None:
    limits = quantities.get("limits", {})
    for side in sorted(quantities):
        for name, value in quantities[side].items():
            try:
                if side == "limits":
                    resources.check_limit(name, value)
                elif resources.amount(value) > resources.amount(limits.get(name, value)):
                    raise ValueError("is above its limit")
            except ValueError as error:
                raise MalformedError(f"{field}.{side}.{name} {error}") from None
