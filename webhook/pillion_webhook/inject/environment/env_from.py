"""Lets a value from a container's `envFrom` win over the webhook's, without reading it.

`env` overrides `envFrom`, so a default that the webhook adds would hide the user's own value. But
the kubelet takes the last definition in `env` and passes over an optional reference to a key that
does not exist. So the default is followed by one such reference for each source.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from pillion_core.conventions import SERVERS_VARIABLE
from pillion_webhook.inject.errors import RefusalError
from pillion_webhook.inject.pod import Container, KeyRef, ValueFrom, Variable

# Each source adds three references, so this bounds the size of a patch.
MAX_SOURCES = 1024


def check_size(containers: Iterable[Container]) -> None:
    if sum(len(container.env_from) for container in containers) > MAX_SOURCES:
        raise RefusalError(f"the pod's containers have more than {MAX_SOURCES} envFrom sources")


def references(container: Container, name: str) -> list[Variable]:
    """An optional reference to each key that would define `name`, in the order of `envFrom`."""
    found = []
    for source in container.env_from:
        key = name.removeprefix(source.prefix)
        if not (key and name.startswith(source.prefix)):
            continue
        if source.config_map_ref:
            origin = ValueFrom(config_map_key_ref=KeyRef(source.config_map_ref.name, key, True))
            found.append(Variable(name, value_from=origin))
        elif source.secret_ref:
            origin = ValueFrom(secret_key_ref=KeyRef(source.secret_ref.name, key, True))
            found.append(Variable(name, value_from=origin))
    return found


def written_index(container: Container, name: str) -> int | None:
    """Where `env` defines `name`, passing over the references in a copy of an injected pod."""
    indexes = [index for index, variable in enumerate(container.env) if variable.name == name]
    added = references(container, name)
    if (
        0 < len(added) < len(indexes)
        and [container.env[i] for i in indexes[-len(added) :]] == added
    ):
        return indexes[-len(added) - 1]
    return container.index_of(name)


def sidecar_variables(containers: Iterable[Container]) -> list[Variable]:
    """Variables that pass the sidecar each container's list, and no other key of its sources."""
    return [
        replace(reference, name=f"{SERVERS_VARIABLE}_OF_{container.name}")
        for container in containers
        for reference in references(container, SERVERS_VARIABLE)
    ]
