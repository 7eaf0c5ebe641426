"""The variables that an agent's container gets."""

import msgspec

from pillion_core.conventions import SERVERS_VARIABLE, URL_VARIABLE
from pillion_webhook.inject.environment import env_from
from pillion_webhook.inject.environment.expansion import escape
from pillion_webhook.inject.errors import quoted
from pillion_webhook.inject.patch import Patch, Path
from pillion_webhook.inject.pod import Container

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
# Programs differ in which of the two they read.
NO_PROXY_VARIABLES = (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY"))

_LOOPBACK = ("127.0.0.1", "localhost")


def add(patch: Patch, path: Path, container: Container, url: str, servers: str) -> list[str]:
    """Patches the container at `path`, and returns the warnings."""
    warnings = []
    # Ours come first, because a variable can refer only to those before it.
    first, last = [], []
    if (index := env_from.written_index(container, URL_VARIABLE)) is None:
        first += _default(container, URL_VARIABLE, url)
    elif container.env[index].value != url:
        warnings.append(
            f"container {quoted(container.name)} keeps its own {URL_VARIABLE}; "
            f"the sidecar is at {url}"
        )
    if container.index_of(SERVERS_VARIABLE) is None:
        first += _default(container, SERVERS_VARIABLE, escape(servers))
    else:
        _set(patch, path, container, SERVERS_VARIABLE, escape(servers))
    for name, value in _no_proxy(container).items():
        index = container.index_of(name)
        if index is None or container.env[index].value_from:
            last.append({"name": name, "value": value})
        else:
            _set(patch, path, container, name, value)
    patch.insert((*path, "env"), first=first, last=last)
    return warnings


def with_loopback(no_proxy: str) -> str:
    hosts = [host.strip() for host in no_proxy.split(",")]
    # A wildcard counts only when it stands alone.
    missing = [] if hosts == ["*"] else [host for host in _LOOPBACK if host not in hosts]
    return ",".join(filter(None, [no_proxy.rstrip(", "), *missing]))


def _default(container: Container, name: str, value: str) -> list[object]:
    """Definitions that give `value`, unless the container's `envFrom` has its own."""
    references = env_from.references(container, name)
    return [{"name": name, "value": value}, *msgspec.to_builtins(references)]


def _set(patch: Patch, path: Path, container: Container, name: str, value: str) -> None:
    index = env_from.written_index(container, name)
    if index is not None and container.env[index].value != value:
        patch.set((*path, "env", index, "value"), value)


def _no_proxy(container: Container) -> dict[str, str]:
    """Both spellings with loopback added, so that calls to the sidecar skip an HTTP proxy."""
    if not any(
        variable.name.lower() in PROXY_VARIABLES and (variable.value or variable.value_from)
        for variable in container.env
    ):
        return {}
    values = {}
    for name, other in NO_PROXY_VARIABLES:
        kept = _current(container, name)
        if kept is None:
            kept = _current(container, other)
        if kept is None:
            # An envFrom may define either. One that it does not stays text and matches no host.
            kept = f"$({name}),$({other})" if container.env_from else ""
        values[name] = with_loopback(kept)
    return values


def _current(container: Container, name: str) -> str | None:
    if (index := container.index_of(name)) is None:
        return None
    return f"$({name})" if container.env[index].value_from else container.env[index].value
